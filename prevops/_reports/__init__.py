"""Sentences, charts, the Evidently report and the notes in MLflow."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._reports.chart import prevalence_chart
    from prevops._reports.markdown import batch_note, run_summary, timeline_note
    from prevops._reports.report import evidently_report
    from prevops._reports.scores import score_chart
    from prevops._reports.words import brief, headline, interval, percent, remarks, warnings
else:
    __getattr__ = on_first_use(__file__)
