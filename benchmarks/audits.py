"""Audit labels: error, coverage, the check for chosen labels, and the test of the error rates."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.random import Generator
from scipy.special import expit, logit
from scipy.stats import binomtest

import prevops
from benchmarks import RESULTS
from benchmarks.data import TASKS, Scored, scored
from benchmarks.flights import flights_stream
from prevops._base import Floats, Integers
from prevops._estimation import Validation, validation_from_scores
from prevops._labels import Audit, Plan, draw, plan_audit, rates_moved
from prevops._labels.prediction_powered import audit_labels, per_cell
from prevops._labels.selection import selection_problem
from prevops._monitor.labels import POOLED_AUDITS

LABELS = 100
ROWS = 10_000
SCORES_ALONE, SHEET = "Scores alone, no labels", "prevops, its own sheet"

Outcome = tuple[float, float, float, float]  # the estimate, its limits, and the true rate


@dataclass(frozen=True)
class Known:
    """A batch whose every label is known."""

    scores: Floats
    truth: Floats
    plan: Plan

    @classmethod
    def of(cls, scores: Floats, truth: Floats, validation: Validation) -> "Known":
        plan = plan_audit(scores, validation.cutoff.flags(scores), validation)
        return cls(scores, truth.astype(float), plan)

    def simple(self, rng: Generator, size: int = LABELS) -> Integers:
        return rng.choice(len(self.truth), size, replace=False)

    def sheet(self, rng: Generator, size: int = LABELS) -> Integers:
        return rng.permutation(draw(self.plan, size, rng.permutation(len(self.truth))))

    def audit(self, chosen: Integers) -> Audit:
        labels = np.full(len(self.truth), np.nan)
        labels[chosen] = self.truth[chosen]
        return replace(
            audit_labels(self.plan, *per_cell(self.plan, labels)),
            labelled=int((~np.isnan(labels)).sum()),
        )

    def outcomes(self, chosen: Integers) -> list[Outcome]:
        """Empty where the sample is refused, which `selection` counts."""
        found = self.audit(chosen).estimate
        return [(found.prevalence, found.low, found.high, self.truth.mean())] if found else []

    def labels_alone(self, chosen: Integers) -> Outcome:
        test = binomtest(int(self.truth[chosen].sum()), len(chosen))
        return (test.statistic, *test.proportion_ci(method="wilson"), self.truth.mean())


def summary(outcomes: Sequence[Outcome]) -> tuple[float, float, float]:
    """Mean absolute error, coverage and mean width, all in percent."""
    estimate, low, high, truth = 100 * np.array(outcomes).T
    covered = (low <= truth + 1e-9) & (truth - 1e-9 <= high)
    return abs(estimate - truth).mean(), 100 * covered.mean(), (high - low).mean()


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def validated(rng: Generator, task: str, rows: int = 2000) -> tuple[Validation, Scored]:
    validation, rest = scored(task).split(rng, rows)
    return validation_from_scores(validation.labels, validation.scores, threshold=0.5), rest


def batch_of(
    rng: Generator, pool: Scored, validation: Validation, rate: float, shift: float
) -> Known:
    batch = pool.draw(rng, ROWS, rate)
    return Known.of(expit(logit(batch.scores) + shift), batch.labels.astype(float), validation)


def flights(rng: Generator, repeats: int, *, plotted: bool) -> None:
    stream = flights_stream()
    validation, live = (stream[stream["split"] == split] for split in ("validation", "live"))
    validation = validation_from_scores(validation["label"], validation["score"], threshold=0.5)
    found: dict[str, list[Outcome]] = defaultdict(list)
    dates, audits = [], []
    for date, rows in live.groupby("date"):
        scores, truth = rows["score"].to_numpy(), rows["label"].to_numpy()
        day, hard = Known.of(scores, truth, validation), Known.of(scores.round(), truth, validation)
        plain = prevops.estimate(scores, validation)
        found[SCORES_ALONE].append((plain.prevalence, plain.low, plain.high, truth.mean()))
        for _ in range(repeats):
            chosen, sheet = day.simple(rng), day.sheet(rng)
            found["Labels alone (Wilson interval)"].append(day.labels_alone(chosen))
            found["prevops, simple random sample"] += day.outcomes(chosen)
            found[SHEET] += day.outcomes(sheet)
            found[f"{SHEET}, hard predictions"] += hard.outcomes(hard.sheet(rng))
            found[f"{SHEET}, half filled in"] += day.outcomes(sheet[: LABELS // 2])
            found[f"{SHEET}, 125 labels"] += day.outcomes(day.sheet(rng, 125))
        dates.append(date)
        audits.append(day.audit(sheet))
    figures = {name: summary(outcomes) for name, outcomes in found.items()}
    show(
        f"Flights, {LABELS} labels a day",
        ["Method", "Error", "Coverage", "Width"],
        [[name, f"{e:.2f}", f"{c:.1f}%", f"{w:.1f}"] for name, (e, c, w) in figures.items()],
    )
    moved = [date for date, yes in zip(dates, decisions(audits, validation), strict=True) if yes]
    print(
        f"\nError rates are found moved on {len(moved)} days, first on {min(moved, default='-')}."
    )
    if plotted:
        plot(dates, found[SCORES_ALONE], found[SHEET][::repeats])


def plot(dates: Sequence[object], unaudited: Sequence[Outcome], audited: Sequence[Outcome]) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    titles = ("Scores alone", f"With {LABELS} audit labels a day")
    panels = figure.subplots(2, sharex=True, sharey=True)
    for axes, title, outcomes in zip(panels, titles, (unaudited, audited), strict=True):
        estimate, low, high, truth = np.array(outcomes).T
        missed = (truth < low) | (high < truth)
        axes.fill_between(dates, low - truth, high - truth, color="#c5d8f5", label="95% interval")
        axes.plot(dates, estimate - truth, color="#1f62d0", linewidth=0.9, label="estimate")
        misses = np.array(dates)[missed], (estimate - truth)[missed]
        axes.plot(*misses, ".", color="#d6333f", markersize=4, label="interval misses the truth")
        axes.axhline(0, color="#1c2430", linewidth=0.8)
        axes.set_title(title, loc="left", fontsize=11)
        axes.set_ylabel("estimate minus true rate")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
    panels[1].legend(ncols=3, frameon=False, loc="lower center")
    figure.savefig(RESULTS / "audits.png", dpi=85)


def rare(rng: Generator, batches: int) -> None:
    rows = []
    for rate, shift in ((0.001, 0), (0.01, 0), (0.01, -2), (0.05, 0)):
        found: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        for task in TASKS:
            validation, pool = validated(rng, task)
            for batch in (batch_of(rng, pool, validation, rate, shift) for _ in range(batches)):
                for _ in range(10):
                    chosen = batch.simple(rng)
                    found["labels alone"][task].append(batch.labels_alone(chosen))
                    found["simple"][task] += batch.outcomes(chosen)
                    found["sheet"][task] += batch.outcomes(batch.sheet(rng))
        for name, by_task in found.items():
            error, coverage, width = np.array([summary(one) for one in by_task.values()]).T
            setting = f"{rate:.1%}" + (f", logits moved by {shift}" if shift else "")
            coverages = f"{coverage.mean():.1f}%", f"{coverage.min():.1f}%"
            rows.append([setting, name, f"{error.mean():.2f}", *coverages, f"{width.mean():.1f}"])
    header = ["Prevalence", "Sample", "Error", "Coverage", "Worst data set", "Width"]
    show(f"Rare positives, {LABELS} labels", header, rows)


def part_flagged(rng: Generator, batch: Known, flagged: int, unflagged: int) -> Integers:
    sides = (np.flatnonzero(batch.scores >= 0.5), np.flatnonzero(batch.scores < 0.5))
    return np.r_[rng.permutation(sides[0])[:flagged], rng.permutation(sides[1])[:unflagged]]


SAMPLES: dict[str, Callable[[Generator, Known], Integers]] = {
    "Random: simple, 20": lambda rng, batch: batch.simple(rng, 20),
    "Random: simple, 100": lambda rng, batch: batch.simple(rng),
    "Random: simple, 2,000": lambda rng, batch: batch.simple(rng, 2000),
    "Random: sheet of 100": lambda rng, batch: batch.sheet(rng),
    "Random: first 30 of a sheet of 100": lambda rng, batch: batch.sheet(rng)[:30],
    "Random: first 500 of a sheet of 5,000": lambda rng, batch: batch.sheet(rng, 5000)[:500],
    "100 flagged rows": lambda rng, batch: part_flagged(rng, batch, 100, 0),
    "20 flagged rows": lambda rng, batch: part_flagged(rng, batch, 20, 0),
    "The 100 highest scores": lambda rng, batch: np.argsort(-batch.scores)[:100],
    "80 flagged rows and 20 others": lambda rng, batch: part_flagged(rng, batch, 80, 20),
    "50 flagged rows and 50 others": lambda rng, batch: part_flagged(rng, batch, 50, 50),
    "A sheet with only its positives filled in": (
        lambda rng, batch: (sheet := batch.sheet(rng))[batch.truth[sheet] == 1]
    ),
}


def selection(rng: Generator, repeats: int) -> None:
    refused = defaultdict(list)
    for task in TASKS:
        validation, pool = validated(rng, task)
        for batch in (batch_of(rng, pool, validation, rate, 0) for rate in (0.01, 0.05, 0.2)):
            cells, size = batch.plan.cell_of_row, len(batch.plan.rows)
            for name, choose in SAMPLES.items():
                for _ in range(repeats * (10 if name.startswith("Random") else 1)):
                    chosen = choose(rng, batch)
                    labelled = np.bincount(cells[chosen], minlength=size).astype(float)
                    positives = np.bincount(cells[chosen], batch.truth[chosen], size).astype(float)
                    refused[name].append(bool(selection_problem(batch.plan, labelled, positives)))
    rows = [[name, f"{sum(found):,} of {len(found):,}"] for name, found in refused.items()]
    show("Samples that are refused", ["Labelled rows", "Refused"], rows)


def decisions(audits: Sequence[Audit], validation: Validation) -> list[bool]:
    """What the monitor concludes after each audit."""
    pools = (audits[max(0, end - POOLED_AUDITS) : end] for end in range(1, len(audits) + 1))
    return [bool(rates_moved(pool, validation).moved) for pool in pools]


def error_rates(rng: Generator, streams: int) -> None:
    def stream(task: str, validation: int, shifts: Sequence[float]) -> list[bool]:
        validation, pool = validated(rng, task, validation)
        batches = (batch_of(rng, pool, validation, 0.1, shift) for shift in shifts)
        return decisions([batch.audit(batch.sheet(rng)) for batch in batches], validation)

    tasks = [*TASKS] * streams
    rows = []
    for validation in (500, 2000):
        moved = np.array([stream(task, validation, [0] * 100) for task in tasks])
        alerts = np.count_nonzero(np.diff(moved, prepend=False) & moved)
        rows.append([f"None, validation of {validation:,}", f"{alerts} in {moved.size:,} audits"])
    for shift in (-1, -0.5, 0.5, 1):
        shifts = [0] * POOLED_AUDITS + [shift] * POOLED_AUDITS
        moved = np.array([stream(task, 2000, shifts)[POOLED_AUDITS:] for task in tasks])
        caught = f"{moved.any(axis=1).sum()} of {len(tasks)} streams within {POOLED_AUDITS} audits"
        rows.append([f"Logits moved by {shift:+}", caught])
    show("Alerts on recall and specificity", ["Change", "Alerts"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer draws, and no plot")
    quick = parser.parse_args().quick
    flights(np.random.default_rng(0), 1 if quick else 16, plotted=not quick)
    rare(np.random.default_rng(1), 2 if quick else 25)
    selection(np.random.default_rng(2), 1 if quick else 15)
    error_rates(np.random.default_rng(3), 1 if quick else 4)


if __name__ == "__main__":
    main()
