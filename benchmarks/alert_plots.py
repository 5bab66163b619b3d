"""The pictures of docs/benchmarks.md."""

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.output import save

COLOURS = {"prevops": "#0072b2", "Evidently": "#e69f00", "NannyML": "#999999"}


def plot_flights(days: pd.DataFrame) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes, time, drifted = figure.subplots(), days["time"], days["status"] == "drifted"
    band = days["expected_low"], days["expected_high"]
    axes.fill_between(time, *band, color="#e8e8e8", linewidth=0, label="expected range, one day")
    axes.plot(time, days["prevalence"], color=COLOURS["prevops"], linewidth=0.8, label="estimate")
    weekly = days["true"].rolling(7, center=True).mean()
    axes.plot(time, weekly, color="black", linewidth=1.4, label="true rate, 7-day mean")
    axes.plot(time[drifted], days["prevalence"][drifted], ".", color="#d55e00", label="drifted")
    axes.set(ylim=(0, 1.02), xmargin=0.01, ylabel="flights over 15 minutes late")
    axes.xaxis.set_major_locator(dates.MonthLocator())
    axes.xaxis.set_major_formatter(dates.DateFormatter("%b"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    save(figure, "alerts-flights.png")


def plot_peers(draws: pd.DataFrame) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    measured = draws.assign(caught=100 * np.isfinite(draws["step to 7.5%"]))
    titles = {"false": "false alerts in 1,000 stable batches", "caught": "5% to 7.5% caught, %"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for place, (tool, colour) in enumerate(COLOURS.items()):
            means = measured[measured["tool"] == tool].groupby("stream", sort=False)[column].mean()
            heights = np.arange(len(means)) + 0.28 * (place - 1)
            bars = axes.barh(heights, means, 0.26, color=colour, label=tool)
            axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
            axes.set_yticks(range(len(means)), means.index)
        axes.set(xlabel=title, xmargin=0.08)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    save(figure, "alerts-peers.png")
