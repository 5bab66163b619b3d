"""The validation sets and batches of the accuracy benchmark, and QuaPy's answers on them."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import CACHE
from benchmarks.data import Scored
from benchmarks.peer_env import run_in_peer

RATES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
BATCH_ROWS = 1000
QUAPY = "quapy==0.2.3"
RUNNER = Path(__file__).with_name("quapy_runner.py")


@dataclass(frozen=True)
class Draw:
    """A validation set, and a batch at each of `RATES` from the rows outside it."""

    validation: Scored
    batches: list[Scored]


def draws_from(data: Scored, validation_rows: int, splits: int, seed: int = 0) -> list[Draw]:
    rng = np.random.default_rng([seed, validation_rows])
    draws = []
    for _ in range(splits):
        validation, rest = data.split(rng, validation_rows)
        draws.append(Draw(validation, [rest.draw(rng, BATCH_ROWS, rate) for rate in RATES]))
    return draws


def quapy_estimates(draws: list[Draw]) -> dict[str, NDArray[np.float64]]:
    """For each method, a split by rate table. It is slow, so it is kept for the same draws."""
    arrays = {
        "scores": np.array([draw.validation.scores for draw in draws]),
        "labels": np.array([draw.validation.labels for draw in draws]),
        "batches": np.array([[batch.scores for batch in draw.batches] for draw in draws]),
        "training_rate": np.array(draws[0].validation.training_rate),
    }
    content = [QUAPY.encode(), RUNNER.read_bytes(), *(a.tobytes() for a in arrays.values())]
    kept = CACHE / f"quapy-{hashlib.sha256(b''.join(content)).hexdigest()[:16]}.npz"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder) / "draws.npz", allow_pickle=False, **arrays)
            run_in_peer("quapy", [QUAPY], RUNNER, Path(folder) / "draws.npz", kept)
    return dict(np.load(kept))
