"""What a record was made from: its source, its model version and its content.

A monitor's records belong to one source, and another takes over only if it holds the same data.
An alias moves on, and a batch keeps its version.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prevops._alerts import Entry, RecordRef
from prevops._base import ConfigError, InvalidBatch, log
from prevops._config import Config
from prevops._monitor.measure import Unreadable
from prevops._monitor.monitor import Monitor, now
from prevops._sources import BatchRef
from prevops._store import Record


class OtherSource(ConfigError):
    """The records under the config's name are of other data."""


def claim_source(monitor: Monitor, batches: Mapping[str, BatchRef]) -> None:
    """Make the config's source the ledger's, or raise."""
    state = monitor.store.state
    while state.source != monitor.location:
        check_source(monitor, batches)
        if state.source and state.valid:
            log().info("The batches have moved from %s to %s.", state.source, monitor.location)
        monitor.store.append(Entry(at=now(), source=monitor.location))


def check_source(monitor: Monitor, batches: Mapping[str, BatchRef]) -> None:
    state = monitor.store.state
    if state.source != monitor.location and state.valid and not _continues(monitor, batches):
        raise OtherSource(
            f"The monitor {monitor.config.name!r} has recorded {len(state.valid):,} batches of "
            f"{state.source or 'some source'}, and those of {monitor.location} do not match "
            "them, so nothing was recorded. For other data, give the config another name. If "
            "this source is meant to continue those records, run `prevops accept --source`."
        )


def _continues(monitor: Monitor, batches: Mapping[str, BatchRef]) -> bool:
    state = monitor.store.state
    newest = state.valid[-1]
    shared = [ref for ref in reversed(state.valid) if ref.batch in batches]

    def same(ref: RecordRef) -> bool:
        batch = batches[ref.batch]
        if ref.etag == batch.etag and ref != newest:  # an etag alone might match by chance
            return True
        record = monitor.store.record_of(ref.batch)
        return is_copy(monitor, batch, record) if record else ref.etag == batch.etag

    if state.source:
        return newest in shared and all(map(same, shared))
    # Format 1 does not name its source. It is most likely this one, in which some batches may
    # have been rewritten since, or all of them cleared away.
    if shared:
        return 2 * sum(map(same, shared)) >= len(shared)
    return all(state.is_newest(batch.name, batch.time) for batch in batches.values())


def config_for(monitor: Monitor, batch: BatchRef) -> Config:
    """The config, naming the version that the batch was first recorded with.

    A late batch takes that of the batch after it, which was in use when it should have come.
    """
    config, state = monitor.config, monitor.store.state
    uri = monitor.chosen_model
    if not uri and state.valid:  # until then, the config's model may itself be the mistake
        following = state.valid[state.place(batch.name, batch.time) :][:1]
        known = (_of(monitor, ref) for ref in (state.refs.get(batch.name), *following))
        uri = next(filter(None, known), None)
        try:
            if uri:
                monitor.find_model(uri, None)
        except ConfigError as error:
            raise Unreadable(
                f"Batch {batch.name} belongs to {uri}. {error} To measure it with another "
                "version, run `prevops backfill --model URI`."
            ) from None
    return with_model(config, uri)


def with_model(config: Config, uri: str | None) -> Config:
    if uri is None:
        return config
    return config.model_copy(update={"model": config.model.model_copy(update={"uri": uri})})


def version_to_keep(monitor: Monitor, config: Config, record: Record) -> str | None:
    if record.models:
        return record.model_uri
    with suppress(ConfigError):  # where the rows name their versions, the alias need not exist
        return monitor.find_model(config.model.uri, None).uri
    return None


def _of(monitor: Monitor, ref: RecordRef | None) -> str | None:
    if ref is None or ref.model:
        return ref.model if ref else None
    record = monitor.store.record_of(ref.batch)  # format 1 has it only there
    return record.model_uri if record else None


def is_copy(monitor: Monitor, batch: BatchRef, record: Record) -> bool:
    """The batch is read as it was then, so that a new config never passes for new content."""
    config = with_model(as_read(monitor.config, record), record.model_uri)
    try:
        scanned = monitor.scan(config, batch)
    except Unreadable:
        raise
    except InvalidBatch:
        return False
    return record.fingerprint is not None and record.fingerprint.same_content(scanned.fingerprint)


def as_read(config: Config, record: Record) -> Config:
    """The config, with the columns that the record was made from."""
    keys = {"weight": None, "class_scores": ()} | {k: _tuples(v) for k, v in record.source.items()}
    source = config.source.model_copy(update=keys)
    return config.model_copy(update={"source": source, "segments": record.segments})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
