"""Refuse Delta, Hudi and Iceberg tables, whose folders keep files that are no longer in them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from prevops._batches.storage import filesystem, is_remote
from prevops._core.errors import ConfigError

_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
_IN_LOG = re.compile(r"/(?:(_delta_log|\.hoodie)/|(metadata)/v?\d[^/]*\.metadata\.json[^/]*$)")


def refuse_tables(root: str, data: Iterable[str], listed: Sequence[str]) -> None:
    """Raise if a `data` file lies in a table. `listed` is what a listing of `root` gave."""
    folders = {folder for path in data for folder in _folders_above(path)}
    # An object store's listing has everything below the root, which saves requests.
    unseen = [one for one in folders if not is_remote(root) or len(one) < len(root)]
    logs = (path for folder in unseen for log in _LOGS for path in _inside(f"{folder}/{log}"))
    for path in (*listed, *logs):
        if (match := _IN_LOG.search(path)) and (table := path[: match.start()]) in folders:
            raise ConfigError(
                f"{table} is {_LOGS[match[1] or match[2]]} table. Read as plain files, it would "
                "count rows that were deleted or replaced. Export its rows to Parquet files, or "
                "read it through a database with source.table."
            )


def _folders_above(path: str) -> Iterator[str]:
    while (path := path.rpartition("/")[0]) and not path.endswith(":/"):
        yield path


def _inside(folder: str) -> list[str]:
    with suppress(Exception):  # it is absent, or above what the credentials may list
        names = filesystem(folder).ls(folder, False) if is_remote(folder) else os.listdir(folder)
        return [f"{folder}/{name.rpartition('/')[2]}" for name in names or [""]]
    return []
