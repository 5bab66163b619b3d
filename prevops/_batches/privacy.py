"""What a message may quote from a batch. Messages reach Slack, the log and MLflow; rows must not.

A message names the file, the line, the column and the cause. A cell is quoted only if it cannot
be anything but a score, since a shifted row can put any text in the score column.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from prevops._core.errors import InvalidBatch, PrevopsError

_LIKE_A_SCORE = re.compile(
    r"[+-]?(\d{1,3}([.,]\d{1,20})?(e-\d+)? ?%?|inf)|#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"
)
_LIKE_A_NAME = re.compile(r"(?!.*\d{3})[\w .()%:-]{1,40}")


def quoted_score(cell: Any) -> str:
    return repr(cell) if _LIKE_A_SCORE.fullmatch(str(cell).strip()) else "the value"


def is_like_a_name(text: str) -> bool:
    """Whether text could name a column, unlike an address, a date or a long number."""
    return bool(_LIKE_A_NAME.fullmatch(text)) and any(map(str.isalpha, text))


@contextmanager
def withholding_cells(origin: str) -> Iterator[None]:
    """Arrow and the codecs quote the cells that they fail on, so only an error's type is kept."""
    try:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, UnicodeError) as error:
            raise InvalidBatch(
                f"{origin}: some cells cannot be converted ({type(error).__name__}). "
                "Give each column one type, and write text as UTF-8."
            ) from None
    except PrevopsError as error:
        error.__context__ = None  # error trackers follow even a suppressed context
        raise
