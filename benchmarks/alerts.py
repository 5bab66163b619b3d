"""False alerts and detection on simulated streams, beside Evidently and NannyML, and on flights."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

import prevops
from benchmarks.alert_plots import plot_flights, plot_peers
from benchmarks.data import scored
from benchmarks.drift_peers import PEERS, peer_alerts
from benchmarks.flights import flights_stream
from benchmarks.output import is_quick, print_table
from benchmarks.streams import (
    BASELINE,
    CHANGE_AT,
    LIVE,
    OTHERS,
    PROTOCOL,
    RATE,
    Population,
    Shape,
    Stream,
)
from prevops._drift import DriftResult

DATA, WITHIN, RISEN = "votes", 14, 0.075
SEED = 3  # of streams that the detector was not tuned on
DRAWS, OTHER_DRAWS, PEER_DRAWS, EARLY_DRAWS = 40, 10, 2, 100
CHANGES: dict[str, Callable[[int], float]] = {
    "step to 7.5%": lambda _: RISEN,
    "step to 10%": lambda _: 0.1,
    "step to 2.5%": lambda _: 0.025,
    "ramp to 7.5% over 60 batches": lambda age: RATE + (RISEN - RATE) * min(age / 60, 1),
}

Table = list[dict[str, object]]


def first_alert(drifted: Iterable[bool]) -> float:
    """How many batches it took, or infinity."""
    return next((count for count, alert in enumerate(drifted, 1) if alert), np.inf)


def delay(stream: Stream, stable: Sequence[DriftResult], change: str, patience: int) -> float:
    judged = stream.judged(lambda batch: CHANGES[change](batch - CHANGE_AT + 1), stable[:CHANGE_AT])
    return first_alert(result.drifted for result in islice(judged, patience))


def one_draw(stream: Stream, changes: Sequence[str]) -> dict[str, float]:
    stable = list(stream.judged(lambda _: RATE))
    drifted = np.array([result.drifted for result in stable])
    learning = [alert for batch, alert in enumerate(drifted[:BASELINE]) if batch != stream.outlier]
    starts = drifted[BASELINE:] & ~drifted[BASELINE - 1 : -1]
    found = {
        "false": 1000 * drifted[BASELINE:].mean(),
        "starts": 1000 * starts.mean(),
        "learning": 1000 * np.mean(learning),
    }
    return found | {c: delay(stream, stable, c, LIVE if "ramp" in c else WITHIN) for c in changes}


def peer_draw(stream: Stream, peer: str) -> dict[str, float]:
    """Peers judge each batch alone, so the changed batches can follow the stable ones."""
    counts = [stream.counts(batch, RATE) for batch in range(BASELINE + LIVE)]
    counts += [stream.counts(batch, RISEN) for batch in range(CHANGE_AT, CHANGE_AT + WITHIN)]
    alerts = peer_alerts(peer, stream.population.distinct, np.array(counts), BASELINE)
    return {"false": 1000 * alerts[:LIVE].mean(), "step to 7.5%": first_alert(alerts[LIVE:])}


def run(population: Population, shapes: Mapping[str, Shape], draws: int, seed: int) -> pd.DataFrame:
    """The other changes are tried on every fifth draw."""
    rows = []
    for number, (name, shape) in enumerate(shapes.items()):
        for draw in range(draws):
            stream = Stream(population, shape, [seed, number, draw])
            every = shapes is PROTOCOL and draw % 5 == 0
            found = one_draw(stream, list(CHANGES)[: None if every else 1])
            rows.append({"stream": name, "draw": draw, **found})
    return pd.DataFrame(rows)


def run_peers(population: Population, own: pd.DataFrame, draws: int) -> pd.DataFrame:
    rows = own[own["draw"] < draws].assign(tool="prevops").to_dict("records")
    for number, (name, shape) in enumerate(PROTOCOL.items()):
        for draw in range(draws):
            stream = Stream(population, shape, [SEED, number, draw])
            rows += [{"stream": name, "tool": p, **peer_draw(stream, p)} for p in PEERS]
    return pd.DataFrame(rows)


def by_stream(draws: pd.DataFrame, *, mean: bool) -> Table:
    groups = [*draws.groupby("stream", sort=False), *([("**mean**", draws)] if mean else [])]
    return [
        {
            "Stream": name,
            "False alerts": f"{own['false'].mean():.1f}",
            "that start an episode": f"{own['starts'].mean():.1f}",
            "While learning": f"{own['learning'].mean():.1f}",
            "7.5% caught": caught(own["step to 7.5%"]),
            "Median batches": median_delay(own["step to 7.5%"]),
        }
        for name, own in groups
    ]


def by_change(draws: pd.DataFrame) -> Table:
    return [
        {"Change": name, "Caught": caught(draws[name]), "Median batches": median_delay(draws[name])}
        for name in list(CHANGES)[1:]
    ]


def by_tool(draws: pd.DataFrame) -> Table:
    rows: dict[str, dict[str, object]] = defaultdict(dict)
    for name, own in [*draws.groupby("stream", sort=False), ("**mean**", draws)]:
        rows[name]["Stream"] = name
        for tool, runs in own.groupby("tool", sort=False):
            delays = runs["step to 7.5%"]
            rows[name][tool] = (
                f"{runs['false'].mean():.1f} / {caught(delays)} / {median_delay(delays)}"
            )
    return list(rows.values())


def early_doubling(population: Population, draws: int) -> Table:
    shapes = {
        "independent": Shape(20_000),
        "independent, counts only": Shape(20_000, counts_only=True),
        "varying": Shape(20_000, between_sd=0.1),
        "varying, with a weekly pattern": Shape(20_000, between_sd=0.1, weekend=0.35),
    }
    rows: Table = []
    for number, (name, shape) in enumerate(shapes.items()):
        streams = (Stream(population, shape, [2, number, draw]) for draw in range(draws))
        judged = (islice(s.judged(lambda batch: RATE * (1 + (batch >= 5))), 5, 8) for s in streams)
        delays = np.array([first_alert(j.drifted for j in after) for after in judged])
        shares = {"On that batch": np.mean(delays == 1), "Within 3": np.mean(delays <= 3)}
        rows.append({"Stream": name, **{key: f"{share:.0%}" for key, share in shares.items()}})
    return rows


def flights() -> tuple[pd.DataFrame, Table]:
    stream = flights_stream()
    held, live = (stream[stream["split"] == split] for split in ("validation", "live"))
    validation = prevops.Validation.from_scores(held["label"], held["score"])
    days = prevops.track(live, validation, batch="date")
    days["true"] = live.groupby("date")["label"].mean().to_numpy()
    drifted = days["status"] == "drifted"
    rows: Table = []
    for _, alert in days[drifted].groupby((~drifted).cumsum()):
        first, last = alert.iloc[0], alert.iloc[-1]
        true = live["label"][live["date"].between(first["since"], last["batch"])].mean()
        cells = {"Drifted from": first["batch"], "To": last["batch"], "Since": first["since"]}
        rates = {"Expected": first["expected"], "True rate since": true}
        rows.append(cells | {key: f"{rate:.0%}" for key, rate in rates.items()})
    return days, rows


def caught(delays: pd.Series) -> str:
    return f"{np.isfinite(delays.dropna()).mean():.1%}".replace(".0%", "%")


def median_delay(delays: pd.Series) -> str:
    middle = np.quantile(delays.dropna(), 0.5, method="lower")
    return f"{middle:.0f}" if np.isfinite(middle) else "never"


def show(title: str, rows: Table) -> None:
    print_table(title, list(rows[0]), ([str(cell) for cell in row.values()] for row in rows))


def main() -> None:
    quick = is_quick(__doc__)
    population = Population(scored(DATA))
    protocol = run(population, PROTOCOL, 1 if quick else DRAWS, seed=SEED)
    show("Seven streams; alerts in 1,000 stable batches", by_stream(protocol, mean=True))
    show("Other changes", by_change(protocol))
    others = run(population, OTHERS, 1 if quick else OTHER_DRAWS, seed=1)
    show("Other noise", by_stream(others, mean=False))
    show("A doubling after 5 batches", early_doubling(population, 5 if quick else EARLY_DRAWS))
    days, alerts = flights()
    show("Flights", alerts)
    if not quick:
        peers = run_peers(population, protocol, PEER_DRAWS)
        show("Peers: false alerts / 7.5% caught / median batches", by_tool(peers))
        plot_flights(days)
        plot_peers(peers)


if __name__ == "__main__":
    main()
