"""Path patterns: which files belong to which batch."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote, unquote

from prevops._base import ConfigError
from prevops._sources.batch import File
from prevops._sources.storage import OnError, filesystem, is_remote, list_files, normal_path

SPARK_BUSY = "/_temporary/"

_TOKENS = {
    "{batch}": r"[^/]+?",
    "{year}": r"\d{4}",
    "{month}": r"\d\d?",
    "{day}": r"\d\d?",
    "{hour}": r"\d\d?",
}
_TOKEN = re.compile("(" + "|".join([*map(re.escape, _TOKENS), r"\*+"]) + ")")
# A match may try every way to share a path among wildcards, so there must be few.
_MAX_STEPS, _MAX_DEEP_WILDCARDS, _MAX_WILDCARDS_BESIDE_NAME = 32, 2, 3
_NOT_DATA = re.compile(
    # Hadoop's rule for hidden files, Excel's locks, Vertex AI's errors, and unfinished copies.
    r"(?:^|/)(?:\.|_[^/=]*(?:/|$)|~\$|(?:prediction\.)?errors_[^/]*$)"
    r"|(?:\.(?:crc|tmp|temp|part|partial|filepart|crdownload|inprogress)"
    r"|\._COPYING_|_\$folder\$|/Thumbs\.db|/desktop\.ini)$"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
_IN_LOG = re.compile(r"/(?:(_delta_log|\.hoodie)/|(metadata)/v?\d[^/]*\.metadata\.json[^/]*$)")


class Pattern:
    """A pattern matches files, and folders with all that is in them."""

    def __init__(self, text: str) -> None:
        text = normal_path(text)
        first = _TOKEN.search(text)
        self.root = (text[: first.start()].rpartition("/")[0] or "/") if first else text
        self._steps = text[len(self.root) :].strip("/").split("/") if first else []
        named = [i for i, step in enumerate(self._steps, 1) if any(t in step for t in _TOKENS)]
        beside_name = sum(len(re.findall(r"\*+", self._steps[i - 1])) for i in named)
        if (
            len(self._steps) > _MAX_STEPS
            or self._steps.count("**") > _MAX_DEEP_WILDCARDS
            or beside_name > _MAX_WILDCARDS_BESIDE_NAME
        ):
            raise ConfigError(
                f"{text[:200]}: a pattern may have {_MAX_STEPS} levels, ** in "
                f"{_MAX_DEEP_WILDCARDS} of them, and {_MAX_WILDCARDS_BESIDE_NAME} * beside the "
                "batch's name. Write a simpler one."
            )
        self._depth = max(named, default=0)  # the steps that settle a batch's name
        self._files = _compile(self._steps)
        self._homes = _compile(self._steps[: self._depth])
        self._folders = [_compile(self._steps[:n]) for n in range(1, len(self._steps) + 1)]
        self._any_depth = self._steps.index("**") if "**" in self._steps else len(self._steps)

    def list(self, on_error: OnError | None = None) -> list[File]:
        """The files that may matter: the batches' own, their markers, and some others."""
        files = list_files(self.root, self.may_enter, on_error)
        paths = [file.path for file in files]
        one_a_folder = {p.rpartition("/")[0]: p for p in paths if self.name(p) is not None}
        refuse_tables(self.root, one_a_folder.values(), paths)
        return files

    def may_enter(self, folder: str) -> bool:
        inner = self._inner(folder)
        if SPARK_BUSY in f"{inner}/":
            return True
        depth = min(inner.count("/"), self._any_depth)
        return "/." not in inner and (not depth or bool(self._folders[depth - 1].match(inner)))

    def name(self, path: str) -> str | None:
        """The batch that a data file belongs to: "" where paths name none, None if not a match."""
        inner = self._inner(path)
        match = self._files.match(inner)
        if not match:
            return None
        return None if self._is_hidden(inner) else _name(match)

    def batch_at(self, path: str) -> str | None:
        """The batch that a folder belongs to: "" if it may be any, None if it holds no data."""
        inner = self._inner(path)
        match = self._homes.match(inner)
        return None if self._is_hidden(inner) else _name(match) if match else ""

    def named_part(self, path: str) -> str:
        """A data file's path as far as it takes to name the batch."""
        match = self._homes.match(self._inner(path))
        return self.root.rstrip("/") + (match[0] if match else "")

    def home(self, path: str) -> str:
        """The folder of the batch that a file lies in, where its marker is looked for."""
        home = self.named_part(path)
        return home.rpartition("/")[0] if home == path else home

    def may_grow(self, path: str) -> bool:
        """Whether more files could join this one's batch."""
        match = self._files.match(self._inner(path))
        in_folder = match is not None and match.end() < len(match.string)
        return in_folder or any("*" in step for step in self._steps[self._depth :])

    def keys(self, path: str) -> tuple[tuple[str, str | None], ...]:
        """The columns that key=value folders stand for, but for those that name the batch."""
        inner = self._inner(path)
        match = self._files.match(inner)
        assert match is not None
        naming = {inner.count("/", 0, match.start(field)) for field in match.groupdict()}
        folders = [step for i, step in enumerate(inner.split("/")[:-1]) if i not in naming]
        pairs = [map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder]
        return tuple((key, None if value == _HIVE_NULL else value) for key, value in pairs)

    def holds(self, path: str) -> bool:
        """Whether a file at this path would be read as input."""
        return f"{path}/".startswith(self.root.rstrip("/") + "/") and self.name(path) is not None

    def _is_hidden(self, inner: str) -> bool:
        # A folder that the pattern spells out is meant, even if it is called _out or .cache.
        steps = [step for step in inner.split("/") if step not in self._steps]
        return bool(_NOT_DATA.search("/".join(steps)))

    def _inner(self, path: str) -> str:
        return path[len(self.root.rstrip("/")) :]


def fill(pattern: str, name: str) -> str:
    """Put a batch's name into a path. It may come from data, so it stays one plain step."""
    safe = re.sub(r'[\x00-\x1f/\\%*?"<>|]|^\.|\.$', lambda found: _escape(found[0]), name)
    return pattern.replace("{batch}", safe)


def _escape(character: str) -> str:
    return "%2E" if character == "." else quote(character, safe="")


def _name(match: re.Match[str]) -> str:
    fields = match.groupdict()
    if "batch" in fields:
        return unquote(fields["batch"])  # Spark writes the time 06:00 as 06%3A00
    date = "-".join(fields[key].zfill(2) for key in ("year", "month", "day") if key in fields)
    return f"{date}T{fields['hour'].zfill(2)}" if "hour" in fields else date


def _compile(steps: list[str]) -> re.Pattern[str]:
    expression = ""
    for place, step in enumerate(steps, 1):
        if step == "**" and place < len(steps):
            expression += "(?:/[^/]+)*"
        elif not any(token in step for token in _TOKENS):
            # The first place where each piece fits is as good as any, so none is tried again.
            first, *rest = map(re.escape, step.split("*"))
            middle = "".join(f"(?>[^/]*?{piece})" for piece in rest[:-1])
            expression += f"/{first}{middle}" + (f"(?>[^/]*{rest[-1]})" if rest else "")
        else:
            for piece in _TOKEN.split(f"/{step}"):
                group = piece.strip("{}")
                if piece not in _TOKENS:
                    expression += "[^/]*" if "*" in piece else re.escape(piece)
                elif f"(?P<{group}>" in expression:
                    expression += f"(?P={group})"
                else:
                    expression += f"(?P<{group}>{_TOKENS[piece]})"
    return re.compile(expression + "(?=/|$)")


def refuse_tables(root: str, data: Iterable[str], listed: Sequence[str]) -> None:
    """Refuse Delta, Hudi and Iceberg tables, whose folders keep files that are no longer in them.

    `listed` is what a listing of `root` gave.
    """
    folders = {folder for path in data for folder in _folders_above(path)}
    # An object store's listing has everything below the root, which saves requests.
    unseen = [one for one in folders if not is_remote(root) or len(one) < len(root)]
    logs = (path for folder in unseen for log in _LOGS for path in _inside(f"{folder}/{log}"))
    for path in (*listed, *logs):
        if (match := _IN_LOG.search(path)) and (table := path[: match.start()]) in folders:
            raise ConfigError(
                f"{table} is {_LOGS[match[1] or match[2]]} table. Read as plain files, it would "
                "count rows that were deleted or replaced. Name a Delta table as source.delta, or "
                "export the rows to Parquet files, or read them with source.table."
            )


def _folders_above(path: str) -> Iterator[str]:
    while (path := path.rpartition("/")[0]) and not path.endswith(":/"):
        yield path


def _inside(folder: str) -> list[str]:
    with suppress(Exception):  # it is absent, or above what the credentials may list
        names = filesystem(folder).ls(folder, False) if is_remote(folder) else os.listdir(folder)
        return [f"{folder}/{name.rpartition('/')[2]}" for name in names or [""]]
    return []
