"""From one batch to its record: scan, estimate, detect drift."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from prevops._alerts import order_of
from prevops._base import (
    BatchSummary,
    ConfigError,
    Fingerprint,
    InputError,
    InvalidBatch,
    Outage,
    PrevopsError,
    digest,
    fingerprint,
    timed_out,
)
from prevops._config import Config
from prevops._drift import RECENT, ModelSlice, detect
from prevops._estimation import other_cutoff, refuse_constant, refuse_mirrored
from prevops._models import FindModel, ResolvedModel
from prevops._monitor.guard import guarded
from prevops._scan import model_versions, scan_batch
from prevops._sources import BatchRef, origin_of
from prevops._store import ModelUsed, Record, Store

Result = TypeVar("Result")
Version = str | None  # what a batch's model version column says, if it has one
_HOW_TO_READ = {
    "score",
    "scale",
    "prediction",
    "positive",
    "negative",
    "model_version",
    "max_missing",
    "columns",
    "sheet",
}


class Unreadable(InvalidBatch):
    """The batch could not be read this time, which says nothing of its content."""


class UnknownVersion(InvalidBatch):
    """The batch names a model version without validation results. MLflow may get them later."""


@dataclass(frozen=True)
class Scanned:
    batch: BatchRef
    scans: Mapping[Version, BatchSummary]  # the version with most rows first
    models: Mapping[Version, ResolvedModel]
    fingerprint: Fingerprint


def refuse_other_class(config: Config, scanned: Scanned) -> None:
    if not config.source.scale:
        for version, part in scanned.scans.items():
            validation = scanned.models[version].validation
            refuse_mirrored(f"Batch {scanned.batch.name}", part.whole, validation)


def scan(config: Config, batch: BatchRef, find: FindModel) -> Scanned:
    source, what = config.source, f"Reading batch {batch.name}"
    versions = reading(config, what, partial(model_versions, source, batch, dask=config.dask))
    models = {version: _model_for(config, batch, version, find) for version in versions}
    cutoffs = {version: model.validation.cutoff for version, model in models.items()}
    read = partial(scan_batch, source, batch, cutoffs, segments=config.segments, dask=config.dask)
    scans = reading(config, what, read)
    largest_first = dict(sorted(scans.items(), key=lambda pair: -pair[1].whole.rows))
    return Scanned(batch, largest_first, models, fingerprint(scans, cutoffs))


def reading(config: Config, what: str, read: Callable[[], Result]) -> Result:
    """Whatever goes wrong with one batch's files is that batch's problem alone."""
    try:
        return guarded(config.timeout, what, read)
    except (InvalidBatch, Outage):
        raise
    except PrevopsError as error:
        raise Unreadable(str(error) if timed_out(error) else f"{what} failed. {error}") from None


def _model_for(config: Config, batch: BatchRef, version: Version, find: FindModel) -> ResolvedModel:
    try:
        return find(config.model.uri, version)
    except (ConfigError, InputError, InvalidBatch) as error:
        if version is None:
            raise
        raise UnknownVersion(f"Batch {batch.name} names version {version!r}. {error}") from None


def judged(
    config: Config, scanned: Scanned, earlier: Sequence[Record], now: datetime, *, accept: bool
) -> Record:
    batch, scans, models = scanned.batch, scanned.scans, scanned.models
    parts = [ModelSlice(models[version].validation, part) for version, part in scans.items()]
    settings = config.drift.settings()
    first, *others = (part.whole for part in scans.values())
    histogram = sum(others, first)
    if config.source.score:
        usual = [record.histogram for record in earlier[-RECENT:] if record.histogram]
        refuse_constant(origin_of(config.source, batch), histogram, usual)
    before = [record.result for record in earlier if record.result]
    doubts = [note for version in scans for note in models[version].notes]
    if config.source.prediction and config.source.score:
        doubts += [
            doubt for part in parts for doubt in other_cutoff(part.scan.whole, part.validation)
        ]
    return Record(
        batch=batch.name,
        time=batch.time,
        recorded=now,
        result=detect(batch.name, batch.time, parts, before, settings, accept=accept),
        models=tuple(_used(models[v], v, part.whole.rows) for v, part in scans.items()),
        histogram=histogram,
        fingerprint=scanned.fingerprint,
        source=config.source.model_dump(mode="json", include=_HOW_TO_READ),
        segments=config.segments,
        settings=settings_digest(config),
        accepted=accept,
        warnings=tuple(dict.fromkeys(doubts)),
    )


def settings_digest(config: Config) -> str:
    """Of all that a record depends on, but for which model it is and where files lie."""
    source = config.source.model_dump(mode="json", include=_HOW_TO_READ)
    return digest(
        [
            # Format 1 had no such key, and an upgrade must not pass for a change of the config.
            {key: value for key, value in source.items() if value or key != "negative"},
            config.model.model_dump(mode="json", exclude={"uri"}, exclude_defaults=True),
            config.drift.model_dump(mode="json", exclude_defaults=True),
            [config.segments, config.rescaled.recalibrate, config.rescaled.path is None],
        ]
    )


def outdated(config: Config, latest: Record | None) -> list[str]:
    if not latest or not latest.result or latest.settings == settings_digest(config):
        return []
    return [
        f"The config has changed since {latest.batch} was recorded. That applies to new batches "
        "only, until you run `prevops backfill`."
    ]


def _used(model: ResolvedModel, version: Version, rows: int) -> ModelUsed:
    validation = model.validation
    return ModelUsed(
        uri=model.uri,
        label=model.label,
        page=model.page,
        digest=validation.digest,
        recall=validation.recall,
        specificity=validation.specificity,
        threshold=validation.cutoff.threshold,
        threshold_assumed=validation.threshold_assumed,
        base_rate=validation.base_rate,
        rows=rows,
        cell=version,
    )


def models_of(record: Record, find: FindModel) -> dict[Version, ResolvedModel]:
    """The model versions that a record was made with, wherever the alias points now."""
    return {model.cell: find(model.uri, None) for model in record.models}


def earlier_records(store: Store, batch: str, time: datetime | None) -> list[Record]:
    state = store.state
    place = state.place(batch, time)
    recent = [
        filed for filed in state.valid[max(0, place - RECENT) : place] if filed.batch != batch
    ]
    records = store.read(recent)
    if records and (previous := records[-1].result):
        named = [state.filed[name] for name in previous.remembers if name in state.filed]
        older = sorted((f for f in named if order_of(f) < order_of(recent[0])), key=order_of)
        records = store.read(older) + records
    return records
