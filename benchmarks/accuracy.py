"""The error of prevops's estimates, beside QuaPy's on the same draws."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import prevops
from benchmarks.data import TASKS, scored
from benchmarks.draws import RATES, Draw, draws_from, quapy_estimates
from benchmarks.output import is_quick, print_table, save

VALIDATION_ROWS = (2000, 500)
OURS = ("prevops", "Rogan-Gladen", "raw count")
Errors = dict[str, NDArray[np.float64]]  # for each method, in percentage points


def errors_of(draws: list[Draw]) -> Errors:
    """Each estimate's distance from its batch's true share, by split and rate."""
    ours = np.array([_our_estimates(draw) for draw in draws])
    estimates = dict(zip(OURS, np.moveaxis(ours, 2, 0), strict=True)) | quapy_estimates(draws)
    truth = np.array([[batch.labels.mean() for batch in draw.batches] for draw in draws])
    return {method: 100 * np.abs(rates - truth) for method, rates in estimates.items()}


def _our_estimates(draw: Draw) -> list[tuple[float, float, float]]:
    validation = prevops.Validation.from_scores(draw.validation.labels, draw.validation.scores)
    rows = []
    for batch in draw.batches:
        best = prevops.estimate(batch.scores, validation)
        plain = prevops.estimate(batch.scores, validation, method="rogan-gladen")
        rows.append((best.prevalence, plain.prevalence, best.apparent))
    return rows


def report(rows: int, by_set: dict[str, Errors]) -> Errors:
    """Print one validation size's table, and return its errors by data set, split and rate."""
    methods = list(next(iter(by_set.values())))
    errors = {method: np.array([one[method] for one in by_set.values()]) for method in methods}
    table = [
        [name, *(f"{one[method].mean():.2f}" for method in methods)]
        for name, one in (by_set | {"**mean**": errors}).items()
    ]
    print_table(f"Mean absolute error in points, validation {rows:,}", ["", *methods], table)
    best_peer = min(set(methods) - set(OURS), key=lambda method: errors[method].mean())
    print()
    for other in (best_peer, "Rogan-Gladen"):
        gain = (errors[other] - errors["prevops"]).mean(axis=(0, 2)) / errors[other].mean()
        spread = gain.std(ddof=1) / np.sqrt(len(gain))
        print(f"prevops is {gain.mean():.1%} below {other} (standard error {spread:.1%}).")
    return errors


def plot(by_size: dict[int, Errors]) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(by_size), sharey=True)
    for axes, (rows, errors) in zip(panels, by_size.items(), strict=True):
        for method, error in errors.items():
            if method not in ("raw count", "ACC"):  # far off the scale, and Rogan-Gladen again
                style = {"color": "black", "linewidth": 2.5} if method == "prevops" else {}
                axes.plot(
                    [f"{rate:.0%}" for rate in RATES], error.mean((0, 1)), label=method, **style
                )
        axes.set(title=f"{rows:,} validation rows", xlabel="true prevalence")
    panels[0].set(ylabel="mean absolute error (points)", ylim=(0, None))
    panels[0].legend(frameon=False, ncols=2)
    return figure


def main() -> None:
    quick = is_quick(__doc__)
    names, splits = (list(TASKS)[:2], 3) if quick else (list(TASKS), 25)
    by_size = {
        rows: report(rows, {n: errors_of(draws_from(scored(n), rows, splits)) for n in names})
        for rows in VALIDATION_ROWS
    }
    if not quick:
        save(plot(by_size), "accuracy.png")


if __name__ == "__main__":
    main()
