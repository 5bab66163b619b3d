"""`prevops accept`."""

from argparse import Namespace

from prevops._cli.output import say
from prevops._config.load import load_config
from prevops._pipeline.controls import accept, accept_source
from prevops._reports.words import brief


def main(args: Namespace) -> int:
    config = load_config(args.config)
    if args.source:
        say([f"{config.name}: the records now continue with {accept_source(config, args.note)}."])
        return 0
    latest = accept(config, args.note)
    say([f"{config.name}: from the next batch on, today's level is the normal one."])
    say([f"The latest batch, {latest.batch}: {brief(latest)}."] if latest else [])
    if config.drift.limits:
        say(["drift.limits still apply. Change them in the config if the new level is outside."])
    return 0
