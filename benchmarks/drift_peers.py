"""Evidently and NannyML at their defaults, with a stream's first batches as their reference.

Both judge each batch alone, and both test for any change in the scores, which is a wider job than
prevops's. Their answers are kept, by the content of the draw.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import CACHE
from benchmarks.peer_env import run_in_peer

NANNYML = ("nannyml==0.13.1", "statsmodels")  # it imports statsmodels without requiring it
EVIDENTLY_REFERENCE_ROWS = 100_000  # a random sample, since it sorts the reference for each batch

Flags = NDArray[np.bool_]
Peer = Callable[[NDArray[np.float64], NDArray[np.int64], int], Flags]


def peer_alerts(
    name: str, scores: NDArray[np.float64], counts: NDArray[np.int64], baseline: int
) -> Flags:
    """Which batches after the baseline alert. `counts` is rows by batch and distinct score."""
    key = hashlib.sha256(scores.tobytes() + counts.tobytes() + bytes([baseline])).hexdigest()
    path = CACHE / "drift-peers" / f"{name}-{key[:16]}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.environ.update(DO_NOT_TRACK="true", NML_DISABLE_USAGE_LOGGING="1")
        np.save(path, PEERS[name](scores, counts, baseline))
    return np.load(path)


def _evidently(scores: NDArray[np.float64], counts: NDArray[np.int64], baseline: int) -> Flags:
    """The test that a Report's ValueDrift picks, without the cost of drawing each report."""
    from evidently.legacy.calculations.stattests.registry import get_stattest
    from evidently.legacy.core import ColumnType

    reference = pd.Series(np.repeat(scores, counts[:baseline].sum(axis=0)))
    reference = reference.sample(min(len(reference), EVIDENTLY_REFERENCE_ROWS), random_state=0)
    reference = reference.sort_values()
    drifted = []
    for batch in counts[baseline:]:
        current = pd.Series(np.repeat(scores, batch))
        test = get_stattest(reference, current, ColumnType.Numerical, None)
        drifted.append(test(reference, current, ColumnType.Numerical, None).drifted)
    return np.array(drifted, dtype=bool)


def _nannyml(scores: NDArray[np.float64], counts: NDArray[np.int64], baseline: int) -> Flags:
    with tempfile.TemporaryDirectory() as folder:
        draws, alerts = Path(folder, "draws.npz"), Path(folder, "alerts.npy")
        np.savez(draws, scores=scores, counts=counts, baseline=baseline)
        script = Path(__file__).with_name("nannyml_runner.py")
        run_in_peer("nannyml", NANNYML, script, draws, alerts)
        return np.load(alerts)


PEERS: dict[str, Peer] = {"Evidently": _evidently, "NannyML": _nannyml}
