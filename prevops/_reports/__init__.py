"""Sentences, charts, the Evidently report and the notes in MLflow."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._reports.chart import prevalence_chart
    from prevops._reports.markdown import batch_note, message_note, overview_note, run_summary
    from prevops._reports.report import evidently_report
    from prevops._reports.scores import score_chart
    from prevops._reports.status import (
        CHARTED,
        HEADERS,
        MonitorStatus,
        status_of,
        status_page,
        worst_first,
    )
    from prevops._reports.words import (
        LOOK_ALIKES,
        MAX_CAUSES,
        brief,
        causes,
        error_rates,
        facts,
        headline,
        interval,
        lead_row,
        percent,
        remarks,
        standing,
        subject,
        warnings,
    )
else:
    __getattr__ = on_first_use(__file__)
