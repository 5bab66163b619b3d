"""The `prevops` command. Each subcommand's module is imported only when it is used."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from prevops._cli.arguments import parser

FAILED, BAD_USAGE, DRIFT = 1, 2, 3
_INTERRUPTED = 130
_MODULES = dict.fromkeys(["run", "backfill", "history", "accept", "mute"], "operate")
_MODULES |= dict.fromkeys(["status", "compare", "threshold"], "questions") | {"deploy": "serve"}


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    from prevops._base import ConfigError, PrevopsError

    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("prevops")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        module = import_module(f"prevops._cli.{_MODULES.get(args.command, args.command)}")
        return int(getattr(module, f"{args.command}_command")(args))
    except PrevopsError as error:
        print(f"prevops: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, ConfigError) else FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as in `prevops history | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        from prevops._config import without_secrets

        print(f"prevops: {without_secrets(error)}", file=sys.stderr)
        return FAILED
