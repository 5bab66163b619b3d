"""The validation sets and batches of the accuracy benchmark, and QuaPy's answers on them."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    """For each method, a split by rate table."""
    return quapy_runs([_job(d.validation, [batch.scores for batch in d.batches]) for d in draws])


def quapy_on(
    validation: Scored, batches: list[NDArray[np.float64]]
) -> dict[str, NDArray[np.float64]]:
    return {name: rates[0] for name, rates in quapy_runs([_job(validation, batches)]).items()}


def _job(validation: Scored, batches: list[NDArray[np.float64]]) -> dict[str, Any]:
    rate = validation.training_rate
    return {
        "scores": np.c_[1 - validation.scores, validation.scores].tolist(),
        "labels": validation.labels.astype(int).tolist(),
        "batches": [np.c_[1 - scores, scores].tolist() for scores in batches],
        "training_rates": [1 - rate, rate],
    }


def quapy_runs(jobs: list[dict[str, Any]]) -> dict[str, NDArray[np.float64]]:
    """By method: rates by job and batch, and with several classes by class. They are kept."""
    content = json.dumps(jobs).encode()
    key = hashlib.sha256(QUAPY.encode() + RUNNER.read_bytes() + content).hexdigest()[:16]
    if not (kept := CACHE / f"quapy-{key}.npz").exists():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "jobs.json").write_bytes(content)
            run_in_peer("quapy", [QUAPY], RUNNER, Path(folder, "jobs.json"), kept)
    return {name: r[..., 1] if r.shape[-1] == 2 else r for name, r in np.load(kept).items()}
