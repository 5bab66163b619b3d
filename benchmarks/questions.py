"""Under label shift: precision, thresholds, differences, weights and late labels."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.isotonic import IsotonicRegression

import prevops
from benchmarks.data import TASKS, Scored, scored
from benchmarks.output import print_table

RATES = (0.02, 0.1, 0.3)
COSTS = ((1, 1), (1, 10), (1, 50))
VALIDATION_ROWS, ROWS, SPLITS = 2000, 10_000, 20
Figures = Iterator[dict[str, float]]


def validated(held: Scored, **options: object) -> prevops.Validation:
    return prevops.Validation.from_scores(held.labels, held.scores, **options)


def decisions(rng: Generator, held: Scored, rest: Scored) -> Figures:
    """CBPE's precision is the mean, among flagged rows, of scores calibrated on validation."""
    validation = validated(held)
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(held.scores, held.labels)
    for rate in RATES:
        batch = rest.draw(rng, ROWS, rate)
        flagged = batch.scores >= 0.5
        true = batch.labels[flagged].mean()
        yield {
            "precision: error": abs(prevops.estimate(batch.scores, validation).precision - true),
            "precision: CBPE's error": abs(isotonic.predict(batch.scores[flagged]).mean() - true),
        }
        values, places = np.unique(batch.scores, return_inverse=True)
        missed = np.append(0, np.bincount(places, batch.labels).cumsum())
        false = (~batch.labels).sum() - np.append(0, np.bincount(places, ~batch.labels).cumsum())
        for costs in COSTS:
            threshold = prevops.choose_threshold(batch.scores, validation, costs=costs).threshold
            cost = costs[0] * false + costs[1] * missed
            excess = cost[np.searchsorted(values, threshold)] / cost.min() - 1
            yield {"cost above the best in hindsight": excess}


def differences(rng: Generator, held: Scored, rest: Scored) -> Figures:
    validation = validated(held)
    for rate in RATES:
        for rows in (1000, 100_000):
            before, after = (rest.draw(rng, rows, r).scores for r in (rate, 1.2 * rate))
            found = prevops.compare(before, after, validation)
            yield {"difference: coverage": found.low <= 0.2 * rate <= found.high}


def weights(rng: Generator, held: Scored, rest: Scored) -> Figures:
    """Lognormal with a standard deviation of 1.5, and larger for positives and for high scores."""

    def amounts(rows: Scored) -> np.ndarray:
        return rng.lognormal(0.7 * rows.labels + rows.scores, 1.5)

    try:
        validation = validated(held, weights=amounts(held))
    except prevops.InputError:  # so few effective rows that the model cannot be told from chance
        return
    for rate in RATES:
        batch = rest.draw(rng, ROWS, rate)
        found = prevops.estimate(batch.scores, validation, weights=(own := amounts(batch)))
        true = np.average(batch.labels, weights=own)
        yield {"rate by weight: coverage": found.low <= true <= found.high}


def late_labels(rng: Generator, held: Scored, rest: Scored) -> Figures:
    """On 30 batches whose rates wander, with every label one batch late."""
    rates = 1 / (1 + np.exp(2 - rng.normal(0, 0.3, 30).cumsum()))
    days = [rest.draw(rng, 1000, rate) for rate in rates]
    frame = pd.concat(
        pd.DataFrame({"day": n, "score": day.scores, "label": day.labels})
        for n, day in enumerate(days)
    )
    for name, options in (("no labels", {}), ("late labels", {"label": "label", "label_delay": 1})):
        found = prevops.track(frame, validated(held), **options)["first_prevalence"]
        yield {f"stream, {name}: error": abs(found - [day.labels.mean() for day in days]).mean()}


def measured(data: Scored) -> pd.Series:
    rng, figures = np.random.default_rng(0), []
    for split in range(SPLITS):
        held, rest = data.split(rng, VALIDATION_ROWS)
        for measure in (decisions, differences, weights, *([late_labels] if split < 4 else [])):
            figures += measure(rng, held, rest)
    return 100 * pd.DataFrame(figures, dtype=float).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="Parquet, with score and label")
    frames = {file.stem: pd.read_parquet(file) for file in parser.parse_args().files}
    sets = {
        name: Scored(rows["score"].to_numpy(float), rows["label"].to_numpy(bool), np.nan)
        for name, rows in frames.items()
    } or {name: scored(name) for name in TASKS}
    table = pd.DataFrame({name: measured(data) for name, data in sets.items()})
    table["**mean**"] = table.mean(axis=1)
    rows = ([name, *(f"{value:.1f}" for value in row)] for name, row in table.iterrows())
    print_table("In points, or per cent", ["", *table.columns], rows)


if __name__ == "__main__":
    main()
