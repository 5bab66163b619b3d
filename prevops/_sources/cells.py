"""A column's cells as numbers or as labels, whatever type the file gave them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prevops._base import MISSING_WORDS, NO, YES, Floats, Integers, as_text, name_of

FAILURE = re.compile(
    r"error|^err$|exception|time[d ]*out|rate.?limit|unknown|unsure|unparse|refusal"
)
UNREADABLE = np.inf  # outside every scale's range, so it is refused together with such values

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_GROUPED = {  # by thousands separator. 1.234 alone is an ordinary number
    ",": r"(,\d{3})+(\.\d+)?",
    r"\.": r"\.\d{3}((\.\d{3})+(,\d+)?|,\d+)",
    "[ '\xa0\u202f]": "([ '\xa0\u202f]\\d{3})+([.,]\\d+)?",
}


def numbers(array: pa.Array, *, in_percent: bool = False, yes_no: bool = True) -> Floats:
    """Cells as floats, with NaN where one is empty and UNREADABLE where it is not a number."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == pa.float32():
        return _as_numpy(array, np.float32, np.nan)
    if pa.types.is_decimal(array.type):  # Arrow's direct cast can miss 0.7 by a bit
        array = array.cast(pa.string())
    if array.type != pa.float64():
        try:
            array = array.cast(pa.float64(), safe=False)
        except pa.ArrowInvalid:
            array = _typed_by_hand(array.cast(pa.string()), in_percent, yes_no)
        except pa.ArrowNotImplementedError:
            return np.where(_present(array), UNREADABLE, np.nan)
    return _as_numpy(array, np.float64, np.nan)


def amounts(array: pa.Array) -> tuple[Floats, NDArray[np.bool_]]:
    """Numbers that may have a currency and thousands separators, and which are ambiguous."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type not in (pa.string(), pa.large_string()):
        return numbers(array, yes_no=False), np.zeros(len(array), bool)
    with suppress(pa.ArrowInvalid):
        return numbers(array.cast(pa.float64())), np.zeros(len(array), bool)
    import pyarrow.compute as pc

    text = pc.utf8_trim(array.fill_null(""), " \t\xa0\u202f$€£¥")
    ambiguous = pc.match_substring_regex(text, r"^[1-9]\d{0,2},\d{3}$")
    for separator, form in _GROUPED.items():
        is_grouped = pc.match_substring_regex(text, rf"^[1-9]\d{{0,2}}{form}$")
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, separator, ""), text)
    return numbers(text, yes_no=False), np.array(ambiguous.to_pylist(), bool)


def labels(array: pa.Array) -> tuple[Integers, pa.Array]:
    """A code for each cell, and the value of each code. Empty cells have the last code."""
    if pa.types.is_nested(array.type) or isinstance(array, pa.ExtensionArray):
        array = array_of([None if cell is None else as_text(cell) for cell in array.to_pylist()])
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    indices = array.indices if array.indices.type == pa.int32() else array.indices.cast(pa.int32())
    values = array.dictionary
    codes = _as_numpy(indices, np.int32, len(values))
    return codes, pa.concat_arrays([values, pa.nulls(1, values.type)])


def names(values: pa.Array) -> list[str | None]:
    """What values are called, so that 7, 7.0 and "7" are one label, and "007" is another."""
    if values.type == pa.float32():  # or 0.1 would be called 0.10000000149
        values = values.cast(pa.string()).cast(pa.float64())
    return [name_of(value) for value in values.to_pylist()]


def array_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column. A column of mixed types becomes text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else as_text(value) for value in values])


def text_of(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not isinstance(array.type, pa.BaseExtensionType):  # a UUID would be cast as its bytes
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
            return array.cast(pa.string())
    cells = [None if cell is None else as_text(cell) for cell in array.to_pylist()]
    return pa.array(cells, pa.string())


def _typed_by_hand(text: pa.Array, in_percent: bool, yes_no: bool) -> pa.Array:
    import pyarrow.compute as pc

    text = pc.utf8_lower(pc.utf8_trim(text, " \t\xa0\u202f'\""))
    missing = pc.is_in(text, pa.array([*MISSING_WORDS, "-nan", "+nan", None]))
    for written, meant in ((",", "."), ("\u2212", "-")):
        text = pc.replace_substring(text, written, meant)
    # Moving the exponent, unlike dividing by 100, gives 57.3% exactly the value of 0.573.
    text = pc.replace_substring_regex(text, "[ \xa0\u202f]?%$", "" if in_percent else "e-2")
    for words, number in ((YES, "1"), (NO, "0")) if yes_no else ():
        text = pc.if_else(pc.is_in(text, pa.array(words)), number, text)
    text = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, str(UNREADABLE))
    return pc.if_else(missing, None, text).cast(pa.float64())


def _as_numpy(array: pa.Array, dtype: type, empty: float) -> NDArray[Any]:
    # Array.to_numpy would import pandas, which takes longer than scanning 50 million rows.
    if len(array) == 0:
        return np.empty(0, dtype)
    values: NDArray[Any] = np.frombuffer(array.buffers()[1], dtype, len(array) + array.offset)
    values = values[array.offset :]
    return np.where(_present(array), values, dtype(empty)) if array.null_count else values


def _present(array: pa.Array) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.ones(len(array), bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)
