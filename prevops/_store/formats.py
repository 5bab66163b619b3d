"""Records and ledger entries as MLflow params.

Params hold all that a monitor needs, so it works on when the artifact store does not.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from prevops._alerts import Entry
from prevops._base import Histogram, PrevopsError
from prevops._store.record import Record

FORMAT = 2
PARAM_LENGTH = 6000  # MLflow cuts a longer value, silently
_VERSION = "prevops.format"
_PIECE = "prevops.record."


# Fields whose stored name is another than the code's.
_STORED_NAMES = {
    "etag": "stamp",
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


# pydantic takes a config for a union, but not for a bare dataclass.
_RECORD: TypeAdapter[Any] = TypeAdapter(_Stored | None, config=_NAMING)
_ENTRY: TypeAdapter[Any] = TypeAdapter(Entry | None, config=_NAMING)


def record_params(record: Record) -> dict[str, str]:
    histogram = record.histogram.to_dict() if record.histogram else None
    fields: dict[str, Any] = vars(record) | {"histogram": histogram}
    text = _RECORD.dump_json(_Stored(**fields))
    packed = base64.b64encode(zlib.compress(text)).decode()
    pieces = (packed[at : at + PARAM_LENGTH] for at in range(0, len(packed), PARAM_LENGTH))
    return {_VERSION: str(FORMAT)} | {f"{_PIECE}{n:03}": piece for n, piece in enumerate(pieces)}


def record_from(params: Mapping[str, str]) -> Record:
    _check_format(int(params[_VERSION]))
    count = sum(key.startswith(_PIECE) for key in params)
    packed = "".join(params[f"{_PIECE}{n:03}"] for n in range(count))
    stored = _RECORD.validate_json(zlib.decompress(base64.b64decode(packed)))
    histogram = Histogram.from_dict(stored.histogram) if stored.histogram else None
    record = replace(Record(**vars(stored)), histogram=histogram)
    return _from_format_1(record) if params[_VERSION] == "1" else record


def _from_format_1(record: Record) -> Record:
    """There, an audit was the reported estimate only where the fit check had failed."""
    if not record.result or not record.result.whole.audited:
        return record
    whole, *segments = record.result.rows
    combined = whole.audited if whole.estimate.fits is False else None
    rows = (replace(whole, combined=combined), *segments)
    return replace(record, result=replace(record.result, rows=rows))


def entry_text(entry: Entry, writer: str) -> str:
    """MLflow takes the same value twice, so `writer` keeps two racers' entries apart."""
    fields = _ENTRY.dump_python(entry, mode="json", exclude_defaults=True)
    whole = {"format": FORMAT, "writer": writer, **fields}
    text = json.dumps(whole, ensure_ascii=False, separators=(",", ":"))
    if len(text) > PARAM_LENGTH:
        raise PrevopsError(f"A ledger entry may hold {PARAM_LENGTH} characters: {text[:200]}...")
    return text


def entry_from(text: str) -> Entry:
    fields = json.loads(text)
    _check_format(fields["format"])
    return _ENTRY.validate_python(fields)


def _check_format(found: int) -> None:
    if found > FORMAT:
        raise PrevopsError(
            f"This monitor's records have format {found}, and this prevops reads up to {FORMAT}. "
            "Upgrade prevops."
        )
