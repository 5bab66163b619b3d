"""From a batch's rows and their labels, to a rate for each segment and class."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base import Floats, Integers, Segment
from prevops._estimation import Estimate, Validation, clipped, normal_quantile, smoothed
from prevops._labels.design import Plan, plan_audit, sums
from prevops._labels.interval import weighted_interval
from prevops._labels.prediction_powered import audit_labels, joined_strata, per_cell
from prevops._labels.result import Audit
from prevops._labels.selection import (
    chosen_by_weight,
    class_selection_problem,
    flags_only,
    selection_problem,
)

Key = tuple[Segment | None, str | None]  # the segment, and the class where there are several
_SURE = 0.999  # for the test of whether sampling probabilities fit the batch


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A batch's scored rows. A label is 1, 0 or a class's number, and NaN where there is none."""

    scores: Floats
    labels: Floats
    flags: NDArray[np.bool_] | None = None  # where a prediction column decides them
    counts: Integers | None = None
    weights: Floats | None = None
    probabilities: Floats | None = None  # of being labelled; only labelled rows need one
    segments: Mapping[Segment, Integers] = field(default_factory=dict)

    def take(self, rows: NDArray[Any]) -> Sample:
        arrays = {name: value for name, value in vars(self).items() if name != "segments"}
        return Sample(**{name: None if v is None else v[rows] for name, v in arrays.items()})  # type: ignore[arg-type]

    @property
    def rows(self) -> Floats:
        return np.ones(len(self.labels)) if self.counts is None else self.counts.astype(np.float64)

    @property
    def design_effect(self) -> float:
        """Kish's, of all rows or of the positives: by how much unequal weights raise a variance."""
        effects = [1.0]
        for rows in (self.rows, self.rows * (self.labels == 1)):
            if self.weights is not None and rows @ self.weights:
                effects.append(rows.sum() * (rows @ self.weights**2) / (rows @ self.weights) ** 2)
        return float(max(effects))

    @property
    def is_complete(self) -> bool:
        return not np.isnan(self.labels).any()


def audit_sample(
    sample: Sample, validation: Validation, confidence: float = 0.95
) -> tuple[Audit, dict[Key, Estimate]]:
    """What the labels alone show of the whole batch, or why they show nothing, and every rate."""
    segments, sample = sample.segments, replace(sample, segments={})
    whole = sample if sample.counts is None else sample.take(sample.counts > 0)
    labelled = int(whole.rows[~np.isnan(whole.labels)].sum())
    if not labelled:
        return Audit(), {}
    if not whole.is_complete and (problem := _problem(whole, validation)):
        return Audit(labelled=labelled, problem=problem), {}
    audit, found = _audited(whole, validation, confidence)
    rates: dict[Key, Estimate] = {(None, name): rate for name, rate in found.items()}
    for segment, rows in segments.items():
        own = sample.take(rows)
        if (~np.isnan(own.labels)).any() and (own.weights is None or own.weights.any()):
            found = _audited(own, validation.for_segment(segment)[0], confidence)[1]
            rates |= {(segment, name): replace(rate, warnings=()) for name, rate in found.items()}
    return replace(audit, labelled=labelled, complete=whole.is_complete), rates


def _problem(sample: Sample, validation: Validation) -> str | None:
    known = ~np.isnan(sample.labels)
    if sample.probabilities is not None:
        return _problem_of_probabilities(
            sample.probabilities[known], sample.rows[known], sample.rows.sum()
        )
    if validation.multiclass:
        strata = _predicted(sample)
        rows, labels = sums(strata, sample.rows), sums(strata, sample.rows * known)
        problem = class_selection_problem(
            rows, labels, set(sample.labels[known].tolist()), validation.multiclass.names
        )
    else:
        plan = _plan(sample, validation)
        strata = plan.stratum[plan.cell_of_row]
        problem = selection_problem(plan, *per_cell(plan, sample.labels, sample.counts))
    if problem or sample.weights is None:
        return problem
    return chosen_by_weight(sample.weights, known, strata, sample.rows)


def _problem_of_probabilities(probabilities: Floats, rows: Floats, total: float) -> str | None:
    if not ((probabilities > 0) & (probabilities <= 1)).all():
        return "Each labelled row needs a probability of being labelled, above 0 and at most 1."
    implied = rows @ (1 / probabilities)
    error = math.sqrt(rows @ ((1 - probabilities) / probabilities**2))
    if abs(implied - total) > 2 * normal_quantile(_SURE) * error + total / 10:
        return (
            f"By their probabilities the labelled rows stand for {implied:,.0f} rows, and the "
            f"batch has {total:,.0f}. Check the probabilities: every row must have had a chance."
        )
    return None


def _plan(sample: Sample, validation: Validation) -> Plan:
    flags = validation.cutoff.flags(sample.scores) if sample.flags is None else sample.flags
    return plan_audit(sample.scores, flags, validation, sample.counts)


def _predicted(sample: Sample) -> Integers:
    return (
        sample.scores.argmax(axis=1) if sample.scores.ndim > 1 else sample.scores.astype(np.int64)
    )


def _audited(
    sample: Sample, validation: Validation, confidence: float
) -> tuple[Audit, dict[str | None, Estimate]]:
    if multiclass := validation.multiclass:
        predicted = _predicted(sample)
        if sample.scores.ndim > 1:
            chances = multiclass.calibrated(sample.scores)
        else:
            joint = multiclass.confusion.T * multiclass.prevalence + 1e-9
            chances = (joint / joint.sum(axis=1, keepdims=True))[predicted]
        rates: dict[str | None, Estimate] = {
            name: _weighted(
                sample, number, chances[:, number], predicted == number, predicted, confidence
            )
            for number, name in enumerate(multiclass.names)
        }
        return Audit(), rates
    plan = _plan(sample, validation)
    labelled, positives = per_cell(plan, sample.labels, sample.counts)
    flags = plan.flagged[plan.cell_of_row]
    if sample.probabilities is None and flags_only(plan, labelled):
        return Audit(), {None: _by_recall(sample, flags, validation, confidence)}
    if sample.weights is None and sample.probabilities is None:
        audit = audit_labels(plan, labelled, positives, confidence)
        assert audit.estimate
        return audit, {None: audit.estimate}
    strata = joined_strata(plan, labelled)[plan.cell_of_row]
    return Audit(), {
        None: _weighted(sample, 1, plan.chance[plan.cell_of_row], flags, strata, confidence)
    }


def _weighted(
    sample: Sample,
    label: int,
    chance: Floats,
    flags: NDArray[np.bool_],
    strata: Integers,
    confidence: float,
) -> Estimate:
    """The difference estimator: the model's mean chance, plus its Horvitz-Thompson mean error.

    Where the probabilities are not given, each is the share of its stratum that has labels.
    """
    known, rows = ~np.isnan(sample.labels), sample.rows
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights
    total, chance = float(rows @ weights), _given_weight(chance, weights, rows)
    probability = sample.probabilities
    if probability is None or known.all():
        probability = (sums(strata, rows * known) / np.maximum(sums(strata, rows), 1))[strata]
    errors = np.where(known, (sample.labels == label) - chance, 0) / np.where(known, probability, 1)
    positives = rows * weights * (chance + errors) / total
    # A few labels seldom include the rare large errors, so the model's expectation is a floor.
    # It counts the rows without a label too, among which the largest weights mostly are.
    squares, drawn = rows * (weights / total) ** 2, np.where(known, probability, 1)
    expected = chance * (1 - chance) * np.where(known, (1 / drawn - 1) ** 2, 1)
    variance = max((squares * (1 - drawn)) @ errors**2, squares @ expected)
    certain = rows * weights / total * known
    least, most = certain @ (sample.labels == label), 1 - certain @ (sample.labels != label)
    rate = float(np.clip(positives.sum(), least, max(most, least)))
    low = high = rate
    if not known.all():
        centre = (rate + clipped(float(rows * weights @ chance) / total)) / 2
        size = np.array([centre * (1 - centre) / max(variance, 1e-12)])
        low, high = weighted_interval(np.ones(1), np.array([clipped(rate)]), size, confidence)
    flagged, hits = float(rows * weights @ flags / total), clipped(float(positives @ flags))
    return _estimate(sample, rate, max(low, least), min(high, most), flagged, hits, total)


def _given_weight(chance: Floats, weights: Floats, rows: Floats) -> Floats:
    """The chances, given each row's weight too, by linear discriminant analysis on its logarithm.

    The classes' mean log weights follow from regressing them on the chances, so no label is used.
    """
    logs = np.log(np.maximum(weights, weights[weights > 0].min()))
    (of_chance, between), (_, of_logs) = np.cov(chance, logs, aweights=rows, ddof=0)
    if min(of_chance, of_logs) < 1e-9:
        return chance
    # A ridge leaves no gap in a small or uniform batch. A gap below 0 is not used: were it wrong,
    # the large rows would pass for sure negatives and the interval would be too narrow.
    gap = max(between, 0) / (of_chance + 4 / rows.sum())
    middle = np.average(logs - gap * chance, weights=rows) + gap / 2
    ratio = np.exp(np.clip(gap * (logs - middle) / of_logs, -10, 10))
    return chance * ratio / (chance * ratio + 1 - chance)


def _by_recall(
    sample: Sample, flags: NDArray[np.bool_], validation: Validation, confidence: float
) -> Estimate:
    """Every flagged row was reviewed and no other, so the rest follows from validation's recall."""
    weights = sample.rows * (1 if sample.weights is None else sample.weights)
    total, found = weights.sum(), flags & (sample.labels == 1)
    hits, count = float(weights @ found / total), float(sample.rows @ found) / sample.design_effect
    size = validation.class_sizes[0]
    recall = smoothed(validation.recall, size)
    # On the log scale: recall's error, and the chance in how many of these positives it caught.
    reach = normal_quantile(confidence) * math.sqrt(
        (1 - recall) * (1 / (size * recall) + 1 / (count + 1))
    )
    high = (hits + sample.design_effect / sample.rows.sum()) / recall * math.exp(reach)
    low = max(hits / recall * math.exp(-reach), hits)
    estimate = _estimate(
        sample, hits / recall, low, high, float(weights @ flags / total), hits, total
    )
    warning = (
        "Only flagged rows have labels, so the missed positives follow from validation's recall. "
        "Labels for a random sample of the other rows would test that."
    )
    return replace(estimate, warnings=(warning,))


def _estimate(
    sample: Sample, rate: float, low: float, high: float, flagged: float, hits: float, total: float
) -> Estimate:
    rate, hits = clipped(rate), min(hits, flagged, clipped(rate))
    return Estimate(
        prevalence=rate,
        low=clipped(min(low, rate)),
        high=clipped(max(high, rate)),
        unclipped=rate,
        apparent=flagged,
        rows=int(sample.rows.sum()),
        method="audited",
        fits=None,
        warnings=(),
        precision=hits / flagged if flagged else None,
        missed=float((rate - hits) * total),
    )
