"""What a label is called, whichever type a file, a database or a DataFrame gave it."""

import json
import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np

_FRACTIONAL = (float, np.floating, Decimal)
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0")
YES = ("1", "true", "yes", "t", "y")
NO = ("0", "false", "no", "f", "n")
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", ".")
FORMULA_START = r"[=+\-@\t\r]"


def name_of(value: Any) -> str | None:
    """7, 7.0 and "7" are all "7", True is "true" and an empty cell is None. "007" and "NA" stay."""
    if value is None:
        return None
    if isinstance(value, _FRACTIONAL):
        if value != value:
            return None
        if abs(float(value)) < 2**63 and value == int(value):
            return str(int(value))
    text = as_text(value).rstrip("\0").strip()  # fixed-width exports pad with NULs
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    whole = _WHOLE_NUMBER.fullmatch(text)  # pandas writes 7 so once its column has a gap
    return whole[1] if whole else text or None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value)  # a str enum's value, not its name
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, default=as_text, ensure_ascii=False)
    return str(value)


def class_of(label: Any) -> str:
    """One spelling for each class: "1" for YES, true and 1,00, "0" for their opposites."""
    word = (name_of(label) or "").strip("'\"").casefold()
    if re.fullmatch(r"[+-]?\d{1,15}([.,]0{1,2})?(e\+0+)?", word):
        word = str(int(float(word.replace(",", "."))))
    return "1" if word in YES else "0" if word in NO else word


def binary_classes(found: Collection[str], positive: str | None) -> dict[str, int]:
    """1 or 0 for each class that true labels may name. One that is left out is not understood."""
    positive = None if positive is None else class_of(positive)
    known: dict[str, int] = {}
    for yes, no in (("1", "0"), ("positive", "negative"), ("pos", "neg")):
        known |= {yes: 0, no: 1} if no == positive else {yes: 1, no: 0}
    others = set(found) - {positive}
    if positive is None:
        return known | ({"-1": 0} if others <= {"1", "-1"} else {})
    if positive.lstrip("-").isdigit() and positive not in known:
        known = {}  # among classes 1 and 2, a 1 does not mean yes
    # Nothing records the negative class's name, so it is the one other word.
    if len(others) == 1 and (positive in found or not others & set(known)):
        return {positive: 1, others.pop(): 0}
    return known | {positive: 1}
