"""`prevops history`."""

from argparse import Namespace

from prevops._cli.output import print_json, print_records, say
from prevops._config.load import load_config
from prevops._core.errors import ConfigError
from prevops._pipeline.api import recorded, rows_of
from prevops._pipeline.measure import outdated
from prevops._pipeline.monitor import now
from prevops._reports import words
from prevops._reports.remarks import remarks


def main(args: Namespace) -> int:
    if args.last is not None and args.last < 1:
        raise ConfigError(f"--last is {args.last}. Give a number from 1 up.")
    config = load_config(args.config)
    records, state = recorded(config, args.last)
    if args.json:
        print_json(rows_of(records, state.alerted))
    elif not records:
        say([f"{config.name}: nothing has been recorded yet.", *remarks(state, now())])
    else:
        print_records(records, state.alerted)
        latest = records[-1]
        causes = words.causes(latest.judgement) if latest.judgement else []
        say(["", f"{config.name}: {words.standing(latest)}.", *causes, *remarks(state, now())])
        say(outdated(config, latest))
    return 0
