"""From one batch to its record: scan, judge, rescale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial
from typing import TypeVar

import numpy as np
from mlflow import MlflowClient

from prevops._batches.find import Batch
from prevops._batches.rewrite import rewrite_batch
from prevops._batches.scan import model_versions, scan_batch
from prevops._config.monitor import Config
from prevops._core.errors import (
    ConfigError,
    InputError,
    InvalidBatch,
    Outage,
    PrevopsError,
    timed_out,
)
from prevops._core.fingerprint import Fingerprint, digest, fingerprint
from prevops._core.histogram import bin_scores
from prevops._core.judge import RECENT, Part, judge_batch
from prevops._core.mismatch import other_cutoff, refuse_constant, refuse_mirrored
from prevops._core.record import ModelUsed, Record, RescaledScores
from prevops._core.rescale import Rescaler, rescaler
from prevops._core.scan import Scan
from prevops._pipeline.guard import guarded
from prevops._tracking.models import ResolvedModel, resolve_model

Result = TypeVar("Result")
Version = str | None  # what a batch's model version column says, if it has one
FindModel = Callable[[str, Version], ResolvedModel]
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
    batch: Batch
    scans: Mapping[Version, Scan]  # the version with most rows first
    models: Mapping[Version, ResolvedModel]
    fingerprint: Fingerprint


@dataclass
class Copies:
    """Writes one run's rescaled copies. One that fails holds back neither record nor alert."""

    failed: dict[str, PrevopsError] = field(default_factory=dict)  # by batch
    hung: PrevopsError | None = None

    def write(
        self, config: Config, batch: Batch, shifts: Mapping[Version, Rescaler]
    ) -> float | None:
        """The exact mean of the rescaled scores, if the copy was written."""
        self.failed.pop(batch.name, None)
        if not (path := config.rescaled.path):
            return None
        if self.hung:  # each further copy would take as long
            self.failed[batch.name] = self.hung
            return None
        write = partial(rewrite_batch, config.source, batch, path, shifts, dask=config.dask)
        try:
            return guarded(config.timeout, f"Writing the copy of batch {batch.name}", write)
        except PrevopsError as error:
            self.failed[batch.name] = error
            self.hung = error if timed_out(error) else None
            return None


def model_finder(client: MlflowClient, config: Config) -> FindModel:
    """Looks each model up once, so an alias that moves during a run changes nothing in it."""

    @cache
    def find(uri: str, version: Version) -> ResolvedModel:
        return resolve_model(client, config.model.model_copy(update={"uri": uri}), version)

    return find


def scan(config: Config, batch: Batch, find: FindModel) -> Scanned:
    scanned = scan_only(config, batch, find)
    if not config.source.scale:
        for version, part in scanned.scans.items():
            refuse_mirrored(f"Batch {batch.name}", part.whole, scanned.models[version].evidence)
    return scanned


def scan_only(config: Config, batch: Batch, find: FindModel) -> Scanned:
    """Without holding the scores against validation."""
    source, what = config.source, f"Reading batch {batch.name}"
    versions = reading(config, what, partial(model_versions, source, batch, dask=config.dask))
    models = {version: _model_for(config, batch, version, find) for version in versions}
    cutoffs = {version: model.evidence.cutoff for version, model in models.items()}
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


def _model_for(config: Config, batch: Batch, version: Version, find: FindModel) -> ResolvedModel:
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
    parts = [Part(models[version].evidence, part) for version, part in scans.items()]
    settings = config.drift.settings()
    first, *others = (part.whole for part in scans.values())
    histogram = sum(others, first)
    if config.source.score:
        usual = [record.histogram for record in earlier[-RECENT:] if record.histogram]
        refuse_constant(f"Batch {batch.name}", histogram, usual)
    before = [record.judgement for record in earlier if record.judgement]
    doubts = [note for version in scans for note in models[version].notes]
    if config.source.prediction and config.source.score:
        doubts += [
            doubt for part in parts for doubt in other_cutoff(part.scan.whole, part.evidence)
        ]
    return Record(
        batch=batch.name,
        time=batch.time,
        recorded=now,
        judgement=judge_batch(batch.name, batch.time, parts, before, settings, accept=accept),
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
    if not latest or not latest.judgement or latest.settings == settings_digest(config):
        return []
    return [
        f"The config has changed since {latest.batch} was recorded. That applies to new batches "
        "only, until you run `prevops backfill`."
    ]


def _used(model: ResolvedModel, version: Version, rows: int) -> ModelUsed:
    evidence = model.evidence
    return ModelUsed(
        uri=model.uri,
        label=model.label,
        page=model.page,
        digest=evidence.digest,
        recall=evidence.recall,
        specificity=evidence.specificity,
        threshold=evidence.cutoff.threshold,
        threshold_assumed=evidence.threshold_assumed,
        base_rate=evidence.base_rate,
        rows=rows,
        cell=version,
    )


def rescaled(config: Config, scanned: Scanned, record: Record, copies: Copies) -> Record:
    """Write the rescaled copy, if one is configured, and add a summary of its scores."""
    if record.judgement is None:
        return record
    rate = record.judgement.whole.estimate.prevalence
    try:
        by_version = rescalers(config, scanned.models, rate)
    except InputError as lack:
        return replace(record, not_rescaled=str(lack))
    parts = [(by_version[version], part.whole) for version, part in scanned.scans.items()]
    scores = np.concatenate([shift(bin_scores()[whole.bins]) for shift, whole in parts])
    counts = np.concatenate([whole.counts for _, whole in parts])
    median, p95 = np.quantile(scores, [0.5, 0.95], weights=counts, method="inverted_cdf")
    mean = copies.write(config, scanned.batch, by_version)
    summary = RescaledScores(
        rate=rate,
        mean=float(np.average(scores, weights=counts)) if mean is None else mean,
        median=float(median),
        p95=float(p95),
    )
    said = dict.fromkeys(warning for shift in by_version.values() for warning in shift.warnings)
    return replace(record, rescaled=summary, warnings=(*record.warnings, *said))


def rescalers(
    config: Config, models: Mapping[Version, ResolvedModel], rate: float
) -> dict[Version, Rescaler]:
    if not config.source.score:
        raise InputError("Hard predictions cannot be rescaled. That needs source.score.")
    return {
        version: rescaler(model.evidence, rate, recalibrate=config.rescaled.recalibrate)
        for version, model in models.items()
    }


def models_of(record: Record, find: FindModel) -> dict[Version, ResolvedModel]:
    """The model versions that a record was made with, wherever the alias points now."""
    return {model.cell: find(model.uri, None) for model in record.models}
