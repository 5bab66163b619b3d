"""Scores whose true classes are known."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from prevops import Validation
from prevops._estimation.calibration import sigmoid

# What a model may do to a calibrated logit. None of it may bias an estimate.
SHAPES = {
    "calibrated": sigmoid,
    "overconfident": lambda logits: sigmoid(3 * logits + 1),
    "forest": lambda logits: np.round(sigmoid(logits) * 10) / 10,
    "piled at 0 and 1": lambda logits: np.clip(0.5 + logits / 3, 0, 1),
    "squeezed": lambda logits: 0.49 + 0.02 * sigmoid(logits),
    "backwards": lambda logits: sigmoid(-logits),
}


def labelled(rng, rows, rate, shape="calibrated"):
    """Labels and scores. Calibrated scores assume a base rate of one half."""
    labels = rng.random(rows) < rate
    return labels, SHAPES[shape](rng.normal(np.where(labels, 2, -2), 2))


def validated(rng, rows=2000, shape="calibrated", rate=0.3, **options):
    return Validation.from_scores(*labelled(rng, rows, rate, shape), **options)


CLASSES = ["theft", "burglary", "robbery", "violence"]


def classified(rng, rows, rates, names=CLASSES, separation=2.0):
    """True classes, and scores that are calibrated for even rates."""
    labels = rng.choice(len(names), rows, p=rates)
    logits = separation * (
        rng.normal(size=(rows, len(names))) + separation * np.eye(len(names))[labels]
    )
    return pd.Series(np.array(names, dtype=object)[labels]), pd.DataFrame(
        softmax(logits, axis=1), columns=names
    )
