"""A recorded batch whose files have changed may only have been copied again.

It is read as it was read then, so that a change of the config never passes for one of content.
"""

import logging

from prevops._batches.find import Batch
from prevops._config.monitor import Config
from prevops._core.errors import ConfigError, InputError, InvalidBatch
from prevops._core.record import Record
from prevops._pipeline import measure
from prevops._pipeline.monitor import Monitor
from prevops._pipeline.versions import with_model

log = logging.getLogger("prevops")


def is_copy(monitor: Monitor, batch: Batch, record: Record) -> bool:
    config = with_model(as_read(monitor.config, record), record.model_uri)
    try:
        scanned = measure.scan_only(config, batch, monitor.find_model)
    except measure.Unreadable:
        raise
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
    except (ConfigError, InputError) as error:
        log.warning("The rescaled copy of batch %s was left as it is. %s", batch.name, error)
    else:
        monitor.copies.write(config, batch, shifts)


def as_read(config: Config, record: Record) -> Config:
    """The config, with the columns that the record was made from."""
    keys = {k: tuple(v) if isinstance(v, list) else v for k, v in record.source.items()}
    source = config.source.model_copy(update=keys)
    return config.model_copy(update={"source": source, "segments": record.segments})
