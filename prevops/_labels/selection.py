"""Whether labelled rows can pass for a random sample of their batch.

These are accepted: a simple random sample, a random part of what `prevops audit` draws, and every
flagged row with or without a random sample of the rest. Arrays hold a number for each cell.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from prevops._base import Floats, Integers
from prevops._estimation import normal_quantile
from prevops._labels.design import SMALLEST_DRAW, Plan, quotas, sums

FEWEST_LABELS = 10
FALSE_ACCUSATIONS = 0.001  # what each test may cost
_SUSPICIOUSLY_MANY = 10  # positives expected where none was found

_NOT_RANDOM = "The labels are not a random sample of the batch"
_FIX = (
    "Label rows chosen at random, flagged or not, such as those that `prevops audit` draws, or "
    "give each row's probability of being labelled."
)


def selection_problem(plan: Plan, labelled: Floats, positives: Floats) -> str | None:
    """Why these labels cannot stand for the rows without one, or None if nothing shows that."""
    labels = int(labelled.sum())
    if _all_flagged_labelled(plan, labelled) and labels > positives.sum():
        rest = ~plan.flagged
        others = Plan(plan.cell_of_row, *(cells[rest] for cells in list(vars(plan).values())[1:]))
        finding = labelled[rest].any() and _lopsided(others, labelled[rest])
        return f"{_NOT_RANDOM}: of the unflagged rows, {finding}. {_FIX}" if finding else None
    if labels < FEWEST_LABELS:
        return (
            f"Too few rows have a label: {labels}. An audited estimate needs {FEWEST_LABELS} or "
            "more, chosen at random, with the negatives filled in as well as the positives."
        )
    if _only_positives(plan, labels, positives.sum()):
        return (
            f"{_NOT_RANDOM}: all {labels:,} are positive, so it seems that only positives were "
            "filled in. An empty label means unknown, not negative. If every positive is "
            "listed, set labels.positives_only. Otherwise write 0 for each negative."
        )
    finding = _missing_side(plan, labelled) or _lopsided(plan, labelled)
    return finding and f"{_NOT_RANDOM}: {finding}. {_FIX}"


def selection_warnings(plan: Plan, labelled: Floats, positives: Floats) -> tuple[str, ...]:
    """Reviews of flagged rows, with 0 put in for all the rest, look like full labels."""
    expected, flagged = labelled * plan.chance, plan.flagged
    if positives[~flagged].any() or not positives.any():
        return ()
    missed = expected[~flagged].sum() * positives.sum() / expected[flagged].sum()
    if missed < _SUSPICIOUSLY_MANY:
        return ()
    return (
        f"No unflagged row is labelled positive, where validation's recall implies about "
        f"{missed:,.0f}. If rows that nobody reviewed were filled in as negative, the labels are "
        "not a random sample and this rate is too low. Leave such rows without a label.",
    )


def looks_stratified(plan: Plan, labelled: Floats) -> bool:
    """Whether the labels' spread over the strata is likelier under the plan than if even."""
    planned, even = _expected_shares(plan, labelled)
    return bool(plan.per_stratum(labelled) @ np.log(planned / even) > 0)


def _expected_shares(plan: Plan, labelled: Floats) -> tuple[Floats, Floats]:
    planned = quotas(plan, max(int(labelled.sum()), SMALLEST_DRAW))
    return planned / planned.sum(), plan.per_stratum(plan.rows) / plan.rows.sum()


def _only_positives(plan: Plan, labels: int, positives: float) -> bool:
    # The model may be far out, so a positive is given at least even odds.
    chance = max(0.5, float(np.average(plan.chance, weights=plan.rows)))
    return bool(positives == labels and chance**labels < FALSE_ACCUSATIONS)


def _missing_side(plan: Plan, labelled: Floats) -> str | None:
    labels, rows = int(labelled.sum()), plan.rows.sum()
    for name, side in (("flagged", plan.flagged), ("unflagged", ~plan.flagged)):
        share = plan.rows[side].sum() / rows
        if labelled[side].sum() == labels and share**labels < FALSE_ACCUSATIONS:
            return f"all {labels:,} are on {name} rows, which are {share:.1%} of the batch"
    return None


def _lopsided(plan: Plan, labelled: Floats) -> str | None:
    """At each edge between strata, a binomial test of how many labels lie above it."""
    from scipy.special import bdtr, bdtrc

    labels = int(labelled.sum())
    planned, even = (_above(shares) for shares in _expected_shares(plan, labelled))
    found = _above(plan.per_stratum(labelled))
    if not len(found):
        return None
    # A sheet that was topped up, or cut short, lies between the two kinds of sample.
    most, least = np.maximum(planned, even), np.minimum(planned, even)
    too_many = bdtrc(found - 1, labels, most.clip(max=1))
    too_few = bdtr(found, labels, least.clip(max=1))
    p_values = np.minimum(too_many, too_few)
    failed = 2 * len(found) * p_values < FALSE_ACCUSATIONS
    if not failed.any():
        return None
    last_unflagged = plan.stratum[~plan.flagged].max(initial=-1)
    if 0 <= last_unflagged < len(found) and failed[last_unflagged]:
        edge, where = last_unflagged, "flagged rows, which are"
    else:
        edge, where = np.argmin(p_values), "the highest-scoring"
    return (
        f"{found[edge] / labels:.0%} of the {labels:,} labels are on {where} "
        f"{even[edge]:.1%} of the batch"
    )


def _above(per_stratum: Floats) -> Floats:
    return np.cumsum(per_stratum[::-1])[::-1][1:]


def flags_only(plan: Plan, labelled: Floats) -> bool:
    """Whether every flagged row was reviewed, and none of the others."""
    rest = ~plan.flagged
    return _all_flagged_labelled(plan, labelled) and bool(rest.any() and not labelled[rest].any())


def _all_flagged_labelled(plan: Plan, labelled: Floats) -> bool:
    """Or nearly all: a queue is seldom emptied to the last row."""
    rows = plan.rows[plan.flagged].sum()
    return bool(rows and labelled[plan.flagged].sum() >= 0.95 * rows)


def class_selection_problem(
    rows: Floats, labels: Floats, found: Collection[float], classes: Sequence[str]
) -> str | None:
    """With several classes, the labels must be a random sample within each predicted class."""
    if labels.sum() < FEWEST_LABELS:
        return f"Too few rows have a label: {labels.sum():.0f}. Label {FEWEST_LABELS} or more."
    unseen = rows * (labels == 0)
    if (1 - unseen.sum() / rows.sum()) ** labels.sum() < FALSE_ACCUSATIONS:
        name = classes[int(unseen.argmax())]
        return f"{_NOT_RANDOM}: no row that is predicted as {name!r} has one. {_FIX}"
    usual = int(rows.argmax())
    if usual not in found and (
        2 * rows[usual] > rows.sum() or 0.5 ** labels[usual] < FALSE_ACCUSATIONS
    ):
        return (
            f"{_NOT_RANDOM}: none is {classes[usual]!r}, the class that is predicted most often, "
            "so it seems that only the others were filled in. An empty label means unknown. Write "
            "the class of every row that was looked at."
        )
    return None


def chosen_by_weight(
    weights: Floats, known: NDArray[np.bool_], strata: Integers, rows: Floats
) -> str | None:
    """A stratified rank-sum test of whether the labelled rows' weights are like the others'."""
    ordered = np.sort(weights)
    ranks = np.searchsorted(ordered, weights) + np.searchsorted(ordered, weights, "right")
    sizes, labels = np.maximum(sums(strata, rows), 1), sums(strata, rows * known)
    centred = ranks - (sums(strata, rows * ranks) / sizes)[strata]
    variance = (labels * (1 - labels / sizes)) @ (
        sums(strata, rows * centred**2) / np.maximum(sizes - 1, 1)
    )
    excess = float((rows * known) @ centred)
    if abs(excess) <= normal_quantile(1 - FALSE_ACCUSATIONS) * math.sqrt(variance) + 1e-6:
        return None
    side = "larger" if excess > 0 else "smaller"
    return f"{_NOT_RANDOM}: the rows with labels have {side} weights than the others. {_FIX}"
