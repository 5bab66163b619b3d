"""`prevops status`, `compare` and `threshold`, which write nothing to a monitor."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from prevops._base import ConfigError, InputError, PrevopsError
from prevops._cli.audit import chosen_batch, validation_of
from prevops._cli.output import console, new_table, print_json, say, shown
from prevops._config import Config, load_config, load_configs
from prevops._drift import choose_threshold
from prevops._estimation import posterior_mean
from prevops._models import answering
from prevops._monitor import (
    batch_range,
    compare_periods,
    current_status,
    now,
    started,
    with_classes,
)
from prevops._reports import HEADERS, MonitorStatus, percent, status_page, worst_first
from prevops._scan import read_rows


def status_command(args: Namespace) -> int:
    statuses = worst_first(
        _status(file, config) for file, config in load_configs(args.config).items()
    )
    if args.html:
        try:
            Path(args.html).write_text(status_page(statuses, now()), encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"--html: {args.html}: {error.strerror}.") from None
    if args.json:
        print_json([{k: v for k, v in asdict(one).items() if k != "series"} for one in statuses])
        return 0
    table = new_table(*(header.lower() for header in HEADERS))
    for one in statuses:
        table.add_row(
            *(
                shown(cell, "bold red" if one.is_bad and cell == one.status else "")
                for cell in one.cells
            )
        )
    console().print(table)
    return 0


def _status(file: str, config: Config | ConfigError) -> MonitorStatus:
    try:
        if isinstance(config, ConfigError):
            raise config
        return current_status(config)
    except PrevopsError as error:
        name = config.name if isinstance(config, Config) else Path(file).name
        return MonitorStatus(name=name, config=file, status="failing", last_failure=str(error))


def compare_command(args: Namespace) -> int:
    config = load_config(args.config)
    periods = [
        (start, end if dots else start)
        for start, dots, end in (p.partition("..") for p in (args.before, args.after))
    ]
    before, after = (
        batch_range(config.source, start or None, end or None) for start, end in periods
    )
    found = compare_periods(config, before, after)
    if args.json:
        print_json(
            [
                {"segment": s and str(s), "class_name": name} | asdict(one)
                for (s, name), one in found.items()
            ]
        )
        return 0
    table = new_table("", "before", "after", "difference in points (95% interval)", "")
    for key, one in found.items():
        points = f"{100 * one.difference:+.2f} ({100 * one.low:+.2f} to {100 * one.high:+.2f})"
        verdict = "higher" if one.low > 0 else "lower" if one.high < 0 else "no clear difference"
        name = " in ".join(str(part) for part in reversed(key) if part) or "all rows"
        table.add_row(shown(name), percent(one.before), percent(one.after), points, verdict)
    console().print(table)
    return 0


def threshold_command(args: Namespace) -> int:
    config = load_config(args.config)
    batch = chosen_batch(config, args.batch)
    validation, ledger = validation_of(config, batch), started(config)
    rows = read_rows(with_classes(config.source, validation), batch, [])
    with answering():
        record = ledger.record_of(batch.name) if ledger else None
    wholes = record.result.wholes if record and record.result else []
    rate = next(
        (posterior_mean(row.best) for row in wholes if row.class_name == args.class_name), None
    )
    if not config.source.score and not config.source.class_scores:
        raise ConfigError("A threshold needs scores. Set source.score.")
    try:
        found = choose_threshold(
            pd.DataFrame(rows.scores, columns=validation.class_names)
            if validation.multiclass
            else rows.scores,
            validation,
            flagged=args.flagged,
            precision=args.precision,
            recall=args.recall,
            costs=args.costs and args.costs.split(","),
            weights=rows.weights,
            class_name=args.class_name,
            prevalence=rate,
        )
    except InputError as error:
        raise ConfigError(str(error).replace("class_name", "--class")) from None
    if args.json:
        print_json(
            {"batch": batch.name} | asdict(found) | ({} if found.flagged else {"threshold": None})
        )
    elif found.precision is None:
        say([f"In batch {batch.name}, flag nothing."])
    else:
        say(
            [
                "Flag scores of "
                f"{np.format_float_positional(rows.scores.dtype.type(found.threshold))} and more.",
                f"In batch {batch.name} that flags {found.flagged:,} of "
                f"{len(rows.scores):,} rows. Expect a "
                f"precision of {percent(found.precision)} and a recall of {percent(found.recall)}.",
            ]
        )
    return 0
