"""Draw a sample of a batch to be labelled."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from prevops._base import ConfigError, Integers, InvalidBatch
from prevops._config import Config, LabelSettings
from prevops._estimation import Estimate, Validation
from prevops._export import check_destination, write_sheet
from prevops._join import clean_ids, label_path, repeated
from prevops._labels import SMALLEST_DRAW, Plan, draw, foresee, plan_audit
from prevops._monitor.measure import with_classes
from prevops._scan import Rows, read_rows
from prevops._sources import BatchRef, Pattern, fill, normal_path, plain, text_of

LARGEST_DRAW = 100_000


@dataclass(frozen=True)
class Drawn:
    """A sheet that has been written."""

    path: str
    size: int
    rows: int
    foreseen: Estimate | None  # if the labels fall as the model expects
    with_more: Estimate | None  # the same with four times as many


def labels_of(config: Config) -> LabelSettings:
    if config.labels is None:
        raise ConfigError(
            "The config has no labels section, so no run would read the labels. Add one, naming "
            'the column that identifies a row: labels: {path: "labels/{batch}.xlsx", id: id}'
        )
    return config.labels


def draw_audit(
    config: Config, batch: BatchRef, validation: Validation, *, size: int, output: str | None = None
) -> Drawn:
    """Write a sheet that is shuffled and shows no score, so any part of it is a random sample."""
    labels = labels_of(config)
    if not SMALLEST_DRAW <= size <= LARGEST_DRAW:
        raise ConfigError(f"--size is {size:,}. Draw {SMALLEST_DRAW} to {LARGEST_DRAW:,} rows.")
    if not output and not labels.is_per_batch:
        raise ConfigError(
            "The labels of all batches are in one place, so name a sheet with --output."
        )
    path = normal_path(fill(output, batch.name)) if output else label_path(labels, batch.name)
    if config.source.path and Pattern(config.source.path).holds(path):
        raise ConfigError(
            f"{path} matches source.path, so it would be read as a batch. Keep labels elsewhere."
        )
    given = _given_columns(config, labels)
    check_destination(path, given, labels.label)

    rows = read_rows(with_classes(config.source, validation), batch, given)
    ids = clean_ids(rows.table[labels.id])
    _check_ids(ids, labels, batch)
    plan = None if validation.multiclass else _plan(rows, validation)
    lots, places = _lots(batch.name, ids)
    chosen = draw(plan, size, lots) if plan else np.argsort(lots)[:size]
    chosen = chosen[np.argsort(places[chosen])]
    shown = (text_of(rows.table[name].take(chosen)).fill_null("") for name in given[1:])
    cells = zip(*(texts.to_pylist() for texts in (ids.take(chosen), *shown)), strict=True)

    check_destination(path, given, labels.label)  # a large batch takes long to read
    write_sheet(path, [(*given, labels.label), *((*row, "") for row in cells)])
    foreseen = (foresee(plan, size), foresee(plan, 4 * size)) if plan else (None, None)
    return Drawn(path, len(chosen), len(ids), *foreseen)


def _given_columns(config: Config, labels: LabelSettings) -> list[str]:
    """The columns that the sheet comes with."""
    answers = {
        plain(n)
        for n in (
            config.source.score,
            *dict(config.source.class_scores).values(),
            config.source.prediction,
            labels.label,
        )
        if n
    }
    for name in labels.show:
        if plain(name) in answers:
            raise ConfigError(
                f"labels.show names {name!r}, which would sway whoever labels. Leave it out."
            )
    return list(dict.fromkeys([labels.id, *labels.show]))


def _check_ids(ids: pa.Array, labels: LabelSettings, batch: BatchRef) -> None:
    if ids.index("").as_py() >= 0:
        found = "is empty in some rows"
    elif len(twice := repeated(ids)):
        found = f"holds duplicate ids ({len(twice):,} of them)"
    else:
        return
    raise InvalidBatch(
        f"Batch {batch.name}: the column {labels.id!r} {found}. "
        "Set labels.id to a column that names each row once."
    )


def _plan(rows: Rows, validation: Validation) -> Plan:
    flags = validation.cutoff.flags(rows.scores) if rows.flags is None else rows.flags
    return plan_audit(rows.scores, flags, validation)


def _lots(batch: str, ids: pa.Array) -> tuple[Integers, Integers]:
    """Two independent random numbers a row, which depend on nothing but its batch and its id."""
    hashes = bytearray()
    for start in range(0, len(ids), LARGEST_DRAW):  # Python strings take far more room
        for text in ids[start : start + LARGEST_DRAW].to_pylist():
            hashes += blake2b(f"{batch}\0{text}".encode(), digest_size=16).digest()
    numbers = np.frombuffer(hashes, "<u8")
    return numbers[::2], numbers[1::2]
