"""From one batch to its record: scan, estimate, detect drift."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import TypeVar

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
    name_of,
    timed_out,
)
from prevops._config import Config, SourceSettings
from prevops._drift import (
    RECENT,
    DriftResult,
    Mirrored,
    ModelSlice,
    SegmentResult,
    detect,
    estimate_rows,
)
from prevops._estimation import (
    LABELLED_BATCHES,
    Validation,
    mirrored_error,
    other_cutoff,
    refuse_constant,
)
from prevops._models import FindModel, ResolvedModel
from prevops._monitor.guard import guarded
from prevops._scan import model_versions, scan_batch
from prevops._sources import BatchRef, origin_of
from prevops._store import ModelUsed, Record, Store

Result = TypeVar("Result")
Version = str | None  # what a batch's model version column says, if it has one
_SINCE_FORMAT_1 = ("negative", "weight", "class_scores")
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
    "weight",
    "class_scores",
}


class Unreadable(InvalidBatch):
    """The batch could not be read this time, which says nothing of its content."""


class UnknownVersion(InvalidBatch):
    """The batch names a model version without validation results. MLflow may get them later."""


@dataclass(frozen=True)
class Scanned:
    batch: BatchRef
    source: SourceSettings  # with the model's classes
    scans: Mapping[Version, BatchSummary]  # the version with most rows first
    models: Mapping[Version, ResolvedModel]
    fingerprint: Fingerprint


def scan(config: Config, batch: BatchRef, find: FindModel) -> Scanned:
    source, what = config.source, f"Reading batch {batch.name}"
    versions = reading(config, what, partial(model_versions, source, batch, dask=config.dask))
    models = {version: _model_for(config, batch, version, find) for version in versions}
    for model in models.values():
        source = with_classes(source, model.validation)
    cutoffs = {version: model.validation.cutoff for version, model in models.items()}
    read = partial(scan_batch, source, batch, cutoffs, segments=config.segments, dask=config.dask)
    scans = reading(config, what, read)
    largest_first = dict(sorted(scans.items(), key=lambda pair: -pair[1].whole.rows))
    return Scanned(batch, source, largest_first, models, fingerprint(scans, cutoffs))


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
        if not re.fullmatch(r"\d{1,4}", version):  # then it may be a cell of another column
            raise UnknownVersion(
                f"Batch {batch.name}: a value in the column {config.source.model_version!r} names "
                "no model version with validation results. Write the version's number in each row."
            ) from None
        raise UnknownVersion(f"Batch {batch.name} names version {version!r}. {error}") from None


def with_classes(source: SourceSettings, validation: Validation) -> SourceSettings:
    """The source, reading the classes that the model has."""
    classes = validation.multiclass.names if validation.multiclass else ()
    given = {name_of(name) for name, _ in source.class_scores}
    if source.classes not in ((), classes) or (given != set(classes) and (given or source.score)):
        wanted = f"a column for each of {', '.join(classes)}" if classes else "one column"
        raise ConfigError(f"source.score does not fit the model's classes. It needs {wanted}.")
    return source.model_copy(update={"classes": classes})


def estimated(
    config: Config, scanned: Scanned, earlier: Sequence[Record], now: datetime, *, accept: bool
) -> Record:
    """The batch's record, with estimates that use none of its own labels and are not yet tested."""
    batch, scans, models = scanned.batch, scanned.scans, scanned.models
    parts = [ModelSlice(models[version].validation, part) for version, part in scans.items()]
    first, *others = (part.whole for part in scans.values())
    histogram, digest = sum(others, first), parts[0].validation.digest
    recent = [record for record in earlier[-RECENT:] if record.histogram]
    if config.source.score or config.source.class_scores:
        usual = [record.histogram for record in recent if record.histogram]
        refuse_constant(origin_of(config.source, batch), histogram, usual, parts[0].validation)
    alike = [
        r.histogram for r in recent if r.histogram and [m.digest for m in r.models] == [digest]
    ]
    try:
        rows = estimate_rows(
            parts, results_of(earlier), alike, refuse_mirrored=not config.source.scale
        )
    except Mirrored:
        raise mirrored_error(f"Batch {batch.name}") from None
    except InputError as error:
        raise (ConfigError if histogram.total else InvalidBatch)(str(error)) from None
    doubts = [note for version in scans for note in models[version].notes]
    if config.source.prediction and config.source.score:
        doubts += [
            doubt for part in parts for doubt in other_cutoff(part.scan.whole, part.validation)
        ]
    return Record(
        batch=batch.name,
        time=batch.time,
        recorded=now,
        result=DriftResult(batch=batch.name, time=batch.time, rows=rows),
        models=tuple(_used(models[v], v, part.whole.rows) for v, part in scans.items()),
        histogram=histogram,
        fingerprint=scanned.fingerprint,
        source=config.source.model_dump(mode="json", include=_HOW_TO_READ),
        segments=config.segments,
        settings=settings_digest(config),
        accepted=accept,
        warnings=tuple(dict.fromkeys(doubts)),
    )


def tested(config: Config, record: Record, earlier: Sequence[Record], old: Record | None) -> Record:
    """The record with its drift tests. What was first reported of the same content is kept."""
    assert record.result
    rows = record.result.rows
    if old and old.result and old.fingerprint == record.fingerprint:
        firsts = {row.key: row.first_reported for row in old.result.rows}
        rows = tuple(_with_first(row, firsts.get(row.key)) for row in rows)
    settings, before = config.drift.settings(), results_of(earlier)
    result = detect(record.batch, record.time, rows, before, settings, accept=record.accepted)
    return replace(record, result=result)


def _with_first(row: SegmentResult, first: tuple[float, float, float] | None) -> SegmentResult:
    return replace(row, first=None if first == replace(row, first=None).first_reported else first)


def results_of(records: Sequence[Record]) -> list[DriftResult]:
    return [record.result for record in records if record.result]


def settings_digest(config: Config) -> str:
    """Of all that a record depends on, but for which model it is and where files lie."""
    source = config.source.model_dump(mode="json", include=_HOW_TO_READ)
    return digest(
        [
            # Format 1 had no such keys, and an upgrade must not pass for a change of the config.
            {key: value for key, value in source.items() if value or key not in _SINCE_FORMAT_1},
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
    """The few that the next record is made from: the recent, the baseline and the labelled."""
    state = store.state
    place = state.place(batch, time)
    start = max(0, place - RECENT)
    records = store.read(state.valid[start:place])
    if not (start and records and (previous := records[-1].result)):
        return records
    older = state.valid[:start]
    labelled = islice(
        (f.batch for f in reversed(older) if f.labels and not f.labels_due), LABELLED_BATCHES
    )
    wanted = {*previous.remembers, *labelled}
    return store.read([ref for ref in older if ref.batch in wanted]) + records
