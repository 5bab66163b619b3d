"""A monitor's records belong to one source. Another takes over only if it holds the same data."""

import logging
from collections.abc import Mapping

import sqlalchemy

from prevops._batches.find import Batch
from prevops._batches.storage import normal_path
from prevops._config.secrets import reveal, scrub
from prevops._config.source import Source
from prevops._core.entry import Entry, Filed
from prevops._core.errors import ConfigError
from prevops._pipeline.copies import is_copy
from prevops._pipeline.monitor import Monitor, now
from prevops._tracking.records import read_record

log = logging.getLogger("prevops")


class OtherSource(ConfigError):
    """The records under the config's name are of other data."""


def location(source: Source) -> str:
    """Where the batches are, without credentials."""
    if source.path:
        return scrub(normal_path(source.path))
    url = sqlalchemy.make_url(
        source.url or reveal("source.url", env=source.url_env, block=source.url_block)
    )
    server = ":".join(str(part) for part in (url.host, url.port) if part)
    return f"{source.table} in {url.get_backend_name()}://{server}/{url.database or ''}"


def claim_source(monitor: Monitor, batches: Mapping[str, Batch]) -> None:
    """Make the config's source the ledger's, or raise."""
    state = monitor.ledger.state
    while state.source != monitor.location:
        if state.valid and not _continues(monitor, batches):
            raise OtherSource(
                f"The monitor {monitor.config.name!r} has recorded {len(state.valid):,} batches of "
                f"{state.source or 'some source'}, and those of {monitor.location} do not match "
                "them, so nothing was recorded. For other data, give the config another name. If "
                "this source is meant to continue those records, run `prevops accept --source`."
            )
        if state.source and state.valid:
            log.info("The batches have moved from %s to %s.", state.source, monitor.location)
        monitor.ledger.append(Entry(at=now(), source=monitor.location))


def _continues(monitor: Monitor, batches: Mapping[str, Batch]) -> bool:
    state = monitor.ledger.state
    newest = state.valid[-1]
    shared = [filed for filed in reversed(state.valid) if filed.batch in batches]

    def same(filed: Filed) -> bool:
        batch = batches[filed.batch]
        if filed.stamp == batch.stamp and filed != newest:  # a stamp alone might match by chance
            return True
        record = read_record(monitor.ledger, filed)
        return is_copy(monitor, batch, record) if record else filed.stamp == batch.stamp

    if state.source:
        return newest in shared and all(map(same, shared))
    # Format 1 does not name its source. It is most likely this one, in which some batches may
    # have been rewritten since, or all of them cleared away.
    if shared:
        return 2 * sum(map(same, shared)) >= len(shared)
    return all(state.is_newest(batch.name, batch.time) for batch in batches.values())
