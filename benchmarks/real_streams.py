"""Error, coverage and alerts on real streams, with no labels and with late ones."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import prevops
from benchmarks.data import Scored
from benchmarks.draws import quapy_on
from benchmarks.output import print_table
from benchmarks.real_data import streams_in
from prevops._labels import draw, plan_audit

TRIPLED_FROM, WITHIN = 35, 14
Figures = dict[str, float]


def judged(
    result: pd.DataFrame, live: pd.DataFrame, prefix: str = "", start: int = 0, weight: str = ""
) -> Figures:
    """In points. The interval score is the width, plus 40 times any distance by which it misses."""
    masses = live[weight] if weight else 1 + 0 * live["label"]
    positive, total = (m.groupby(live["batch"]).sum() for m in (masses * live["label"], masses))
    truth = (positive / total).to_numpy()[start:]
    rate, low, high = (
        result[prefix + name].to_numpy()[start:] for name in ("prevalence", "low", "high")
    )
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    figures = {"error": abs(rate - truth), "coverage": miss < 1e-9, "score": high - low + 40 * miss}
    return {name: 100 * float(np.nanmean(values)) for name, values in figures.items()}


def tripled(live: pd.DataFrame, start: int) -> pd.DataFrame:
    """From this batch on, two thirds of the negatives are dropped, so the odds triple."""
    later = live["batch"] >= np.sort(live["batch"].unique())[start]
    dropped = np.random.default_rng(0).random(len(live)) < 2 / 3
    return live[~(later & dropped & (live["label"] == 0))]


def rose(result: pd.DataFrame) -> bool:
    window = result[TRIPLED_FROM : TRIPLED_FROM + WITHIN]
    return bool(
        ((window["status"] == "drifted") & (window["rate_since"] > window["expected"])).any()
    )


def without_labels(held: pd.DataFrame, live: pd.DataFrame) -> Figures:
    validation = prevops.Validation.from_scores(held["label"], held["score"])
    result, middle = prevops.track(live, validation, batch="batch"), live["batch"].nunique() // 2
    halfway, early = tripled(live, middle), tripled(live, TRIPLED_FROM)
    early = early[early["batch"].rank(method="dense") <= TRIPLED_FROM + WITHIN]
    figures = judged(result, live) | {
        "tripled: error": judged(
            prevops.track(halfway, validation, batch="batch"), halfway, start=middle
        )["error"],
        "tripled: alert": rose(prevops.track(early, validation, batch="batch")),
        "alert without it": rose(result),
        "drifted, %": 100 * (result["status"] == "drifted").mean(),
    }
    if "weight" in live:
        by_weight = prevops.Validation.from_scores(
            held["label"], held["score"], weights=held["weight"]
        )
        result = prevops.track(live, by_weight, batch="batch", weight="weight")
        figures |= {f"by weight: {k}": v for k, v in judged(result, live, weight="weight").items()}
    tn, fp, fn, tp = np.bincount(2 * held["label"] + (held["score"] >= 0.5), minlength=4)
    try:
        counts = prevops.Validation.from_counts(tp=tp, fn=fn, tn=tn, fp=fp)
    except prevops.InputError:  # its flags cannot be told from chance
        return figures
    return figures | {
        "counts only": judged(prevops.track(live, counts, batch="batch"), live)["error"]
    }


def peers(held: pd.DataFrame, live: pd.DataFrame) -> Figures:
    def logits(rows: pd.DataFrame) -> np.ndarray:
        scores = rows[["score"]].to_numpy(float).clip(1e-6, 1 - 1e-6)
        return np.log(scores / (1 - scores))

    validation = prevops.Validation.from_scores(held["label"], held["score"])
    platt = LogisticRegression(C=1e6).fit(logits(held), held["label"])
    batches = [rows for _, rows in live.groupby("batch")]
    scores = [rows["score"].to_numpy(float) for rows in batches]
    known = Scored(
        held["score"].to_numpy(float), held["label"].to_numpy(bool), held["label"].mean()
    )
    estimates = {
        "prevops": prevops.track(live, validation, batch="batch")["prevalence"].to_numpy(),
        "flagged share": [(own >= 0.5).mean() for own in scores],
        "mean calibrated score": [
            platt.predict_proba(logits(rows))[:, 1].mean() for rows in batches
        ],
        "label shift alone": [
            prevops.estimate(s, validation, method="efficient").prevalence for s in scores
        ],
    } | quapy_on(known, scores)
    truth = np.array([rows["label"].mean() for rows in batches])
    return {name: 100 * float(np.nanmean(abs(rates - truth))) for name, rates in estimates.items()}


def sheet(scores: np.ndarray, validation: prevops.Validation) -> np.ndarray:
    """Which 100 rows `prevops audit` would draw."""
    lots = np.random.default_rng(len(scores)).permutation(len(scores))
    chosen = draw(plan_audit(scores, scores >= 0.5, validation), 100, lots)
    return np.isin(np.arange(len(scores)), chosen)


def with_labels(held: pd.DataFrame, live: pd.DataFrame) -> Figures:
    validation = prevops.Validation.from_scores(held["label"], held["score"], batches=held["batch"])
    figures = {}
    for delay in (1, 7):
        result = prevops.track(live, validation, batch="batch", label="label", label_delay=delay)
        figures |= {f"{delay} late: {k}": v for k, v in judged(result, live, "first_").items()}
    drawn = live.groupby("batch")["score"].transform(
        lambda scores: sheet(scores.to_numpy(), validation)
    )
    result = prevops.track(
        live.assign(audit=live["label"].where(drawn)), validation, batch="batch", label="audit"
    )
    figures |= {
        f"100 a batch: {k}": v for k, v in judged(result, live, "first_").items() if k != "score"
    }
    alone = judged(prevops.track(live, validation, batch="batch"), live)
    return figures | {"validation's batches: error": alone["error"]}


def main() -> None:
    tables: dict[str, Callable[[pd.DataFrame, pd.DataFrame], Figures]] = {
        "peers": peers,
        "unlabelled": without_labels,
        "labelled": with_labels,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="Parquet files, or folders of them")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    streams = {name: rows for name, rows in streams_in(args.paths).items() if "score" in rows}
    for title in args.tables:
        splits = {
            n: [s[s["split"] == split] for split in ("validation", "live")]
            for n, s in streams.items()
        }
        table = pd.DataFrame(
            {name: tables[title](*pair) for name, pair in splits.items()}, dtype=float
        )
        table["**mean**"] = table.mean(axis=1)
        rows = ([name, *(f"{value:.1f}" for value in row)] for name, row in table.iterrows())
        print_table(title, ["", *table.columns], rows)


if __name__ == "__main__":
    main()
