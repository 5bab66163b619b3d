"""How often the fit check flags sound batches, and batches whose scores were tampered with."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import prevops
from benchmarks.data import TASKS, Scored, scored
from benchmarks.draws import RATES, draws_from
from benchmarks.output import is_quick, print_table
from prevops._base import Floats
from prevops._estimation.calibration import multiply_odds

FAULTS: dict[str, Callable[[Floats], Floats]] = {
    "none": lambda scores: scores,
    "logits +0.5": lambda scores: multiply_odds(scores, np.exp(0.5)),
    "logits -0.5": lambda scores: multiply_odds(scores, np.exp(-0.5)),
    "logits +0.25": lambda scores: multiply_odds(scores, np.exp(0.25)),
    "1 - score": lambda scores: 1 - scores,
}


def flagged(data: Scored, splits: int) -> NDArray[np.float64]:
    """The share of batches that fail the check, by rate and fault."""
    failed = []
    for draw in draws_from(data, 2000, splits):
        validation = prevops.Validation.from_scores(draw.validation.labels, draw.validation.scores)
        failed += [
            prevops.estimate(fault(batch.scores), validation).fits is False
            for batch in draw.batches
            for fault in FAULTS.values()
        ]
    return np.reshape(failed, (splits, len(RATES), len(FAULTS))).mean(axis=0)


def report(by_set: dict[str, NDArray[np.float64]]) -> None:
    by_rate = np.mean(list(by_set.values()), axis=0)
    rows = {name: shares.mean(axis=0) for name, shares in by_set.items()}
    rows |= {f"all, at {rate:.0%}": by_rate[RATES.index(rate)] for rate in (0.01, 0.1, 0.5, 0.9)}
    rows["**all**"] = by_rate.mean(axis=0)
    table = [[name, *(f"{share:.1%}" for share in shares)] for name, shares in rows.items()]
    print_table("Batches flagged, by fault", ["", *FAULTS], table)


def main() -> None:
    splits = 3 if is_quick(__doc__) else 50
    report({name: flagged(scored(name), splits) for name in TASKS})


if __name__ == "__main__":
    main()
