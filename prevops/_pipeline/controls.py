"""An operator's decisions. Each is an entry in the ledger."""

from datetime import datetime

from prevops._config.monitor import Config
from prevops._core.entry import Entry
from prevops._core.errors import PrevopsError
from prevops._core.record import Record
from prevops._pipeline.measure import model_finder
from prevops._pipeline.monitor import Monitor, now, started_ledger
from prevops._pipeline.origin import location
from prevops._pipeline.sequence import summarise
from prevops._tracking.client import answering
from prevops._tracking.ledger import Ledger
from prevops._tracking.records import latest_record

_MAX_NOTE = 300


def accept(config: Config, note: str = "") -> Record | None:
    """Returns the latest batch, whose level it is."""
    ledger = _commit(config, Entry(at=now(), accept=True, note=note[:_MAX_NOTE]))
    with answering():
        return latest_record(ledger)


def accept_source(config: Config, note: str = "") -> str:
    """Let the config's source continue the records, whatever it holds. Returns where it is."""
    place = location(config.source)
    _commit(config, Entry(at=now(), source=place, note=note[:_MAX_NOTE]))
    return place


def mute(config: Config, until: datetime, note: str = "") -> None:
    _commit(config, Entry(at=now(), mute_until=until, note=note[:_MAX_NOTE]))


def _commit(config: Config, entry: Entry) -> Ledger:
    ledger = started_ledger(config)
    if entry.accept and not ledger.state.valid:
        raise PrevopsError("No batch has been measured yet, so there is no level to accept.")
    with answering():
        while not ledger.append(entry):
            continue
        summarise(Monitor(config, ledger, model_finder(ledger.client, config)))
    return ledger
