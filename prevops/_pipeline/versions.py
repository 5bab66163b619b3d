"""Which model version a batch is measured with. An alias moves on, and the batch does not."""

from contextlib import suppress

from prevops._batches.find import Batch
from prevops._config.monitor import Config
from prevops._core.entry import Filed
from prevops._core.errors import ConfigError
from prevops._core.record import Record
from prevops._pipeline.measure import Unreadable
from prevops._pipeline.monitor import Monitor
from prevops._tracking.records import read_record


def config_for(monitor: Monitor, batch: Batch) -> Config:
    """The config, naming the version that the batch was first recorded with.

    A late batch takes that of the batch after it, which was in use when it should have come.
    """
    config, state = monitor.config, monitor.ledger.state
    uri = monitor.chosen_model
    if not uri and state.valid:  # until then, the config's model may itself be the mistake
        following = state.valid[state.place(batch.name, batch.time) :][:1]
        known = (_of(monitor, filed) for filed in (state.filed.get(batch.name), *following))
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


def _of(monitor: Monitor, filed: Filed | None) -> str | None:
    if filed is None or filed.model:
        return filed and filed.model
    record = read_record(monitor.ledger, filed)  # format 1 has it only there
    return record.model_uri if record else None
