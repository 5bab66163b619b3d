"""How good the rescaled scores are as probabilities."""

import numpy as np
from numpy.typing import NDArray

import prevops
from benchmarks.data import TASKS, Scored, scored
from benchmarks.draws import RATES, draws_from
from benchmarks.output import is_quick, print_table
from prevops._estimation import as_validation, rescaler

LOW_RATES = [rate for rate in RATES if rate <= 0.5]
WAYS = ("raw scores", "Elkan, true rates", "prevops", "prevops, recalibrated")


def brier_scores(data: Scored, splits: int) -> NDArray[np.float64]:
    """By rate and way, the Brier score over p(1 - p): 1 is no better than knowing the rate."""
    scores = []
    for draw in draws_from(data, 2000, splits):
        validation = prevops.Validation.from_scores(draw.validation.labels, draw.validation.scores)
        for batch in draw.batches[: len(LOW_RATES)]:
            true, estimated = batch.labels.mean(), prevops.estimate(batch.scores, validation)
            rescalers = (
                rescaler(as_validation(validation), estimated.prevalence, recalibrate=recalibrate)
                for recalibrate in (False, True)
            )
            ways = [
                batch.scores,
                prevops.rescale(batch.scores, base_rate=data.training_rate, new_rate=true),
                *(rescale(batch.scores) for rescale in rescalers),
            ]
            scores.append(np.mean(np.square(ways - 1.0 * batch.labels), 1) / (true * (1 - true)))
    return np.reshape(scores, (splits, len(LOW_RATES), len(WAYS))).mean(axis=0)


def report(by_set: dict[str, NDArray[np.float64]]) -> None:
    by_rate = np.mean(list(by_set.values()), axis=0)
    rows = {name: scores.mean(axis=0) for name, scores in by_set.items()}
    rows |= {f"all, at {rate:.0%}": by_rate[RATES.index(rate)] for rate in (0.01, 0.02, 0.05, 0.2)}
    rows["**all**"] = by_rate.mean(axis=0)
    table = [
        [name, *(f"{score:.3f}" for score in scores), f"{scores[2] / scores[1] - 1:+.1%}"]
        for name, scores in rows.items()
    ]
    print_table("Brier score / p(1 - p)", ["", *WAYS, "prevops against true rates"], table)


def main() -> None:
    splits = 3 if is_quick(__doc__) else 100
    report({name: brier_scores(scored(name), splits) for name in TASKS})


if __name__ == "__main__":
    main()
