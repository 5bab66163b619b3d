"""`prevops mute`."""

from argparse import Namespace
from datetime import UTC, datetime

from prevops._cli.output import say
from prevops._config.base import parse_duration
from prevops._config.load import load_config
from prevops._core.errors import ConfigError
from prevops._pipeline.controls import mute
from prevops._pipeline.monitor import now


def main(args: Namespace) -> int:
    config = load_config(args.config)
    until = now() if args.off else _end(args.until, args.duration)
    mute(config, until, args.note)
    state = "no longer muted" if args.off else f"muted until {until:%Y-%m-%d %H:%M} UTC"
    say([f"{config.name}: {state}."])
    return 0


def _end(until: str | None, duration: str | None) -> datetime:
    try:
        end = datetime.fromisoformat(until) if until else now() + parse_duration(duration)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{until or duration!r} is not understood. Write --until 2026-03-09T08:00, or --for 3d."
        ) from None
    end = end.astimezone(UTC) if end.tzinfo else end.replace(tzinfo=UTC)
    if end <= now():
        raise ConfigError(f"{end:%Y-%m-%d %H:%M} UTC has passed. To end a mute, use --off.")
    return end
