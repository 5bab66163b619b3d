"""Which batches get an Evidently report, and that few are kept."""

from tests.sites import HIGH, NORMAL, day


def test_reports_are_kept_for_the_latest_batch_and_the_latest_alerts(site, monkeypatch):
    def report(record, validation, current, baseline, features, raw_rows):
        made.append((record.batch, len(current), len(baseline)))
        return "<html>"

    def holding():
        return sorted(r.info.run_name for r in site.runs("batch") if list_artifacts(r.info.run_id))

    made, list_artifacts = [], site.client.list_artifacts
    monkeypatch.setattr("prevops._reports.report.evidently_report", report)
    site.configure(report={"keep": 3, "features": ["id"]})
    site.step(NORMAL, HIGH, NORMAL, rows=12_000)
    assert made == [(day(2), 10_000, 10_000), (day(1), 10_000, 10_000)]
    site.step(NORMAL)
    assert holding() == [day(1), day(3)]
    site.step(HIGH, NORMAL, HIGH, NORMAL)
    assert holding() == [day(4), day(6), day(7)]
    replaced = site.runs("batch")[0].info.run_id
    site.write(7, 0.06), site.run()
    assert holding() == [day(4), day(6), day(7)] and not list_artifacts(replaced)
