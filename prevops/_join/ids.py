"""Join labels to a batch's rows by id, whatever a spreadsheet has done to the ids."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prevops._base import FORMULA_START, Floats, Integers, InvalidBatch
from prevops._sources import Chunk, text_of

_SHOWN = 3
_KEEP_AS_TEXT = (
    "Put the ids back and save with that column as text. To prevent it, end labels.path in .xlsx."
)
_SPREADSHEET_DAMAGE = {
    r"-?\d([.,]\d+)?e\+\d+": "written long numbers in scientific notation, losing digits",
    r"-?\d{15,}0": "rounded long numbers to 15 digits",
    r"-?\d{1,3}([,. ]\d{3})+": "added thousands separators",
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}( .*)?|\d\d?[-. ]+[a-z]{3}|[a-z]{3}-\d\d": "made dates of them",
    r"#[a-z/0]+[?!]": "taken them for formulas",
}


def clean_ids(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Ids as text, without the apostrophe that keeps a CSV cell from being a formula."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        column = pc.cast(column, pa.decimal128(38, 0), safe=False)  # not 1.5e+12
    text = pc.utf8_trim_whitespace(text_of(column).fill_null(""))
    return pc.replace_substring_regex(text, f"^'+({FORMULA_START})", r"\1")


def listed(sheet: Chunk, chosen: Any) -> str:
    """Where the chosen rows are. Their ids and labels are never quoted."""
    assert sheet.locate is not None
    rows = np.flatnonzero(chosen).tolist()
    more = f" and {len(rows) - _SHOWN:,} more" if len(rows) > _SHOWN else ""
    return ", ".join(map(sheet.locate, rows[:_SHOWN])) + more


def repeated(ids: pa.Array) -> pa.Array:
    counts = ids.value_counts()
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def join_labels(
    sheet: Chunk,
    ids: pa.Array,
    labels: Floats,
    batch_ids: pa.Array,
    all_ids: Callable[[], pa.Array],
) -> tuple[Integers, tuple[str, ...]]:
    """The sheet's row for each of `batch_ids` or -1, and warnings. `all_ids` has unscored rows."""
    path, warnings = sheet.origin, []
    found = _positions(ids, batch_ids)
    keys, batch_keys = ids, batch_ids
    if (found < 0).any():
        every_id = all_ids()
        if (changed := _positions(ids, every_id) < 0).any():
            keys, batch_keys = loosely(ids), loosely(batch_ids)
            _refuse_unknown(sheet, ids, _positions(keys, loosely(every_id)) < 0, every_id)
            found = _positions(keys, batch_keys)
            warnings.append(
                f"Audit ids were matched though written differently ({listed(sheet, changed)}). "
                "A spreadsheet may have dropped leading zeros, or encoded accents anew."
            )
    scored = found >= 0
    if not scored.all():
        warnings.append(f"Labels of rows without a score were left out: {listed(sheet, ~scored)}.")
    candidates = batch_keys.filter(pc.is_in(batch_keys, keys))
    if np.any(unclear := np.asarray(pc.is_in(keys, repeated(candidates)))):
        raise InvalidBatch(
            f"{path}, {listed(sheet, unclear)}: the id fits several rows of the batch"
            + (
                ". Set labels.id to a column that names each row once."
                if keys is ids
                else f", as a spreadsheet has dropped leading zeros. {_KEEP_AS_TEXT}"
            )
        )
    sheet = sheet.take(np.flatnonzero(scored))
    ids, labels, found = ids.filter(scored), labels[scored], found[scored]
    joined = np.full(len(batch_ids), -1)
    joined[found] = np.arange(len(found))
    if (conflicts := labels[joined[found]] != labels).any():
        raise InvalidBatch(
            f"{path}, {listed(sheet, np.isin(found, found[conflicts]))}: one id has conflicting "
            "labels. Keep the right one."
        )
    if len(twice := repeated(ids)):
        places = listed(sheet, np.asarray(pc.is_in(ids, twice)))
        warnings.append(f"Duplicate audit ids with one label were counted once: {places}.")
    return np.append(np.flatnonzero(scored), -1)[joined], tuple(warnings)


def _positions(ids: pa.Array, among: pa.Array) -> Integers:
    """Where each id is, or -1. Only the few are hashed, since `among` may be millions."""
    hits = np.flatnonzero(pc.is_in(among, ids).to_numpy(zero_copy_only=False))
    return np.append(hits, -1)[pc.index_in(ids, among.take(hits)).fill_null(-1).to_numpy()]


def loosely(ids: pa.Array) -> pa.Array:
    """007, 7 and 7.0 become one. Longer numbers are left, as a spreadsheet rounds those."""
    ids = pc.utf8_normalize(ids, "NFD")
    return pc.replace_substring_regex(ids, r"^\+?0*(\d{1,15})([.,]0{1,2})?$", r"\1")


def _refuse_unknown(
    sheet: Chunk, ids: pa.Array, is_unknown: np.ndarray, batch_ids: pa.Array
) -> None:
    unknown = ids.filter(is_unknown)
    if not len(unknown):
        return
    if damage := _damage(unknown, batch_ids):
        cause = f"It seems that a spreadsheet has {damage}. {_KEEP_AS_TEXT}"
    else:
        cause = "Check that these labels belong to this batch, and correct or delete those rows."
    raise InvalidBatch(
        f"{sheet.origin}, {listed(sheet, is_unknown)}: unknown id, which the batch does not hold "
        f"({len(unknown):,} of {len(ids):,} labelled rows). {cause}"
    )


def _damage(unknown: pa.Array, batch_ids: pa.Array) -> str | None:
    """What a spreadsheet does that would explain the unknown ids, unless real ids look so too."""

    def share(ids: pa.Array, pattern: str) -> float:
        matches = pc.match_substring_regex(ids, f"^({pattern})$", ignore_case=True)
        return float(pc.mean(matches).as_py())

    for pattern, damage in _SPREADSHEET_DAMAGE.items():
        if share(unknown, pattern) > 2 * share(batch_ids, pattern):
            return damage
    if share(unknown, r"-?\d+([.,]\d+)?") and share(batch_ids, r"\d+e\d+|[=+@].*"):
        return "worked out ids such as 1e5 or =1+1 as numbers"
    return None
