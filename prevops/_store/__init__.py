"""A monitor's ledger, records and timeline."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._store.drafts import settle_all
    from prevops._store.ledger import Ledger, existing_ledger, open_ledger
    from prevops._store.links import address, run_page, runs_page
    from prevops._store.metrics import milliseconds, timeline_metrics
    from prevops._store.pages import (
        CHART,
        REPORT,
        SCORE_CHART,
        create_message_run,
        describe,
        find_message_run,
        log_file,
        log_report,
        remove_report,
        reports_by_age,
    )
    from prevops._store.record import ModelUsed, Record, RescaledScores
    from prevops._store.runs import ROLE
    from prevops._store.store import MemoryStore, Store
    from prevops._store.timeline import update_timeline
else:
    __getattr__ = on_first_use(__file__)
