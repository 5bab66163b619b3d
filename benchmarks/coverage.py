"""How often 95% intervals hold the true rate, and how wide they are."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import TASKS, Scored, scored
from benchmarks.output import is_quick, print_table
from prevops._base import MIDDLE, BatchSummary, Histogram, InputError
from prevops._drift import ModelSlice, estimate_rows
from prevops._estimation import Validation, under_label_shift, validation_from_scores

VALIDATION_ROWS = (200, 2000, 20_000)
BATCHES = tuple(product((0.001, 0.01, 0.1, 0.5), (200, 5000, 1_000_000)))  # rate and rows
METHODS = ("prevops", "Lang-Reiczigel")


@dataclass(frozen=True)
class Setting:
    """One data set, validation size, rate and batch size. Arrays follow `METHODS`."""

    name: str
    validation_rows: int
    coverage: NDArray[np.float64]
    width: NDArray[np.float64]  # on the draws that both methods took
    refused: NDArray[np.float64]


def _ends(batch: Histogram, validation: Validation, method: str) -> tuple[float, float]:
    if method == "auto":
        found = estimate_rows([ModelSlice(validation, BatchSummary(batch))], [])[0].estimate
    else:
        found = under_label_shift(batch, validation, method=method)[0].estimate
    return found.low, found.high


def settings_of(name: str, data: Scored, validation_rows: int, repeats: int) -> list[Setting]:
    """The held-out rows are the population: each repeat draws validation and batches anew."""
    rng = np.random.default_rng(validation_rows)
    # The threshold is the lower edge of the middle bin, so that bins alone say what is flagged.
    threshold, flagged_from = 1023 / 2047, MIDDLE
    positive, negative = (
        Histogram.of(scores, scores >= threshold).dense() / len(scores)
        for scores in (data.scores[data.labels], data.scores[~data.labels])
    )
    bins = np.flatnonzero(positive + negative)
    ends = np.full((len(BATCHES), repeats, len(METHODS), 2), np.nan)
    for repeat in range(repeats):
        rows = rng.integers(len(data.scores), size=validation_rows)
        try:
            validation = validation_from_scores(
                data.labels[rows], data.scores[rows], threshold=threshold, base_rate=0.5
            )
        except InputError:
            continue
        for place, (rate, size) in enumerate(BATCHES):
            counts = rng.multinomial(size, rate * positive[bins] + (1 - rate) * negative[bins])
            flagged = int(counts[bins >= flagged_from].sum())
            batch = Histogram(bins[counts > 0], counts[counts > 0], flagged)
            ends[place, repeat, 0] = _ends(batch, validation, "auto")
            if validation.flags_inform:
                ends[place, repeat, 1] = _ends(batch, validation, "rogan-gladen")

    settings = []
    for (rate, size), (low, high) in zip(BATCHES, np.moveaxis(ends, 3, 1), strict=True):
        given = ~np.isnan(low)
        coverage = ((low <= rate) & (rate <= high)).sum(axis=0) / given.sum(axis=0)
        width = (high - low)[given.all(axis=1)].mean(axis=0)
        label = f"{name}, validation {validation_rows:,}, rate {rate:.1%}, batch {size:,}"
        settings.append(Setting(label, validation_rows, coverage, width, 1 - given.mean(axis=0)))
    return settings


def report(settings: list[Setting]) -> None:
    groups = {f"{n:,}": [s for s in settings if s.validation_rows == n] for n in VALIDATION_ROWS}
    table = []
    for (rows, group), (column, method) in product(
        (groups | {"all": settings}).items(), enumerate(METHODS)
    ):
        coverage = np.array([setting.coverage[column] for setting in group])
        width = np.mean([setting.width[column] / setting.width[1] for setting in group])
        refused = np.mean([setting.refused[column] for setting in group])
        shares = (coverage.mean(), coverage.min(), np.mean(coverage >= 0.93), refused)
        table.append([rows, method, *(f"{share:.1%}" for share in shares), f"{width:.2f}"])
    header = ["Validation", "Interval", "Mean", "Worst", "Settings at 93%+", "Refused", "Width"]
    print_table(f"Coverage of 95% intervals in {len(settings)} settings", header, table)
    print()
    for setting in sorted(settings, key=lambda setting: setting.coverage[0])[:5]:
        print(f"- prevops: {setting.coverage[0]:.1%} on {setting.name}")


def main() -> None:
    quick = is_quick(__doc__)
    names, repeats = (list(TASKS)[:2], 50) if quick else (list(TASKS), 200)
    settings = [
        setting
        for name, rows in product(names, VALIDATION_ROWS)
        for setting in settings_of(name, scored(name), rows, repeats)
    ]
    report(settings)


if __name__ == "__main__":
    main()
