"""Limits on input, far above real use, past which a batch is refused before it costs much."""

from prevops._core.errors import InvalidBatch

MAX_LINE_BYTES = 8 * 2**20
MAX_COLUMNS = 20_000
MAX_NESTING = 32
MAX_ROWS_ABOVE_HEADER = 100
MAX_MODEL_VERSIONS = 50  # in one batch
MAX_BATCHES_IN_COLUMN = 100_000
MAX_COMPRESSION_RATIO = 300  # for what is held in memory whole
MAX_STREAM_COMPRESSION_RATIO = 2_000  # text is read in blocks, and rare labels compress very well
_ALWAYS_UNPACKED_BYTES = 2**25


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
