"""`prevops check`: try everything that a run needs, and change nothing."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

from prevops._base import ConfigError, InputError, PrevopsError
from prevops._cli import BAD_USAGE, FAILED
from prevops._cli.check.findings import Doubt, detectable_lines, model_lines, segment_lines
from prevops._cli.check.services import channel_lines, no_channel_lines, prefect_lines, try_writing
from prevops._cli.monitors import for_each_monitor
from prevops._cli.output import console, say, shown
from prevops._config import Config, scrub
from prevops._drift import detectable_change
from prevops._estimation import Estimate
from prevops._export import check_output
from prevops._models import FindModel, ResolvedModel, answering, connect, model_finder
from prevops._monitor import (
    check_source,
    estimated,
    label_etags,
    monitor_on,
    needs_work,
    now,
    rescalers,
    scan,
)
from prevops._notify import destinations
from prevops._reports import interval, percent, subject
from prevops._scan import read_rows
from prevops._sources import BatchRef, find_batches, is_remote
from prevops._store import Ledger, MemoryStore, existing_ledger

_TRIED = 3  # of the newest batches, beside the oldest
_LISTED = 5


@dataclass
class _Seen:
    """What the checks so far have found, for those that follow."""

    config: Config
    find_model: FindModel | None = None
    model: ResolvedModel | None = None
    ledger: Ledger | None = None
    batches: tuple[BatchRef, ...] = ()
    estimates: list[Estimate] = field(default_factory=list)
    errors: list[PrevopsError] = field(default_factory=list)


def check_command(args: Namespace) -> int:
    return for_each_monitor(args.config, partial(_check, args.test_message))


def _check(test_message: bool, config: Config, several: bool) -> int:
    say([f"{config.name} ({config.file})", ""] * several)
    seen = _Seen(config)

    def section(title: str, lines: Callable[[], Iterable[str]], *, possible: object = True) -> None:
        if possible:
            _show(title, lines, seen.errors)

    section("MLflow", lambda: _mlflow(seen))
    section("Model", lambda: _model(seen), possible=seen.find_model)
    section("Batches", lambda: _batches(seen))
    section("Estimates", lambda: _estimates(seen), possible=seen.batches and seen.model)
    section(
        "Smallest change",
        lambda: _detectable(seen),
        possible=seen.estimates
        and not config.source.weight
        and not (seen.model and seen.model.validation.multiclass),
    )
    section("Rescaling", lambda: _rescaling(seen), possible=seen.model)
    section("Labels", lambda: _labels(seen), possible=config.labels and seen.model)
    section("Prefect", lambda: prefect_lines(config))
    for channel in destinations(config):
        section(
            channel.name, partial(channel_lines, channel, config.name, test_message=test_message)
        )
    section(
        "Slack",
        partial(no_channel_lines, test_message=test_message),
        possible=not destinations(config),
    )

    if not seen.errors:
        say(["Nothing failed. `prevops run --dry-run` replays the batches; `run` records them."])
        return 0
    say(["Mend what is marked FAILED."])
    return BAD_USAGE if any(isinstance(error, ConfigError) for error in seen.errors) else FAILED


def _show(title: str, lines: Callable[[], Iterable[str]], errors: list[PrevopsError]) -> None:
    found: list[str] = []
    try:
        for line in lines():
            found.append(line)
        doubted = any(isinstance(line, Doubt) for line in found)
        verdict, style = ("look", "bold yellow") if doubted else ("ok", "bold green")
    except PrevopsError as error:
        errors.append(error)
        found += str(error).splitlines()
        verdict, style = "FAILED", "bold red"
    console().print(shown(f"{title}: ", "bold") + shown(verdict, style))
    say([*(f"{'! ' if isinstance(line, Doubt) else '  '}{scrub(line)}" for line in found), ""])


def _mlflow(seen: _Seen) -> Iterator[str]:
    config = seen.config
    yield str(config.mlflow.tracking_uri)
    client = connect(config.mlflow.tracking_uri)
    with answering():
        ledger = seen.ledger = existing_ledger(client, config.name)
        try_writing(client, ledger)
    seen.find_model = model_finder(client, config.model)
    recorded = f"has recorded {len(ledger.state.refs):,} batches" if ledger else "has not run yet"
    yield f"It answers. The monitor {config.name!r} {recorded}."


def _model(seen: _Seen) -> Iterator[str]:
    assert seen.find_model
    seen.model = seen.find_model(seen.config.model.uri, None)
    yield from model_lines(seen.model)


def _batches(seen: _Seen) -> Iterator[str]:
    source = seen.config.source
    yield source.place
    listing = find_batches(source, now(), segments=seen.config.segments)
    ready = seen.batches = listing.ready
    if not ready and not listing.waiting:
        raise PrevopsError("No batch is there. Check the source, or wait for the first batch.")
    span = " to ".join(dict.fromkeys(batch.name for batch in (*ready[:1], *ready[-1:])))
    yield f"{len(ready):,} complete: {span}" if ready else Doubt("None is complete yet.")
    for name, reason in listing.waiting[-_LISTED:]:
        yield f"{name} waits: {reason}."
    if untimed := [batch.name for batch in ready if batch.time is None]:
        mixed = len(untimed) < len(ready)
        said = f"Names such as {untimed[0]!r} hold no date, so they are ordered by name."
        yield Doubt(f"{said} Are they batches at all?") if mixed else said


def _estimates(seen: _Seen) -> Iterator[str]:
    config = seen.config
    assert seen.find_model and seen.model
    monitor = monitor_on(config, seen.ledger or MemoryStore(), seen.find_model)
    monitor.location = monitor.source.location(config.source)
    with answering():
        check_source(monitor, {batch.name: batch for batch in seen.batches})
    shown = (*seen.batches[:-_TRIED][:1], *seen.batches[-_TRIED:])
    for batch in (one for one in seen.batches if one in shown or needs_work(monitor, one, None)):
        scanned = scan(config, batch, seen.find_model)
        record = estimated(config, scanned, [], now(), accept=False)
        assert record.result
        if batch not in shown:
            continue
        estimate = record.result.whole.estimate
        seen.estimates.append(estimate)
        yield (
            f"{batch.name}: {estimate.rows:,} rows, {percent(estimate.apparent)} flagged, "
            f"{subject(record.result.whole)} {interval(estimate)} by the {estimate.method} method"
        )
    doubts = dict.fromkeys(warning for each in seen.estimates for warning in each.warnings)
    yield from map(Doubt, list(doubts)[-_LISTED:])
    if any(each.fits is False for each in seen.estimates):
        yield "In a new monitor, first suspect the positive class, the score column and threshold."
    segments = {segment for scan in scanned.scans.values() for segment in scan.segments}
    yield from segment_lines(config.segments, segments, seen.model.validation)
    if config.report.features:
        read_rows(scanned.source, batch, config.report.features, sample=1)


def _detectable(seen: _Seen) -> Iterator[str]:
    assert seen.model
    rows = int(median(estimate.rows for estimate in seen.estimates))
    # An estimate of zero is no level to rise from; half its upper bound stands in.
    rate = median(each.prevalence or each.high / 2 for each in seen.estimates[-_TRIED:])
    rate = min(max(rate, 0.5 / rows), 1 - 0.5 / rows)
    settings = seen.config.drift.settings()
    found = detectable_change(seen.model.validation, rate, rows, settings)
    yield from detectable_lines(found, rate, rows, settings.min_change)


def _rescaling(seen: _Seen) -> Iterator[str]:
    config = seen.config
    assert seen.model
    if config.rescaled.path:
        check_output(config.source, config.rescaled.path)
        _check_writable(config.rescaled.path)
    try:
        rescalers(config, {None: seen.model}, 0.5)
    except InputError as lack:
        yield Doubt(lack)
    else:
        path = config.rescaled.path
        yield f"Copies go to {path}" if path else "Summarised only: rescaled.path is not set."


def _check_writable(path: str) -> None:
    folder = next((one for one in Path(path).parents if one.exists()), None)
    if folder and not is_remote(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PrevopsError(f"rescaled.path: nothing can be written in {folder}.")


def _labels(seen: _Seen) -> Iterator[str]:
    config = seen.config
    assert seen.find_model
    monitor = monitor_on(config, MemoryStore(), seen.find_model)
    etags = label_etags(monitor, seen.batches)[0]
    yield f"{sum(batch.name in etags for batch in seen.batches):,} batches have labels."
