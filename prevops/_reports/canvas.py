"""The look that the charts share. Nothing here touches pyplot or global settings."""

import io
import math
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
    figure = Figure(figsize=(10, 5.2), dpi=130, facecolor="white")
    figure.text(
        0.02,
        0.935,
        one_line(title, 105),
        size=15 if len(title) < 68 else 10.5,
        weight="bold",
        color=INK,
        **as_text(),
    )
    figure.text(0.02, 0.88, one_line(subtitle, 125), size=10, color=MUTED, **as_text())
    axes = figure.add_axes((0.07, 0.19, 0.9, 0.61), facecolor="white")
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
            bbox_to_anchor=(0.06, 0.005),
            ncols=len(entries) if len(entries) <= 6 else math.ceil(len(entries) / 2),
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
