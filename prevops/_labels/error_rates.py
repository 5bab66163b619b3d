"""Recall and specificity as pooled audits show them, and whether they have left validation's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import hypot, sqrt

import numpy as np

from prevops._estimation import Validation, normal_quantile
from prevops._labels.interval import weighted_interval
from prevops._labels.result import Audit, RatesCheck

_MANY = 20
FEWEST_POOLED = 30  # labels
SURE = 0.999  # the test is repeated after every audit, so each one is strict
SMALLEST_ODDS_RATIO = 1.25  # smaller moves never count, however many labels show them


@dataclass(frozen=True)
class _Amount:
    """An estimate, and how far below and above it the truth could be."""

    value: float
    below: float
    above: float


def rates_moved(audits: Sequence[Audit], validation: Validation) -> RatesCheck:
    """Pool the audits, each weighed by its number of labels, and compare with validation."""
    usable = [audit for audit in audits if audit.strata]
    labels = sum(audit.labelled for audit in usable)
    if labels < FEWEST_POOLED or not _both_sides_seen(usable):
        return RatesCheck(moved=None, labels=labels)

    tp, fp, fn, tn = _confusion_matrix(usable, SURE)
    positives, negatives = validation.class_sizes
    recall_moved = _has_left(validation.recall, positives, tp, fn)
    specificity_moved = _has_left(validation.specificity, negatives, tn, fp)

    tp, fp, fn, tn = _confusion_matrix(usable, 0.95)
    recall, specificity = _measured(tp, fn), _measured(tn, fp)
    return RatesCheck(
        moved=recall_moved or specificity_moved,
        labels=labels,
        recall=recall[0],
        recall_low=recall[1],
        recall_high=recall[2],
        specificity=specificity[0],
        specificity_low=specificity[1],
        specificity_high=specificity[2],
    )


def _both_sides_seen(audits: Sequence[Audit]) -> bool:
    strata = [stratum for audit in audits for stratum in audit.strata]
    return {s.flagged for s in strata} == {s.flagged for s in strata if s.labelled}


def _confusion_matrix(audits: Sequence[Audit], confidence: float) -> list[_Amount]:
    """True and false positives, then false and true negatives, as numbers of pooled rows."""
    labels = np.array([audit.labelled for audit in audits], dtype=float)
    row_weights = labels / [sum(stratum.rows for stratum in audit.strata) for audit in audits]
    row_weights *= labels.sum() / (labels @ row_weights)  # to Kish's effective number of rows
    weight, flagged, rows, labelled, positives = np.array(
        [
            (row_weight, stratum.flagged, stratum.rows, stratum.labelled, stratum.positives)
            for audit, row_weight in zip(audits, row_weights, strict=True)
            for stratum in audit.strata
        ]
    ).T
    mass = weight * rows
    cells = []
    for side in (flagged == 1, flagged == 0):
        # How many rows get flagged is itself chance, which matters when most are labelled.
        side_rows = _count(mass[side].sum(), confidence)
        seen = side & (labelled > 0)
        if not seen.any():
            cells += [side_rows, side_rows]
            continue
        positive = np.average(positives[seen] / labelled[seen], weights=mass[seen])
        effective_labels = mass[seen].sum() ** 2 / (mass[seen] ** 2 / labelled[seen]).sum()
        for share in (positive, 1 - positive):
            cells.append(_product(side_rows, _proportion(share, effective_labels, confidence)))
    return cells


def _count(rows: float, confidence: float) -> _Amount:
    """The score interval of a Poisson count."""
    z = normal_quantile(confidence)
    half_width = z * sqrt(rows + z**2 / 4)
    return _Amount(rows, half_width - z**2 / 2, half_width + z**2 / 2)


@lru_cache(maxsize=64)
def _proportion(share: float, size: float, confidence: float) -> _Amount:
    if size * share * (1 - share) > _MANY:  # then Wilson's interval alone is as good, and quicker
        z = normal_quantile(confidence)
        move = (0.5 - share) * z**2 / (size + z**2)
        half_width = z * sqrt(size * share * (1 - share) + z**2 / 4) / (size + z**2)
        return _Amount(share, half_width - move, half_width + move)
    low, high = weighted_interval(np.ones(1), np.array([share]), np.array([size]), confidence)
    return _Amount(share, share - low, high - share)


def _product(rows: _Amount, share: _Amount) -> _Amount:
    return _Amount(
        rows.value * share.value,
        hypot(rows.below * share.value, rows.value * share.below),
        hypot(rows.above * share.value, rows.value * share.above),
    )


def _measured(right: _Amount, wrong: _Amount) -> tuple[float | None, float | None, float | None]:
    """The rate right / (right + wrong), and its limits."""
    if not right.value + wrong.value:
        return None, None, None
    rate = float(right.value / (right.value + wrong.value))
    return rate, min(rate, _lowest(right, wrong)), max(rate, 1 - _lowest(wrong, right))


def _lowest(part: _Amount, rest: _Amount) -> float:
    """The lower limit of part / (part + rest), from the margins of each (the MOVER method)."""
    from scipy.optimize import brentq

    def surplus(rate: float) -> float:
        margin = hypot((1 - rate) * part.below, rate * rest.above)
        return (1 - rate) * part.value - rate * rest.value - margin

    return float(brentq(surplus, 0, 1)) if part.value > part.below else 0.0


def _has_left(rate: float, class_size: int, right: _Amount, wrong: _Amount) -> bool:
    validated = _proportion(rate, class_size, SURE)
    rose = _exceeds(right, wrong, validated.value, validated.above)
    return rose or _exceeds(wrong, right, 1 - validated.value, validated.below)


def _exceeds(part: _Amount, rest: _Amount, validated: float, validation_margin: float) -> bool:
    """Whether part / (part + rest) lies above the validated rate, beyond the error of both."""
    if part.value * (1 - validated) <= SMALLEST_ODDS_RATIO * rest.value * validated:
        return False
    rate = part.value / (part.value + rest.value)
    return bool(rate - validated > hypot(rate - _lowest(part, rest), validation_margin))
