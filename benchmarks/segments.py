"""False alerts with many segments, naming the one that changed, and the time that judging takes."""

import time
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from benchmarks.alerts import DATA, Table, show
from benchmarks.data import scored
from benchmarks.output import is_quick
from benchmarks.streams import BASELINE, RATE, START, Population, Shape, noise, shifted
from prevops._base import BatchSummary, Segment
from prevops._drift import DriftResult, DriftSettings, ModelSlice, detect, estimate_rows
from prevops._estimation import Validation

SHAPES = {"independent": Shape(2_000), "each varying": Shape(2_000, between_sd=0.1)}
MONITORS, LIVE = 3, 100  # with 50 segments
BASELINES, PATIENCE = 3, 3  # with 20, each of which takes its turn to change


class Segmented:
    """A monitor's equal segments, each with noise of its own."""

    def __init__(self, population: Population, shape: Shape, count: int, seed: int) -> None:
        self.population, self.rows = population, shape.rows
        self.rng = np.random.default_rng([count, seed, int(100 * shape.between_sd)])
        self.validation: Validation = population.validation(self.rng)
        self.segments = [Segment("shop", str(number)) for number in range(count)]
        self.logits = [
            shape.between_sd * noise(self.rng, BASELINE + LIVE, shape) for _ in range(count)
        ]
        self.seconds: list[float] = []

    def judge(self, earlier: Sequence[DriftResult], doubled: Segment | None = None) -> DriftResult:
        batch, parts = len(earlier), {}
        for segment, logits in zip(self.segments, self.logits, strict=True):
            rate = shifted(2 * RATE if segment == doubled else RATE, logits[batch])
            parts[segment] = self.population.counts(self.rng, self.rows, rate)
        histograms = {segment: self.population.histogram(c) for segment, c in parts.items()}
        scan = BatchSummary(
            self.population.histogram(np.sum(list(parts.values()), axis=0)), histograms
        )
        day, start = START + timedelta(batch), time.process_time()
        rows = estimate_rows([ModelSlice(self.validation, scan)], earlier)
        judged = detect(str(batch), day, rows, earlier, DriftSettings())
        self.seconds.append(time.process_time() - start)
        return judged

    def stable(self, batches: int) -> list[DriftResult]:
        results: list[DriftResult] = []
        for _ in range(batches):
            results.append(self.judge(results))
        return results

    def batches_to_name(self, baseline: Sequence[DriftResult], doubled: Segment) -> float:
        results = list(baseline)
        for batch in range(1, PATIENCE + 1):
            results.append(last := self.judge(results, doubled))
            if last.drifted and last.causes[0].segment == doubled:
                return batch
        return np.inf


def false_alerts(population: Population, monitors: int, live: int) -> Table:
    rows: Table = []
    for name, shape in SHAPES.items():
        runs = [Segmented(population, shape, 50, seed) for seed in range(monitors)]
        drifted = np.array([[j.drifted for j in run.stable(BASELINE + live)] for run in runs])
        cells = {"Stable": drifted[:, BASELINE:], "Learning": drifted[:, :BASELINE]}
        seconds = np.median([run.seconds[BASELINE:] for run in runs])
        counts = {key: f"{alerts.sum()} of {alerts.size}" for key, alerts in cells.items()}
        rows.append({"Segments": name, **counts, "CPU seconds a batch": f"{seconds:.2f}"})
    return rows


def naming(population: Population, baselines: int, turns: int) -> Table:
    rows: Table = []
    for name, shape in SHAPES.items():
        delays = []
        for seed in range(baselines):
            run = Segmented(population, shape, 20, seed)
            baseline = run.stable(BASELINE)
            delays += [run.batches_to_name(baseline, each) for each in run.segments[:turns]]
        named = {"At once": np.equal(delays, 1), f"Within {PATIENCE}": np.isfinite(delays)}
        rows.append({"Segments": name, **{k: f"{n.sum()} of {n.size}" for k, n in named.items()}})
    return rows


def main() -> None:
    quick = is_quick(__doc__)
    population = Population(scored(DATA))
    named = naming(population, *((1, 10) if quick else (BASELINES, 20)))
    show("One of 20 segments goes from 5% to 10%, and is named first", named)
    alerts = false_alerts(population, *((1, 5) if quick else (MONITORS, LIVE)))
    show("Batches on which any of 50 stable segments, or the whole, alerts", alerts)


if __name__ == "__main__":
    main()
