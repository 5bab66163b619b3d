"""A recorded batch whose files have changed may only have been copied again.

It is read as it was read then, so that a change of the config never passes for one of content.
"""

import logging

from prevops._batches.find import Batch
from prevops._config.monitor import Config
from prevops._core.errors import InvalidBatch, PrevopsError, Unavailable
from prevops._core.record import Record
from prevops._pipeline import measure
from prevops._pipeline.monitor import Monitor

log = logging.getLogger("prevops")


def is_copy(monitor: Monitor, batch: Batch, record: Record) -> bool:
    try:
        scanned = measure.scan_only(as_read(monitor.config, record), batch, monitor.find_model)
    except InvalidBatch:
        return False
    return record.fingerprint is not None and record.fingerprint.same_content(scanned.fingerprint)


def renew_rescaled(monitor: Monitor, batch: Batch, record: Record) -> None:
    """The scores are as they were, but other columns may not be."""
    config = as_read(monitor.config, record)
    if not (config.rescaled.path and record.rescaled):
        return
    try:
        models = measure.models_of(record, monitor.find_model)
        shifts = measure.rescalers(config, models, record.rescaled.rate)
    except Unavailable:
        raise
    except PrevopsError as error:
        log.warning("The rescaled copy of batch %s was left as it is. %s", batch.name, error)
    else:
        measure.write_copy(config, batch, shifts)


def as_read(config: Config, record: Record) -> Config:
    """The config, with the columns that the record was made from."""
    columns = record.source["columns"]  # JSON has no tuples
    source = config.source.model_copy(
        update=record.source | {"columns": columns and tuple(columns)}
    )
    return config.model_copy(update={"source": source, "segments": record.segments})
