"""Simulated batches whose true labels are known, and samples of them."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtr

import prevops
from prevops._estimation import validation_from_rates
from prevops._labels import draw, plan_audit, prediction_powered
from prevops._labels.prediction_powered import per_cell

RECALL, SPECIFICITY = ndtr(0.8), ndtr(1.6)
VALIDATION = validation_from_rates(
    recall=RECALL, specificity=SPECIFICITY, positives=2000, negatives=8000, threshold=0.5
)


def scored(rng, rows, rate, *, shift=0.0):
    """Scores and labels. `shift` moves every logit, and so both error rates."""
    truth = rng.permutation(np.arange(rows) < round(rows * rate))
    logits = 2.4 * (rng.normal(size=rows) + np.where(truth, 0.8, -1.6)) + shift
    return expit(logits), truth.astype(float)


def planned(scores):
    return plan_audit(scores, scores >= 0.5, VALIDATION)


def simple(rng, plan, size=100):
    return rng.choice(len(plan.cell_of_row), size, replace=False)


def stratified(rng, plan, size=100):
    return draw(plan, size, rng.permutation(len(plan.cell_of_row)))


def labels_of(truth, chosen):
    labels = np.full(len(truth), np.nan)
    labels[chosen] = truth[chosen]
    return labels


def audit_labels(plan, labels, confidence=0.95):
    """The estimate alone, with no test of how the labels were chosen."""
    found = prediction_powered.audit_labels(plan, *per_cell(plan, labels), confidence)
    known = ~np.isnan(labels)
    return replace(found, labelled=int(known.sum()), complete=bool(known.all()))


def audit_rows(scores, labels, validation, **options):
    return replace(
        prevops.estimate(scores, validation, labels=labels, method="audited", **options), fits=None
    )
