"""`prevops backfill`."""

from argparse import Namespace

from prevops._cli.run import show
from prevops._config.load import load_config
from prevops._pipeline.batch_range import batch_range
from prevops._pipeline.sequence import run_once


def main(args: Namespace) -> int:
    config = load_config(args.config)
    batches = batch_range(config.source, args.start, args.end, args.model)
    outcome = run_once(config, backfill=batches)
    show(outcome, as_json=args.json, if_none="No record changed.")
    if outcome.error:
        raise outcome.error
    return 0
