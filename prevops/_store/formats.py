"""Records, ledger entries and checkpoints as the text that MLflow keeps.

They are params and tags, so a monitor works on when the artifact store does not. Their sizes
keep within what Databricks documents.
"""

import base64
import itertools
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from prevops._alerts import Entry, State
from prevops._base import Histogram, PrevopsError, digest
from prevops._store.record import Record

FORMAT = 2
PARAM_BYTES = 500
TAG_BYTES = 5000
HIDDEN = "mlflow.prevops."  # MLflow's pages leave out tags that start with "mlflow."
_PIECE_LENGTH = 4000

# Fields whose stored name is another than the code's.
_STORED_NAMES = {
    "etag": "stamp",
    "ref": "filed",
    "large_misfit": "gross_misfit",
    "lease": "claim",
    "notifications": "notices",
    "observation": "reading",
    "result": "judgement",
}
_NAMING = ConfigDict(
    alias_generator=lambda name: _STORED_NAMES.get(name, name), serialize_by_alias=True
)


@dataclass(frozen=True, kw_only=True)
class _Stored(Record):
    histogram: Any = None  # in its own stored form


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind | None, config=_NAMING)  # a bare dataclass would take no config


def cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def in_pieces(name: str, content: bytes) -> dict[str, str]:
    packed = base64.b64encode(zlib.compress(content)).decode()
    starts = range(0, len(packed), _PIECE_LENGTH)
    return {f"{name}.{n:03}": packed[at : at + _PIECE_LENGTH] for n, at in enumerate(starts)}


def joined_pieces(name: str, values: Mapping[str, str]) -> bytes:
    found = (values.get(f"{name}.{n:03}") for n in itertools.count())
    return zlib.decompress(base64.b64decode("".join(itertools.takewhile(bool, found))))  # type: ignore[arg-type]


def record_tags(record: Record) -> dict[str, str]:
    histogram = record.histogram.to_dict() if record.histogram else None
    fields: dict[str, Any] = vars(record) | {"histogram": histogram}
    text = _adapter(_Stored).dump_json(_Stored(**fields))
    return {f"{HIDDEN}format": str(FORMAT)} | in_pieces(f"{HIDDEN}record", text)


def record_from(values: Mapping[str, str]) -> Record:
    """From a run's tags, or in format 1 from its params."""
    prefix = HIDDEN if f"{HIDDEN}format" in values else "prevops."
    _check_format(found := int(values[f"{prefix}format"]))
    stored = _adapter(_Stored).validate_json(joined_pieces(f"{prefix}record", values))
    histogram = Histogram.from_dict(stored.histogram) if stored.histogram else None
    record = replace(Record(**vars(stored)), histogram=histogram)
    return _from_format_1(record) if found == 1 else record


def _from_format_1(record: Record) -> Record:
    """There, an audit was the reported estimate only where the fit check had failed."""
    if not record.result or not record.result.whole.audited:
        return record
    whole, *segments = record.result.rows
    combined = whole.audited if whole.estimate.fits is False else None
    rows = (replace(whole, combined=combined), *segments)
    return replace(record, result=replace(record.result, rows=rows))


def entry_text(entry: Entry, writer: str) -> tuple[str, dict[str, str]]:
    """The param, and the tags that it points at if the entry is too long for one.

    MLflow takes the same value twice, so `writer` keeps two racers' entries apart.
    """
    fields = _adapter(Entry).dump_python(entry, mode="json", exclude_defaults=True)
    head = {"format": FORMAT, "writer": writer}
    text = json.dumps(head | fields, ensure_ascii=False, separators=(",", ":"))
    if len(text.encode()) <= PARAM_BYTES:
        return text, {}
    name = f"{HIDDEN}entry.{digest(text)}"
    return json.dumps(head | {"tags": name}), in_pieces(name, text.encode())


def entry_from(text: str, tags: Mapping[str, str]) -> Entry:
    fields = json.loads(text)
    _check_format(fields["format"])
    if "tags" in fields:
        fields = json.loads(joined_pieces(fields["tags"], tags))
    return _adapter(Entry).validate_python(fields)


def checkpoint_tags(state: State) -> dict[str, str]:
    fields = _adapter(State).dump_python(
        replace(state, valid=[], runs={}), mode="json", exclude_defaults=True
    )
    whole = {"format": FORMAT, "state": fields, "valid": [ref.batch for ref in state.valid]}
    return in_pieces(f"{HIDDEN}checkpoint", json.dumps(whole).encode())


def state_from(tags: Mapping[str, str]) -> State:
    stored = json.loads(joined_pieces(f"{HIDDEN}checkpoint", tags))
    _check_format(stored["format"])
    state: State = _adapter(State).validate_python(stored["state"])
    state.valid = [state.refs[batch] for batch in stored["valid"]]
    return state


def _check_format(found: int) -> None:
    if found > FORMAT:
        raise PrevopsError(
            f"This monitor's records have format {found}, and this prevops reads up to {FORMAT}. "
            "Upgrade prevops."
        )
