"""Prevalence from a labelled sample: prediction-powered inference within score strata.

Each stratum's rate is the model's mean chance over all its rows, plus the model's mean miss on
the labelled ones. Strata are weighed by their rows, never by their labels, so one formula is right
both for a simple random sample and for a stratified one, however much of it was filled in.
"""

import numpy as np

from prevops._base import Floats, Integers
from prevops._estimation import Estimate
from prevops._labels.design import Plan, allocate, sums
from prevops._labels.interval import weighted_interval
from prevops._labels.result import Audit, Stratum
from prevops._labels.selection import looks_stratified, selection_warnings

# Strata with few labels add noise. Neighbours are joined until each has this many, which costs
# nothing where every row had the same chance of a label, and so is done freely only there.
_FEWEST_IF_SIMPLE = 8
_FEWEST_IF_STRATIFIED = 2


def per_cell(plan: Plan, labels: Floats, counts: Integers | None = None) -> tuple[Floats, Floats]:
    """How many rows of each cell have a label, and how many a positive one."""
    rows = 1.0 if counts is None else counts
    return sums(plan.cell_of_row, ~np.isnan(labels) * rows), sums(
        plan.cell_of_row, (labels == 1) * rows
    )


def audit_labels(
    plan: Plan, labelled: Floats, positives: Floats, confidence: float = 0.95
) -> Audit:
    """What the labels of a planned batch show, if they are a random sample within its strata."""
    groups = joined_strata(plan, labelled)
    return Audit(
        estimate=_estimate(plan, groups, labelled, positives, confidence),
        strata=tuple(
            Stratum(
                flagged=bool(plan.flagged[cells].all()),
                rows=int(plan.rows[cells].sum()),
                labelled=int(labelled[cells].sum()),
                positives=int(positives[cells].sum()),
            )
            for cells in (groups == group for group in range(groups.max() + 1))
        ),
    )


def foresee(plan: Plan, size: int) -> Estimate:
    """The estimate that a draw of this size would give if its labels fell as the model expects."""
    sampled_share = allocate(plan, size) / plan.per_stratum(plan.rows)
    labelled = plan.rows * sampled_share[plan.stratum]
    return _estimate(plan, plan.stratum, labelled, labelled * plan.chance, 0.95)


def joined_strata(plan: Plan, labelled: Floats) -> Integers:
    """Each cell's group of neighbouring strata. No group crosses the cutoff."""
    fewest = _FEWEST_IF_STRATIFIED if looks_stratified(plan, labelled) else _FEWEST_IF_SIMPLE
    labels = plan.per_stratum(labelled)
    starts_group = np.zeros(len(labels), dtype=bool)
    for side in (~plan.flagged, plan.flagged):
        strata = np.unique(plan.stratum[side])
        starts_group[strata[:1]] = True
        gathered, to_come = 0.0, labels[strata].sum()
        for stratum in strata:
            if gathered >= fewest and to_come >= fewest:
                starts_group[stratum], gathered = True, 0.0
            gathered += labels[stratum]
            to_come -= labels[stratum]
    return (np.cumsum(starts_group) - 1)[plan.stratum]


def _estimate(
    plan: Plan, groups: Integers, labelled: Floats, positives: Floats, confidence: float
) -> Estimate:
    rows, labels, found = (sums(groups, cells) for cells in (plan.rows, labelled, positives))
    weights = rows / rows.sum()
    mean_miss = sums(groups, positives - labelled * plan.chance) / np.maximum(labels, 1)
    rates = sums(groups, plan.rows * plan.chance) / rows + mean_miss

    # A group that is labelled in full is known, and one with no label could hold anything.
    known, unseen = rows - labels < 0.5, labels == 0
    sampled = ~known & ~unseen
    certain = found[known].sum() / rows.sum()
    unclipped = float(certain + weights[~known] @ rates[~known])
    sizes = labels[sampled] / (1 - labels[sampled] / rows[sampled])
    low, high = weighted_interval(weights[sampled], rates[sampled].clip(0, 1), sizes, confidence)
    low, high = certain + low, certain + high + weights[unseen].sum()

    # The model's word alone rules nothing out, and the labelled rows are what they are.
    least, most = found.sum() / rows.sum(), (found + rows - labels).sum() / rows.sum()
    low = low if found.any() else least
    high = high if (found < labels).any() else most
    prevalence = float(np.clip(unclipped, least, most))
    flagged = sums(groups, plan.rows * plan.flagged)
    hits = float(flagged @ np.where(known, found / rows, rates.clip(0, 1)))
    return Estimate(
        prevalence=prevalence,
        low=float(np.clip(low, least, prevalence)),
        high=float(np.clip(high, prevalence, most)),
        unclipped=unclipped,
        apparent=float(plan.rows[plan.flagged].sum() / rows.sum()),
        rows=int(rows.sum()),
        method="audited",
        fits=None,
        warnings=selection_warnings(plan, labelled, positives),
        precision=float(hits / flagged.sum()) if flagged.any() else None,
        missed=max(float(prevalence * rows.sum() - hits), 0),
    )
