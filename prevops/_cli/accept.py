"""`prevops accept`."""

from argparse import Namespace

from prevops._cli.output import say
from prevops._config.load import load_config
from prevops._pipeline.controls import accept


def main(args: Namespace) -> int:
    config = load_config(args.config)
    accept(config, args.note)
    say([f"{config.name}: from the next batch on, today's level is the normal one."])
    if config.drift.limits:
        say(["drift.limits still apply. Change them in the config if the new level is outside."])
    return 0
