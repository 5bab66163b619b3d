"""The public `track`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from prevops._base import (
    ConfigError,
    InputError,
    Period,
    as_count,
    as_counts,
    as_frame_of,
    as_scores,
    as_share,
    as_weights,
)
from prevops._config import Config, Drift, LabelSettings, Model, SourceSettings, parse_duration
from prevops._drift import DriftSettings, as_true_labels
from prevops._estimation import Validation, as_validation
from prevops._join import Joined, LabelSource
from prevops._models import ResolvedModel
from prevops._monitor import (
    Monitor,
    Steps,
    as_frame,
    directly,
    invalid_row,
    record_batches,
    result_rows,
)
from prevops._scan import Rows
from prevops._sources import BatchRef, FrameBatch, FrameSource
from prevops._store import MemoryStore, Record
from prevops._track.frames import (
    LABEL,
    WEIGHT,
    Group,
    categories_of,
    column_of,
    groups_of,
    in_periods,
    score_columns,
)

_MAX_ONE_ROW_BATCHES = 100


@dataclass
class _FrameLabels(LabelSource):
    """The frame's own label column, of which only the first batches' labels are known yet."""

    known: int = 0

    def etags(self, config: Config, batches: Sequence[BatchRef]) -> dict[str, str]:
        return {batch.name: "known" for batch in batches if int(batch.name) < self.known}

    def join(self, config: Config, batch: BatchRef, rows: Rows, validation: Validation) -> Joined:
        labels, probabilities = (
            np.asarray(rows.table[LABEL].combine_chunks().flatten()).reshape(-1, 2).T
        )
        return Joined(labels, probabilities=probabilities)


def track(
    frame: pd.DataFrame,
    validation: Validation,
    *,
    batch: str = "day",
    score: str | Mapping[Any, str] = "score",
    count: str | None = None,
    segment: str | Sequence[str] | None = None,
    max_missing: float = 0.05,
    baseline_batches: int = DriftSettings.baseline_batches,
    min_change: float = DriftSettings.min_change,
    limits: Sequence[float | None] | None = None,
    period: Period | None = None,
    weight: str | None = None,
    label: str | None = None,
    label_delay: int | str | timedelta | None = None,
    label_probability: str | None = None,
) -> pd.DataFrame:
    """Estimate each batch's prevalence and test it against earlier batches, as the monitor does.

    Args:
        frame: The scored rows of all batches, in any order: a pandas, Polars or Arrow frame.
        validation: How the model did on labelled rows.
        batch: The column of dates, times, names or numbers. Each distinct value is one batch.
        score: The column of the positive class's probability, or of predicted labels. With several
            classes, it may be a mapping from each class to the column of its scores.
        count: The column that says how many rows each line stands for.
        segment: A column, or several, each of whose values is also tracked on its own.
            Where a batch has more than 200 values, the smaller segments are pooled.
        max_missing: The share of a batch's rows that may lack a score before it is `invalid`.
        baseline_batches: How many batches to learn the normal rate from. 0 leaves only `limits`.
        min_change: The smallest move that alerts, relative to the normal rate.
        limits: Also alert when the whole interval lies outside these two rates. One may be None.
        period: Group the times in `batch` by `hour`, `day`, `week` or `month`, in UTC.
        weight: The column of amounts or impressions, for a rate by those and not by rows.
        label: The column of true labels, which is empty where a row's is unknown.
        label_delay: How many batches, or how long such as "30d", until a batch's labels are known
            and final. No result uses a label before that, so a labelled history is a backtest.
            Unset, they are known at once, but are doubted if they hold far too few positives.
        label_probability: The column of each row's chance of being labelled.

    Returns:
        A row for each batch, segment and class, oldest first. `segment` is None for the whole
        batch. `prevalence` is the best estimate by the last batch, and `first_prevalence` the one
        made when its own batch arrived.

    Examples:
        >>> flagged = [1300, 1330, 1280, 1310, 1290, 2050]
        >>> frame = pd.DataFrame({"day": [*range(6)] * 2, "score": [1] * 6 + [0] * 6})
        >>> frame["n"] = flagged + [20_000 - n for n in flagged]
        >>> validation = Validation.from_counts(tp=400, fn=100, tn=1460, fp=40)
        >>> track(frame, validation, count="n").status.tolist()[-2:]
        ['learning', 'drifted']
    """
    validation, frame = as_validation(validation), as_frame_of(frame)
    settings = DriftSettings(
        baseline_batches=baseline_batches, min_change=min_change, limits=limits
    )
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"frame is a {type(frame).__name__}. Pass a pandas, Polars or Arrow frame."
        )
    columns, keys = score_columns(frame, score, validation)
    rows, counts = len(frame), None
    if count is not None:
        counts = as_counts(column_of(frame, count, "count"), rows, f"frame[{count!r}]")
    if weight is not None:
        columns[WEIGHT] = as_weights(column_of(frame, weight, "weight"), rows, f"frame[{weight!r}]")
        keys["weight"] = WEIGHT
    batches = groups_of(in_periods(column_of(frame, batch, "batch"), period))
    if count is None and len(batches) > max(_MAX_ONE_ROW_BATCHES, rows / 2):
        raise InputError(
            f"frame[{batch!r}] has {len(batches):,} different values in {rows:,} rows, and "
            "each would be a batch. Group times into batches, as with period='day'."
        )
    names: Any = segment if pd.api.types.is_list_like(segment) else [segment]
    segments = {
        str(n): categories_of(column_of(frame, n, "segment")) for n in names if n is not None
    }
    labels = None
    if label is not None:
        found = as_true_labels(
            column_of(frame, label, "label"), rows, validation, f"frame[{label!r}]"
        )
        chances = (
            np.ones(rows)
            if label_probability is None
            else column_of(frame, label_probability, "label_probability")
        )
        pairs = np.c_[found, as_scores(chances, "label_probability", allow_missing=True)]
        columns[LABEL] = pa.FixedSizeListArray.from_arrays(pairs.ravel(), 2)
        final = None if label_delay is None else timedelta()
        labels = LabelSettings.model_construct(
            id=LABEL, probability=label_probability, mature_after=final
        )
    elif label_delay or label_probability:
        raise InputError("label_delay and label_probability need label, the column of true labels.")
    config = Config.model_construct(
        name="track",
        model=Model(uri="validation"),
        source=SourceSettings.model_construct(
            **keys, max_missing=as_share(max_missing, "max_missing")
        ),
        drift=Drift.model_construct(**vars(settings)),
        segments=tuple(segments),
        labels=labels,
        timeout=timedelta(weeks=1),
    )
    times = [each.time for each in batches]
    is_timed = sorted(filter(None, times)) == times
    held = [FrameBatch(b.name, b.time if is_timed else None, b.rows) for b in batches]
    source = FrameSource(pa.table(segments | columns), held, counts)
    return _result(_replayed(config, source, validation, label_delay or 0), batches)


def _replayed(
    config: Config, source: FrameSource, validation: Validation, delay: Any
) -> list[Record]:
    """Run a monitor as each batch arrives, with the labels that are known by then."""
    model, labels = ResolvedModel(uri="validation", validation=validation), _FrameLabels()
    monitor = Monitor(
        config, source, MemoryStore(), lambda *_: model, labels if config.labels else None
    )
    arrivals = enumerate(_known(source.held, delay)) if config.labels else [(-1, 0)]
    for position, known in arrivals:
        if config.labels:
            listed = sorted({*range(labels.known, known), position})
            monitor.source, labels.known = replace(source, listed=listed), known
        record_batches(monitor, attempt := Steps(config, directly))
        for error in (*attempt.errors, *monitor.unread.values(), *monitor.problems):
            raise InputError(str(error)) if isinstance(error, ConfigError) else error
    return monitor.store.read(list(monitor.store.state.refs.values()))


def _known(batches: Sequence[FrameBatch], delay: Any) -> list[int]:
    """As each batch arrives, how many have their labels."""
    delay = pd.Timedelta(delay) if isinstance(delay, np.timedelta64) else delay
    if not isinstance(delay, str | timedelta):
        return [max(n + 1 - as_count(delay, "label_delay"), 0) for n in range(len(batches))]
    times = [batch.time for batch in batches if batch.time]
    try:
        duration = parse_duration(delay)
    except ValueError as error:
        raise InputError(f"label_delay is {delay!r}: {error}.") from None
    if not times or duration < timedelta():
        raise InputError("label_delay as a duration needs dated batches, and cannot be negative.")
    return [min(bisect_right(times, time - duration), n + 1) for n, time in enumerate(times)]


def _result(records: Sequence[Record], batches: Sequence[Group]) -> pd.DataFrame:
    """With each batch called as the frame calls it."""
    rows = []
    for record, batch in zip(records, batches, strict=True):
        problem = (record.problem or "").replace("source.", "")
        own = result_rows(record.result) if record.result else [invalid_row("", None, problem)]
        time = batch.time and batch.time.isoformat()
        own[0]["warnings"] += record.label_problems
        rows += [row | {"batch": record.batch, "time": time} for row in own]
    result = as_frame(rows)
    values = pd.Series([each.value for each in batches], [record.batch for record in records])
    result["batch"] = values[result["batch"]].array
    result["since"] = pd.Series([values.get(since) for since in result["since"]], dtype=object)
    return result
