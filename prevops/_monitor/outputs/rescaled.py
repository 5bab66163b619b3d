"""A batch's rescaled scores: their summary, and the copy that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from prevops._base import InputError, PrevopsError, bin_scores, timed_out
from prevops._config import Config, SourceSettings
from prevops._estimation import ClassRescaler, rescaler
from prevops._export import rewrite_batch
from prevops._models import ResolvedModel
from prevops._monitor.guard import guarded
from prevops._monitor.measure import Scanned, Version
from prevops._sources import BatchRef
from prevops._store import Record, RescaledScores


@dataclass
class Copies:
    """Writes one run's rescaled copies. One that fails holds back neither record nor alert."""

    failed: dict[str, PrevopsError] = field(default_factory=dict)  # by batch
    hung: PrevopsError | None = None

    def write(
        self, config: Config, source: SourceSettings, batch: BatchRef, shifts: Mapping[Version, Any]
    ) -> float | None:
        """The exact mean of the rescaled scores, if the copy was written."""
        self.failed.pop(batch.name, None)
        if not (path := config.rescaled.path):
            return None
        if self.hung:  # each further copy would take as long
            self.failed[batch.name] = self.hung
            return None
        write = partial(rewrite_batch, source, batch, path, shifts, dask=config.dask)
        try:
            return guarded(config.timeout, f"Writing the copy of batch {batch.name}", write)
        except PrevopsError as error:
            self.failed[batch.name] = error
            self.hung = error if timed_out(error) else None
            return None


def rescaled(config: Config, scanned: Scanned, record: Record, copies: Copies) -> Record:
    """Write the rescaled copy, if one is configured, and add a summary of its scores."""
    if record.result is None:
        return record
    rate = record.result.whole.best.prevalence
    of_classes = tuple(row.best.prevalence for row in record.result.wholes if row.class_name)
    try:
        by_version = rescalers(config, scanned.models, rate, of_classes)
    except InputError as lack:
        return replace(record, not_rescaled=str(lack))
    if of_classes:
        copies.write(config, scanned.source, scanned.batch, by_version)
        return replace(record, rescaled=RescaledScores(rate=rate, class_rates=of_classes))
    parts = [(by_version[version], part.whole) for version, part in scanned.scans.items()]
    scores = np.concatenate([shift(bin_scores()[whole.bins]) for shift, whole in parts])
    counts = np.concatenate([whole.counts for _, whole in parts])
    median, p95 = np.quantile(scores, [0.5, 0.95], weights=counts, method="inverted_cdf")
    mean = copies.write(config, scanned.source, scanned.batch, by_version)
    summary = RescaledScores(
        rate=rate,
        mean=float(np.average(scores, weights=counts)) if mean is None else mean,
        median=float(median),
        p95=float(p95),
    )
    said = dict.fromkeys(warning for shift in by_version.values() for warning in shift.warnings)
    return replace(record, rescaled=summary, warnings=(*record.warnings, *said))


def rescalers(
    config: Config,
    models: Mapping[Version, ResolvedModel],
    rate: float,
    class_rates: Sequence[float] = (),
) -> dict[Version, Any]:
    if not config.source.score and not config.source.class_scores:
        raise InputError("Hard predictions cannot be rescaled. That needs source.score.")
    return {
        version: ClassRescaler(classes, np.array(class_rates))
        if (classes := model.validation.multiclass)
        else rescaler(model.validation, rate, recalibrate=config.rescaled.recalibrate)
        for version, model in models.items()
    }
