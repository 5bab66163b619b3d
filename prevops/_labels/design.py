"""How a batch is cut into strata, and how many labels each is worth.

The plan follows from the batch's scores and from validation's recall and specificity alone. So it
can be worked out again when the labels come back, and nothing about a draw has to be stored.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prevops._base import BINS, Floats, Integers, bin_of, bin_scores
from prevops._estimation import Validation

STRATA = 12
SMALLEST_DRAW = 20  # leaves a label for every stratum
EVEN_SHARE = 0.5  # of the labels are spread evenly, in case the model is sure and wrong
_SURE = 1e-3  # no score is believed to be nearer to 0 or 1 than this


@dataclass(frozen=True, eq=False)
class Plan:
    """A batch as cells of rows with one flag and one score bin: unflagged first, then by score."""

    cell_of_row: Integers
    rows: Floats
    flagged: NDArray[np.bool_]
    chance: Floats  # that a row is positive, if validation still holds
    effort: Floats  # the cell's share of the labels
    stratum: Integers

    def per_stratum(self, per_cell: Floats) -> Floats:
        return sums(self.stratum, per_cell)


def sums(groups: Integers, values: NDArray[Any] | None) -> Floats:
    """The total of `values` in each group, or the group's size where there are none."""
    return np.bincount(groups, values).astype(np.float64)


def plan_audit(
    scores: Floats, flags: NDArray[np.bool_], validation: Validation, counts: Integers | None = None
) -> Plan:
    """Neyman's allocation: labels go where the outcome is least certain. Counts must exceed 0."""
    keys = flags * BINS + bin_of(scores)
    rows_by_key = sums(keys, counts)
    cells = np.flatnonzero(rows_by_key)
    rows, flagged = rows_by_key[cells], cells >= BINS
    chance = _chance(bin_scores()[cells % BINS], rows, flagged, validation)
    doubt = rows * np.sqrt(chance * (1 - chance))
    effort = (1 - EVEN_SHARE) * doubt / doubt.sum() + EVEN_SHARE * rows / rows.sum()
    cell_of_key = np.cumsum(rows_by_key > 0) - 1
    return Plan(cell_of_key[keys], rows, flagged, chance, effort, _strata(effort, flagged))


def quotas(plan: Plan, size: int) -> Floats:
    """Each stratum's due of the labels: at least one, and no more than it has rows."""
    from scipy.optimize import brentq

    rows, effort = plan.per_stratum(plan.rows), plan.per_stratum(plan.effort)
    if size >= rows.sum():
        return rows

    def scaled(scale: float) -> Floats:
        return np.clip(scale * effort, 1, rows)

    return scaled(brentq(lambda scale: scaled(scale).sum() - size, 0, 2 * max(rows / effort)))


def allocate(plan: Plan, size: int) -> Integers:
    """The quotas as whole numbers, rounded by largest remainder."""
    exact = quotas(plan, size)
    whole = np.floor(exact).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: round(exact.sum()) - whole.sum()]] += 1
    return whole


def draw(plan: Plan, size: int, lots: Integers) -> Integers:
    """The positions of the rows to label: in each stratum, those that drew the lowest lots."""
    strata = plan.stratum[plan.cell_of_row]
    chosen = []
    for stratum, labels in enumerate(allocate(plan, size)):
        members = np.flatnonzero(strata == stratum)
        chosen.append(members[np.argpartition(lots[members], labels - 1)[:labels]])
    return np.concatenate(chosen)


def _chance(
    scores: Floats, rows: Floats, flagged: NDArray[np.bool_], validation: Validation
) -> Floats:
    """Scores shifted, on each side of the cutoff, to the mean that Bayes' rule gives that side."""
    from scipy.special import expit, logit

    recall, false_alarms = np.clip(
        [validation.recall, 1 - validation.specificity], _SURE, 1 - _SURE
    )
    apparent = rows[flagged].sum() / rows.sum()
    rate = np.clip((apparent - false_alarms) / (recall - false_alarms or _SURE), 0.01, 0.99)
    log_odds = logit(np.clip(scores, _SURE, 1 - _SURE))
    chance = np.empty_like(rows)
    for side, likelihood_ratio in (
        (flagged, recall / false_alarms),
        (~flagged, (1 - recall) / (1 - false_alarms)),
    ):
        if side.any():
            mean = expit(logit(rate) + np.log(likelihood_ratio))
            chance[side] = _shifted_to(mean, log_odds[side], rows[side] / rows[side].sum())
    return chance


def _shifted_to(mean: float, log_odds: Floats, shares: Floats) -> Floats:
    from scipy.optimize import brentq
    from scipy.special import expit

    return expit(log_odds + brentq(lambda shift: expit(log_odds + shift) @ shares - mean, -30, 30))


def _strata(effort: Floats, flagged: NDArray[np.bool_]) -> Integers:
    """Runs of cells with about equal effort. None crosses the cutoff."""
    band = np.empty(len(effort))
    for offset, side in ((0, ~flagged), (STRATA, flagged)):
        if side.any():
            total = effort[side].sum()
            middles = (np.cumsum(effort[side]) - effort[side] / 2) / total
            band[side] = offset + np.floor(middles * max(1, round(STRATA * total)))
    return np.unique(band, return_inverse=True)[1]
