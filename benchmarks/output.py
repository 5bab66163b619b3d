"""What the benchmarks of estimates have in common: their one option, their tables and pictures."""

import argparse
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure

from benchmarks import RESULTS


def is_quick(description: str | None) -> bool:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a small run that writes no picture")
    return parser.parse_args().quick


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")


def save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(RESULTS / name, dpi=110)
