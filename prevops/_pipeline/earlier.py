"""The few earlier records that the next one is made from."""

from datetime import datetime

from prevops._core.judge import RECENT
from prevops._core.record import Record
from prevops._core.state import order_of
from prevops._tracking.ledger import Ledger
from prevops._tracking.records import read_records


def earlier_records(ledger: Ledger, batch: str, time: datetime | None) -> list[Record]:
    state = ledger.state
    place = state.place(batch, time)
    recent = [
        filed for filed in state.valid[max(0, place - RECENT) : place] if filed.batch != batch
    ]
    records = read_records(ledger, recent)
    if records and (previous := records[-1].judgement):
        named = [state.filed[name] for name in previous.remembers if name in state.filed]
        older = sorted((f for f in named if order_of(f) < order_of(recent[0])), key=order_of)
        records = read_records(ledger, older) + records
    return records
