import io
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from PIL import Image

from prevops._base import Histogram
from prevops._estimation import rescaler
from prevops._reports import canvas, chart, score_chart
from prevops._reports import scores as scores_module
from tests.reports.pictured import VALIDATION, record

AWKWARD = "$\\frac{$ 5_^ <b> 東京 \x00 🙂"


@pytest.fixture
def drawn(monkeypatch):
    """The axes of the last chart, which is still really drawn."""
    seen = []

    def keep(axes):
        seen.append(axes)
        return canvas.png(axes)

    monkeypatch.setattr(chart, "png", keep)
    monkeypatch.setattr(scores_module, "png", keep)
    return lambda: seen[-1]


def labelled(axes):
    handles, labels = axes.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def days(line):
    """The days of March 2026 on which a line has a point."""
    x, y = line.get_data()
    return [matplotlib.dates.num2date(place).day for place in np.array(x)[~np.isnan(y)]]


def test_every_event_is_drawn_on_its_day(drawn):
    records = [
        record(0, status="learning"),
        record(1, audit=True),
        record(2, version=2),
        record(3, 0.12, status="drifted", version=2),
        record(4, status="invalid"),
        record(5, 0.12, status="drifted", version=2),
        record(6, version=2),
        replace(record(7, shift=1, version=2), accepted=True),
    ]
    picture = chart.prevalence_chart("card-fraud", records, limits=(0.01, 0.1))

    assert Image.open(io.BytesIO(picture)).size == (1216, 832)
    assert len(picture) < 150_000
    parts = labelled(drawn())
    assert {"95% interval", "Expected range", "Drifted", "Limit"} < set(parts)
    assert days(parts["Adjusted prevalence"]) == [1, 2, 3, 4, 6, 7, 8]
    assert days(parts["From labels alone"]) == [2]
    assert days(parts["Alert"]) == [4]  # the invalid batch did not end the drift
    assert days(parts["Invalid batch"]) == [5]
    assert days(parts["Fit is worse"]) == [8]
    assert {text.get_text() for text in drawn().texts} == {"card-fraud v2", "new normal accepted"}
    first = records[0].result.whole.estimate
    assert parts["Adjusted prevalence"].get_ydata()[0] == first.prevalence
    assert parts["Flagged share"].get_ydata()[0] == first.apparent


def test_no_line_crosses_a_gap(drawn):
    chart.prevalence_chart("m", [record(day) for day in (0, 1, 2, 3, 20, 21, 22)])
    assert np.isnan(labelled(drawn())["Adjusted prevalence"].get_ydata()).sum() == 1


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_stand_in_for_times(drawn):
    records = [record(day, name=f"$x_{day}^$") for day in range(8)]
    with matplotlib.rc_context({"text.parse_math": True}):
        chart.prevalence_chart(AWKWARD * 20, records)
    assert drawn().get_xticklabels()[0].get_text() == "$x_7^$"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("statuses", "said"),
    [
        ([], "No batch"),
        (["invalid"], "could not be read"),
        (["learning"], "adjusted prevalence"),
    ],
)
def test_a_new_monitor_has_a_chart(drawn, statuses, said):
    chart.prevalence_chart("m", [record(0, status=status) for status in statuses])
    assert said in drawn().figure.texts[1].get_text()


@pytest.mark.filterwarnings("error")
def test_scores_before_and_after(drawn):
    scores = np.repeat([0, 0.5, 0.9, 1], [60, 20, 15, 5])
    rescale = rescaler(replace(VALIDATION, base_rate=0.5), 0.05)
    score_chart(AWKWARD, Histogram.of(scores, scores >= 0.5), rescale)

    bars = {name: part.get_data().values for name, part in labelled(drawn()).items()}
    assert bars["As scored"][[0, 20, 36, 39]] == pytest.approx([0.6, 0.2, 0.15, 0.05])
    # Elkan's formula takes them to 0, 0.05, 0.32 and 1.
    assert bars["Rescaled"][[0, 2, 12, 39]] == pytest.approx([0.6, 0.2, 0.15, 0.05])
