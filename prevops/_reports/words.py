"""The sentences that Slack, MLflow, Prefect and the terminal all use. They are plain text."""

import math

from prevops._core.alerts import Notice
from prevops._core.judgement import Cause, Judgement, Row
from prevops._core.record import Record
from prevops._core.result import Estimate

MAX_CAUSES = 5
_NEAR = 0.3  # of the normal rate


def percent(share: float) -> str:
    """With a decimal, and more where a rare or near-certain rate needs them."""
    edge = min(abs(share), abs(1 - share))
    decimals = 1 if edge == 0 else min(6, max(1, -math.floor(math.log10(edge)) - 1))
    return f"{share:.{decimals}%}"


def interval(estimate: Estimate) -> str:
    return f"{percent(estimate.prevalence)} ({percent(estimate.low)} to {percent(estimate.high)})"


def expected(row: Row) -> str:
    if row.change and row.change.rule == "limits":
        side = "most" if row.change.rate > row.change.reference else "least"
        return f"at {side} {percent(row.change.reference)}"
    if normal := row.expected:
        return f"{percent(normal.rate)} ({percent(normal.low)} to {percent(normal.high)})"
    return percent(row.change.reference) if row.change else "still being learned"


def is_doubtful(row: Row) -> bool:
    return row.estimate.fits is False and not row.audited


def brief(record: Record) -> str:
    whole = record.judgement.whole if record.judgement else None
    return f"{interval(whole.best)}, {whole.status}" if whole else "invalid"


def standing(record: Record) -> str:
    """What one batch showed, to follow the monitor's name."""
    judgement = record.judgement
    if judgement is None:
        return f"batch {record.batch} is invalid"
    whole = judgement.whole
    if is_doubtful(whole):
        return _misfit(judgement)
    if judgement.drifted:
        return _drift(judgement)
    return f"true rate {percent(whole.best.prevalence)} in {record.batch}, {whole.status}"


def headline(notice: Notice, record: Record | None) -> str:
    """What changed, by how much and since when, to follow the monitor's name."""
    judgement = record.judgement if record else None
    match notice.kind:
        case "failing" | "still-failing" if notice.over:
            return "the monitor failed, and works again"
        case "failing":
            return "the monitor is failing"
        case "still-failing":
            return "the monitor is still failing"
        case "working":
            return "the monitor works again"
        case "waiting" if notice.over:
            return f"{notice.batch} was held up, and is not any more"
        case "unreadable" if notice.over:
            return f"batch {notice.batch} was held up, and has been read since"
        case "unreadable":
            return f"batch {notice.batch} could not be read"
        case "waiting":
            return f"{notice.batch} is not being read"
        case "copy":
            outcome = "was written late" if notice.over else "could not be written"
            return f"the rescaled copy of batch {notice.batch} {outcome}"
        case "reports":
            return "MLflow did not take the charts or the report"
        case "silence" if notice.over:
            return f"batches stopped at {notice.detail}, and are arriving again"
        case "invalid" if notice.over:
            return f"batch {notice.batch} was invalid, and has been mended"
        case "silence":
            last = f"; the last was {notice.batch}" if notice.batch else ""
            return f"no batch has arrived since {notice.detail}{last}"
        case "invalid":
            return f"batch {notice.batch} is invalid and was not measured"
        case "labels":
            return f"the audit labels of batch {notice.batch} cannot be used"
        case "rates":
            return f"audits up to {notice.batch} show that the model's error rates have moved"
        case "fits-again":
            return f"scores fit validation again as of {notice.batch}"
    if record is None or judgement is None:
        return f"{notice.kind} at batch {notice.batch}, whose record has been replaced since"
    if notice.kind == "recovery":
        return _recovery(judgement)
    if notice.kind == "misfit":
        return _misfit(judgement)
    if notice.kind == "late-drift":
        return f"in the earlier batch {record.batch}, {standing(record)}"
    if notice.kind == "reminder":
        return f"alert still open, {standing(record)}"
    return standing(record)


def _recovery(judgement: Judgement) -> str:
    rate, normal = judgement.whole.best.prevalence, judgement.whole.expected
    if normal and abs(rate - normal.rate) > _NEAR * normal.rate:  # in a stream that swings widely
        return (
            f"recovered as of {judgement.batch}, whose {percent(rate)} cannot be told from the "
            f"usual swings around {percent(normal.rate)}"
        )
    return f"recovered, true rate back to normal at {percent(rate)} as of {judgement.batch}"


def _misfit(judgement: Judgement) -> str:
    whole = judgement.whole
    start = f"scores no longer fit validation in {judgement.batch}"
    if whole.audited:
        return f"{start}; audit labels put the true rate at {percent(whole.audited.prevalence)}"
    usual = ""
    if change := whole.change:
        side = "above" if change.rate > change.reference else "below"
        usual = f", {side} {percent(change.reference)} since {change.since},"
    return f"{start}; the estimate of {percent(whole.estimate.prevalence)}{usual} cannot be trusted"


def _drift(judgement: Judgement) -> str:
    rank = {cause.segment: n for n, cause in enumerate(judgement.causes)}
    drifted = [(row.segment, row.change) for row in judgement.rows if row.change]
    segment, change = min(drifted, key=lambda d: rank.get(d[0], len(rank)) if d[0] else -1)
    subject = f"true rate for {segment}" if segment else "true rate"
    rate, reference = percent(change.rate), percent(change.reference)
    rose = change.rate > change.reference
    if change.rule == "limits":
        side = "above" if rose else "below"
        said = f"{subject} at {rate}, {side} the limit of {reference}, since {change.since}"
    else:
        said = (
            f"{subject} {'up' if rose else 'down'} from {reference} to {rate} since {change.since}"
        )
    others = len(drifted) - 1
    return f"{said}, and {others} more drifted" if segment and others else said


def causes(judgement: Judgement) -> list[str]:
    """Whether the mix of segments moved or the rates within them, then the leading segments."""
    if not judgement.causes:
        return []
    column = judgement.causes[0].segment.column
    same_column = [cause for cause in judgement.causes if cause.segment.column == column]
    within, mix = sum(c.within for c in same_column), sum(c.mix for c in same_column)
    kind = "in the mix of" if abs(mix) > abs(within) else "within"
    verdict = (
        f"Mostly a change {kind} {column} segments: {_points(within)} from their own rates, "
        f"{_points(mix)} from their mix."
    )
    ranked = enumerate(judgement.causes[:MAX_CAUSES], 1)
    return [verdict, *(f"{n}. {_cause(cause)}" for n, cause in ranked)]


def _cause(cause: Cause) -> str:
    if cause.normal_rate is None:
        what = f"new, with {percent(cause.row_share)} of rows at a rate of {percent(cause.rate)}"
    elif abs(cause.mix) > abs(cause.within):
        what = f"share of rows {percent(cause.normal_row_share)} to {percent(cause.row_share)}"
    else:
        what = f"rate {percent(cause.normal_rate)} to {percent(cause.rate)}"
    return f"{cause.segment}: {what} ({_points(cause.within + cause.mix)})"


def _points(difference: float) -> str:
    return f"{difference * 100:+z.2f} points"


def error_rates(record: Record) -> list[str]:
    rates, model = record.rates, record.models[0]
    if rates is None:
        return []
    measured = (
        ("Recall", rates.recall, rates.recall_low, rates.recall_high, model.recall),
        (
            "Specificity",
            rates.specificity,
            rates.specificity_low,
            rates.specificity_high,
            model.specificity,
        ),
    )
    return [
        f"{name} is {percent(now)} ({percent(low)} to {percent(high)}) in {rates.labels:,} recent "
        f"labels, and was {percent(then)} in validation."
        for name, now, low, high, then in measured
        if now is not None and low is not None and high is not None
    ]


def facts(record: Record) -> dict[str, str]:
    if record.judgement is None:
        return {}
    whole = record.judgement.whole
    audited = {"Audited rate (95% interval)": interval(whole.audited)} if whole.audited else {}
    return {
        "Adjusted rate (95% interval)": interval(whole.estimate),
        **audited,
        "Expected": expected(whole),
        "Raw flagged share": percent(whole.estimate.apparent),
        "Batch": f"{record.batch}, {whole.estimate.rows:,} rows",
        "Model": record.model,
    }


def warnings(record: Record) -> tuple[str, ...]:
    whole = record.judgement.whole if record.judgement else None
    of_estimates = (
        [w for e in (whole.estimate, whole.audited) if e for w in e.warnings] if whole else []
    )
    lack = [record.not_rescaled] if record.not_rescaled else []
    return tuple(dict.fromkeys((*of_estimates, *record.warnings, *record.label_problems, *lack)))
