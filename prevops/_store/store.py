"""What a monitor needs of the place that keeps its records, and such a place in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from prevops._alerts import Entry, Notification, RecordRef, State
from prevops._store.record import Record


@dataclass
class Store(ABC):
    state: State = field(default_factory=State)
    raised: list[Notification] = field(default_factory=list)  # by this process

    @abstractmethod
    def append(self, entry: Entry) -> bool:
        """Commit the entry. False if another process came first: look at the state again."""

    @abstractmethod
    def commit(self, record: Record, entry_for: Callable[[str], Entry]) -> bool:
        """Keep the record under a new id, and append the entry that points at that id."""

    @abstractmethod
    def read(self, wanted: Sequence[RecordRef]) -> list[Record]:
        """Those of the records that still exist."""

    def record_of(self, batch: str | None) -> Record | None:
        ref = self.state.refs.get(batch or "")
        return next(iter(self.read([ref])), None) if ref else None

    def latest(self) -> Record | None:
        """The record of the newest valid batch."""
        return next(iter(self.read(self.state.valid[-1:])), None)

    def append_if_due(self, due: Callable[[State], Entry | None]) -> None:
        while (entry := due(self.state)) and not self.append(entry):
            continue


@dataclass
class MemoryStore(Store):
    """For `prevops.track` and dry runs."""

    records: list[Record] = field(default_factory=list)

    def append(self, entry: Entry) -> bool:
        self.state.apply(entry)
        self.raised += entry.notifications
        return True

    def commit(self, record: Record, entry_for: Callable[[str], Entry]) -> bool:
        self.records.append(record)
        return self.append(entry_for(str(len(self.records) - 1)))

    def read(self, wanted: Sequence[RecordRef]) -> list[Record]:
        return [self.records[int(ref.run)] for ref in wanted]
