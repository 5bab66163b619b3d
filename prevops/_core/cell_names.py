"""What a label is called, whichever type a file, a database or a DataFrame gave it."""

import json
import re
from decimal import Decimal
from typing import Any

import numpy as np

_FRACTIONAL = (float, np.floating, Decimal)
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0")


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
