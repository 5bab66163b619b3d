"""`prevops run`."""

from argparse import Namespace

from prevops._cli import DRIFT
from prevops._cli.output import print_json, print_records, say
from prevops._config.load import load_config
from prevops._pipeline.api import rows_of
from prevops._pipeline.replay import replay
from prevops._pipeline.sequence import Outcome, run_once
from prevops._reports.words import headline


def main(args: Namespace) -> int:
    config = load_config(args.config)
    outcome = replay(config) if args.dry_run else run_once(config)
    show(outcome, as_json=args.json)
    if args.dry_run and not args.json:
        records = {record.batch: record for record in outcome.records}
        would = [
            f"  {n.batch}: {headline(n, records[n.batch])}" for n in outcome.notices if n.batch
        ]
        say(["", "Would have alerted:" if would else "No batch would have alerted.", *would])
    if outcome.error:
        raise outcome.error
    drifted = any(record.judgement and record.judgement.drifted for record in outcome.records)
    return DRIFT if args.fail_on_drift and drifted else 0


def show(outcome: Outcome, *, as_json: bool, if_none: str = "Nothing new.") -> None:
    if as_json:
        print_json(rows_of(outcome.records, outcome.alerted))
    elif outcome.records:
        print_records(outcome.records, outcome.alerted)
    elif not outcome.error:
        say([if_none])
