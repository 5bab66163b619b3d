"""Run the demo's flow, and show what came of it."""

import re
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from rich.panel import Panel
from rich.progress import Progress, TaskID
from rich.text import Text

from prevops._cli.demo.world import ATTACKED, CHANGE_DAY
from prevops._cli.output import STYLES, console, new_table, say
from prevops._reports import percent


def run_flow(config: Path, progress: Progress, bar: TaskID, batches: int) -> pd.DataFrame:
    from prevops.flows import monitor

    finished = threading.Event()

    def follow() -> None:
        while batches and not finished.wait(0.2):
            done = len(list(config.parent.glob("rescaled/*.parquet")))
            doing = "Running the Prefect flow" if done < batches else "Alerting and drawing reports"
            progress.update(bar, completed=done, total=batches * 1.2, description=doing)

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        return monitor(str(config))
    finally:
        finished.set()
        follower.join()
        progress.update(bar, completed=1, total=1, description="Done")


def tell(found: pd.DataFrame, truth: Mapping[str, float], sent: Sequence[dict[str, Any]]) -> None:
    whole = found[found["segment"].isna()]
    table = new_table(
        "batch", "true", "flagged share", "adjusted prevalence (95% interval)", "status", ""
    )
    for row in whole.itertuples():
        adjusted = f"{row.prevalence:.1%} ({row.low:.1%} to {row.high:.1%})"
        notes = ["ALERT"] if row.alerted else []
        status = Text(row.status, STYLES.get(row.status, "dim"))
        shares = percent(truth[row.batch]), percent(row.apparent)
        table.add_row(row.batch, *shares, adjusted, status, ", ".join(notes))
    screen = console()
    screen.print(table)
    true = whole["batch"].map(truth)
    raw, adjusted = ((whole[name] - true).abs().mean() * 100 for name in ("apparent", "prevalence"))
    say(
        [
            "",
            f"Fraud in {ATTACKED} rose on {list(truth)[CHANGE_DAY]}. On average the flagged "
            f"share is off by {raw:.1f} points, and the adjusted prevalence by {adjusted:.2f}.",
            "",
        ]
    )
    links = []
    for message in sent:
        title, *lines = _lines(message["blocks"])
        body = Text.assemble((title, "bold"), "\n\n", "\n".join(lines))
        screen.print(Panel(body, title="Slack", width=min(screen.width, 100)))
        links += re.findall(r"<(\S+)\|", str(message["blocks"][-1]))[:1]
    say(["", "The alert links to this chart in MLflow:", *links])


def tell_of_labels(found: pd.DataFrame) -> None:
    whole = found[found["segment"].isna()]
    error = (whole["first_prevalence"] - whole["prevalence"]).abs().mean() * 100
    held = whole["prevalence"].between(whole["first_low"], whole["first_high"]).sum()
    say(
        [
            "",
            f"Later, the labels of the first {len(whole)} days arrived in one file. The first "
            f"estimates had been off by {error:.2f} points on average, and {held} of their "
            "intervals held the truth. The overview's chart shows both, and later batches "
            "learn from them.",
        ]
    )


def _lines(blocks: Sequence[dict[str, Any]]) -> Iterator[str]:
    for block in blocks:
        for part in block.get("fields") or block.get("elements") or [block["text"]]:
            if part["type"] == "plain_text":
                yield part["text"].replace("\n", ": ") if "fields" in block else part["text"]


def say_next(store: str, config: str) -> None:
    say(
        [
            "",
            "To open the MLflow UI at that address:",
            f"  {_program('mlflow')} ui --backend-store-uri {store}",
            "To see the same story in the terminal:",
            f"  {_program('prevops')} history {config}",
        ]
    )


def _program(name: str) -> str:
    """`make demo` runs in an environment that is not on the user's PATH."""
    beside = Path(sys.executable).with_name(name)
    return name if shutil.which(name) == str(beside) else shlex.quote(str(beside))
