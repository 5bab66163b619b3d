"""Limits on input, and on what a message may quote from it.

The limits lie far above real use. Messages reach Slack, the log and MLflow, so a cell is quoted
only if it cannot be anything but a score: a shifted row can put any text in the score column.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from prevops._base import InvalidBatch, PrevopsError

MAX_LINE_BYTES = 8 * 2**20
MAX_COLUMNS = 20_000
MAX_NESTING = 32
MAX_ROWS_ABOVE_HEADER = 100
MAX_MODEL_VERSIONS = 50  # in one batch
MAX_BATCHES_IN_COLUMN = 100_000
MAX_COMPRESSION_RATIO = 300  # for what is held in memory whole
MAX_STREAM_COMPRESSION_RATIO = 2_000  # text is read in blocks, and rare labels compress very well
_ALWAYS_UNPACKED_BYTES = 2**25
_LIKE_A_SCORE = re.compile(
    r"[+-]?(\d{1,3}([.,]\d{1,20})?(e-\d+)? ?%?|inf)|#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"
)
_LIKE_A_NAME = re.compile(r"(?!.*\d{3})[\w .()%:-]{1,40}")


def check_unpacked(size: int, packed: int, place: str, ratio: int = MAX_COMPRESSION_RATIO) -> None:
    if size > max(_ALWAYS_UNPACKED_BYTES, ratio * packed):
        raise InvalidBatch(
            f"{place}: it unpacks to more than {ratio:,} times its size, which is "
            "the limit. If the data is sound, save it as an uncompressed CSV file."
        )


def check_columns(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise InvalidBatch(
            f"{place}: there are {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Write fewer columns."
        )


def too_deep(place: str) -> InvalidBatch:
    return InvalidBatch(
        f"{place}: values are nested deeper than the limit of {MAX_NESTING} levels. Flatten them."
    )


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
