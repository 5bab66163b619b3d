"""Bins for score vectors, so that a histogram can summarise a batch of several classes too.

A row goes to its predicted class, and then down a k-d tree that was grown on validation's rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_CLASSES = 50
_MOST_CELLS = 2048
_ROWS_PER_CELL = 4  # of validation, on average
_PARENT_WEIGHT = 0.25  # in rows


@dataclass(frozen=True)
class Partition:
    """The first bins hold hard predictions, one for each class, and the trees' leaves follow."""

    classes: tuple[str, ...]
    depth: int = 0
    # For each class's tree, in the order of a binary heap: whose score a node splits, and where.
    features: tuple[int, ...] = ()
    splits: tuple[float, ...] = ()

    @classmethod
    def grown_on(cls, classes: Sequence[str], scores: NDArray[Any]) -> Partition:
        """Each node halves its rows by the score that varies most among them."""
        cells = min(_MOST_CELLS, len(scores) / _ROWS_PER_CELL)
        depth = max(int(math.log2(cells / len(classes))), 2)
        features = np.zeros((len(classes), 2**depth), np.int64)
        splits = np.ones(features.shape)
        predicted = scores.argmax(axis=1)
        for tree in range(len(classes)):
            held = {1: scores[predicted == tree]}
            for node in range(1, 2**depth):
                rows = held.pop(node)
                if len(rows):
                    features[tree, node] = np.sqrt(rows).var(axis=0).argmax()
                    # Just above the median, so that rounding moves no pile of equal scores.
                    splits[tree, node] = np.median(rows[:, features[tree, node]]) * (1 + 1e-5)
                above = rows[:, features[tree, node]] > splits[tree, node]
                held |= {2 * node: rows[~above], 2 * node + 1: rows[above]}
        return cls(
            tuple(classes), depth, tuple(features.ravel().tolist()), tuple(splits.ravel().tolist())
        )

    @property
    def size(self) -> int:
        return len(self.classes) * (1 + 2**self.depth)

    def cells(self, scores: NDArray[Any]) -> NDArray[np.int64]:
        """The bin of each row of class scores, or of each predicted class's number."""
        if scores.ndim == 1:
            return scores.astype(np.int64)
        predicted = scores.argmax(axis=1)
        if not self.depth:
            return predicted
        features, splits = np.array(self.features), np.array(self.splits)
        rows, tree = np.arange(len(scores)), predicted << self.depth
        node = np.ones(len(scores), np.int64)
        for _ in range(self.depth):
            node = 2 * node + (scores[rows, features[tree + node]] > splits[tree + node])
        return len(self.classes) + tree + node - 2**self.depth

    def leaf_means(self, scores: NDArray[Any]) -> NDArray[np.float64]:
        """The mean score vector in each leaf, smoothed by its parent's so that none is empty."""
        count = len(self.classes)
        leaves, means = self.cells(scores) - count, (np.eye(count) + 1 / count) / 2
        for level in range(self.depth + 1):
            nodes = leaves >> (self.depth - level)
            sums = _PARENT_WEIGHT * (np.repeat(means, 2, axis=0) if level else means)
            np.add.at(sums, nodes, scores)
            means = sums / sums.sum(axis=1, keepdims=True)
        return means
