"""Which batches get an Evidently report, and that few are kept."""

from pathlib import Path

from tests.sites import HIGH, NORMAL, day


def test_each_alert_has_a_report_and_an_old_one_leaves_a_note(site, monkeypatch, wait):
    def report(record, validation, current, baseline, features, raw_rows):
        made.append((record.batch, len(current), len(baseline)))
        return f"report of {record.batch}"

    def pages(role):
        folders = [run.info.artifact_uri.removeprefix("file://") for run in site.runs(role)]
        return [Path(folder, "report.html").read_text() for folder in folders]

    made = []
    monkeypatch.setattr("prevops._reports.report.evidently_report", report)
    site.configure(report={"keep": 1, "features": ["id"]})
    site.step(NORMAL, HIGH, rows=12_000)
    assert made == [(day(1), 10_000, 10_000)]
    site.step(HIGH, rows=12_000)
    assert pages("message") == pages("overview") == [f"report of {day(1)}"]
    wait(days=1), site.step(HIGH, rows=12_000)
    assert pages("overview") == [f"report of {day(3)}"]
    wait(hours=1), site.step(NORMAL, rows=12_000)
    newer, older = pages("message")
    assert newer == f"report of {day(4)}" and "removed to save space" in older
