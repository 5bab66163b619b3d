"""The one sequence of steps, and an operator's decisions."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._monitor.api import (
        accept,
        accept_source,
        announce,
        compare_periods,
        current_status,
        load_to_run,
        mute,
        recorded,
        started,
    )
    from prevops._monitor.audit import Drawn, draw_audit, labels_of
    from prevops._monitor.backfill import BatchRange, batch_range
    from prevops._monitor.intake import needs_work
    from prevops._monitor.labels import label_etags
    from prevops._monitor.loop import Outcome, Steps, directly, record_batches
    from prevops._monitor.measure import estimated, outdated, scan, with_classes
    from prevops._monitor.monitor import Monitor, monitor_on, now
    from prevops._monitor.outputs.rescaled import rescalers
    from prevops._monitor.provenance import check_source
    from prevops._monitor.sequence import dry_run, run_once
    from prevops._monitor.table import as_frame, frame_of, invalid_row, result_rows, rows_of
else:
    __getattr__ = on_first_use(__file__)
