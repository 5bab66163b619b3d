"""A dry run: judge every batch as a new monitor would, and write and send nothing."""

from functools import partial

from prevops._config.monitor import Config
from prevops._config.secrets import scrub
from prevops._core.alerts import Alerts, Notice, after_batch
from prevops._core.errors import InvalidBatch
from prevops._core.record import Record
from prevops._pipeline import measure
from prevops._pipeline.guard import guarded
from prevops._pipeline.monitor import now
from prevops._pipeline.sequence import Outcome, invalid_batches, listing
from prevops._tracking.client import connect


def replay(config: Config) -> Outcome:
    find_model = measure.model_finder(connect(config.mlflow.tracking_uri), config)
    outcome, alerts = Outcome(), Alerts()
    earlier: list[Record] = []
    for batch in guarded(config.timeout, "Listing the batches", partial(listing, config)).ready:
        try:
            scanned = measure.scan(config, batch, find_model)
            record = measure.judged(config, scanned, earlier, now(), accept=False)
        except InvalidBatch as error:
            record = Record(batch=batch.name, time=batch.time, recorded=now(), problem=scrub(error))
        outcome.records.append(record)
        if record.judgement is None:
            outcome.notices.append(Notice("invalid", batch.name))
            continue
        earlier.append(record)
        alerts, notices = after_batch(alerts, record.judgement, config.drift.settings())
        outcome.notices += notices
    outcome.error = invalid_batches(outcome.records)
    return outcome
