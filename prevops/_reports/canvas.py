"""The look that the charts share. Nothing here touches pyplot or global settings."""

import io
import textwrap
import warnings
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter

INK, MUTED, FAINT = "#1c2430", "#667085", "#e7eaef"
BLUE, GREEN, RED, AMBER, VIOLET = "#1f62d0", "#2e9e6b", "#d6333f", "#d98200", "#7a3fc4"
PERCENT = FuncFormatter(lambda share, _: f"{100 * share:.6g}%")

_WIDER_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "WenQuanYi Zen Hei")


def as_text() -> dict[str, Any]:
    """Properties that draw users' text as it is: `$5 or $6` is no formula."""
    installed = {font.name for font in fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "family": families}


def one_line(text: str, width: int) -> str:
    """Cut in the middle, since names differ most at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def canvas(title: str, subtitle: str) -> Axes:
    """Its text is large, since MLflow may show the picture only 500 pixels wide."""
    figure = Figure(figsize=(7.6, 5.2), dpi=160, facecolor="white")
    heading = textwrap.fill(one_line(title, 120), 64, break_on_hyphens=False)
    figure.text(0.02, 0.975, heading, size=12.5, weight="bold", color=INK, va="top", **as_text())
    below = 0.965 - 0.045 * (1 + heading.count("\n"))
    subtitle = textwrap.fill(one_line(subtitle, 170), 92, break_on_hyphens=False)
    figure.text(0.02, below, subtitle, size=10, color=MUTED, va="top", **as_text())
    top = below - 0.055 - 0.035 * (1 + subtitle.count("\n"))
    axes = figure.add_axes((0.085, 0.22, 0.875, top - 0.22), facecolor="white")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED)
    axes.tick_params(colors=MUTED, labelsize=9)
    axes.xaxis.get_offset_text().set_fontsize(9)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color=FAINT, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.yaxis.set_major_formatter(PERCENT)
    return axes


def png(axes: Axes) -> bytes:
    """Add the legend and draw."""
    figure = axes.get_figure()
    assert isinstance(figure, Figure)
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    if entries:
        figure.legend(
            entries.values(),
            entries,
            loc="lower left",
            bbox_to_anchor=(0.02, 0.0),
            ncols=4,
            frameon=False,
            fontsize=9,
            labelcolor=INK,
            columnspacing=1.5,
        )
    picture = io.BytesIO()
    with warnings.catch_warnings():
        # A letter that no installed font has is drawn as a box, which says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="png", dpi=figure.dpi, metadata={"Software": None})
    return picture.getvalue()
