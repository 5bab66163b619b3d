"""`prevops run`, `backfill`, `history`, `accept` and `mute`."""

from argparse import Namespace
from datetime import UTC, datetime
from typing import Any

from prevops._base import ConfigError, PrevopsError
from prevops._cli import DRIFT
from prevops._cli.monitors import for_each_monitor
from prevops._cli.output import print_json, print_records, say
from prevops._config import Config, load_config, parse_duration
from prevops._monitor import (
    Outcome,
    accept,
    accept_source,
    announce,
    batch_range,
    dry_run,
    mute,
    now,
    outdated,
    recorded,
    rows_of,
    run_once,
)
from prevops._reports import brief, causes, headline, remarks, standing


def run_command(args: Namespace) -> int:
    rows: list[dict[str, Any]] = []

    def run(config: Config, several: bool) -> int:
        outcome = dry_run(config) if args.dry_run else run_once(config)
        named = {"monitor": config.name} if several else {}
        rows.extend(named | row for row in rows_of(outcome.records, outcome.alerted))
        if not args.json:
            say([f"{config.name}:"] * several)
            show(outcome, as_json=False)
            say(_would_alert(outcome) if args.dry_run else [])
        if outcome.error:
            raise outcome.error
        drifted = any(record.result and record.result.drifted for record in outcome.records)
        return DRIFT if args.fail_on_drift and drifted else 0

    try:
        code = for_each_monitor(args.config, run, (lambda _: None) if args.dry_run else announce)
    except PrevopsError:
        if args.json and rows:
            print_json(rows)
        raise
    if args.json:
        print_json(rows)
    return code


def _would_alert(outcome: Outcome) -> list[str]:
    records = {record.batch: record for record in outcome.records}
    would = [
        f"  {n.batch}: {headline(n, records.get(n.batch))}"
        for n in outcome.notifications
        if n.batch
    ]
    return ["", "Would have alerted:" if would else "No batch would have alerted.", *would]


def show(outcome: Outcome, *, as_json: bool, if_none: str = "Nothing new.") -> None:
    if as_json:
        print_json(rows_of(outcome.records, outcome.alerted))
    elif outcome.records:
        print_records(outcome.records, outcome.alerted)
    elif not outcome.error:
        say([if_none])


def backfill_command(args: Namespace) -> int:
    config = load_config(args.config)
    batches = batch_range(config.source, args.start, args.end, args.model)
    outcome = run_once(config, backfill=batches)
    show(outcome, as_json=args.json, if_none="No record changed.")
    if outcome.error:
        raise outcome.error
    return 0


def history_command(args: Namespace) -> int:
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
        found = causes(latest.result) if latest.result else []
        say(["", f"{config.name}: {standing(latest)}.", *found, *remarks(state, now())])
        say(outdated(config, latest))
    return 0


def accept_command(args: Namespace) -> int:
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


def mute_command(args: Namespace) -> int:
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
