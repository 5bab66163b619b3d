"""The sentences that Slack, MLflow, Prefect and the terminal all use. They are plain text."""

import math
from datetime import datetime

from prevops._alerts import Entry, Notification, State
from prevops._drift import Cause, DriftResult, SegmentResult
from prevops._estimation import Estimate
from prevops._store import Record

MAX_CAUSES = 5
_NEAR = 0.3  # of the normal rate


def percent(share: float) -> str:
    """With a decimal, and more where a rare or near-certain rate needs them."""
    edge = min(abs(share), abs(1 - share))
    decimals = 1 if edge == 0 else min(6, max(1, -math.floor(math.log10(edge)) - 1))
    return f"{share:.{decimals}%}"


def interval(estimate: Estimate) -> str:
    return f"{percent(estimate.prevalence)} ({percent(estimate.low)} to {percent(estimate.high)})"


def expected(row: SegmentResult) -> str:
    if row.change and row.change.rule == "limits":
        side = "most" if row.change.rate > row.change.reference else "least"
        return f"at {side} {percent(row.change.reference)}"
    if normal := row.expected:
        return f"{percent(normal.rate)} ({percent(normal.low)} to {percent(normal.high)})"
    return percent(row.change.reference) if row.change else "still being learned"


def is_doubtful(row: SegmentResult) -> bool:
    return row.estimate.fits is False and not row.audited


def brief(record: Record) -> str:
    whole = record.result.whole if record.result else None
    return f"{interval(whole.best)}, {whole.status}" if whole else "invalid"


def standing(record: Record) -> str:
    """What one batch showed, to follow the monitor's name."""
    result = record.result
    if result is None:
        return f"batch {record.batch} is invalid"
    whole = result.whole
    if is_doubtful(whole):
        return _misfit(result)
    if result.drifted:
        return _drift(result)
    return f"true rate {percent(whole.best.prevalence)} in {record.batch}, {whole.status}"


def headline(notification: Notification, record: Record | None) -> str:
    """What changed, by how much and since when, to follow the monitor's name."""
    result = record.result if record else None
    match notification.kind:
        case "failing" | "still-failing" if notification.over:
            return "the monitor failed, and works again"
        case "failing":
            return "the monitor is failing"
        case "still-failing":
            return "the monitor is still failing"
        case "working":
            return "the monitor works again"
        case "waiting" if notification.over:
            return f"{notification.batch} was held up, and is not any more"
        case "unreadable" if notification.over:
            return f"batch {notification.batch} was held up, and has been read since"
        case "unreadable":
            return f"batch {notification.batch} could not be read"
        case "waiting":
            return f"{notification.batch} is not being read"
        case "copy":
            outcome = "was written late" if notification.over else "could not be written"
            return f"the rescaled copy of batch {notification.batch} {outcome}"
        case "reports":
            return "MLflow did not take the charts or the report"
        case "silence" if notification.over:
            return f"batches stopped at {notification.detail}, and are arriving again"
        case "invalid" if notification.over:
            return f"batch {notification.batch} was invalid, and has been mended"
        case "silence":
            last = f"; the last was {notification.batch}" if notification.batch else ""
            return f"no batch has arrived since {notification.detail}{last}"
        case "invalid":
            return f"batch {notification.batch} is invalid and was not measured"
        case "labels":
            return f"the audit labels of batch {notification.batch} cannot be used"
        case "rates":
            return f"audits up to {notification.batch} show that the model's error rates have moved"
        case "fits-again":
            return f"scores fit validation again as of {notification.batch}"
    if record is None or result is None:
        return f"{notification.kind} at batch {notification.batch}, since recorded anew"
    if notification.kind == "recovery":
        return _recovery(result)
    if notification.kind == "misfit":
        return _misfit(result)
    if notification.kind == "late-drift":
        return f"in the earlier batch {record.batch}, {standing(record)}"
    if notification.kind == "reminder":
        return f"alert still open, {standing(record)}"
    return standing(record)


def _recovery(result: DriftResult) -> str:
    rate, normal = result.whole.best.prevalence, result.whole.expected
    if normal and abs(rate - normal.rate) > _NEAR * normal.rate:  # in a stream that swings widely
        return (
            f"recovered as of {result.batch}, whose {percent(rate)} cannot be told from the "
            f"usual swings around {percent(normal.rate)}"
        )
    return f"recovered, true rate back to normal at {percent(rate)} as of {result.batch}"


def _misfit(result: DriftResult) -> str:
    whole = result.whole
    start = f"scores no longer fit validation in {result.batch}"
    if whole.audited:
        return f"{start}; audit labels put the true rate at {percent(whole.audited.prevalence)}"
    usual = ""
    if change := whole.change:
        side = "above" if change.rate > change.reference else "below"
        usual = f", {side} {percent(change.reference)} since {change.since},"
    return f"{start}; the estimate of {percent(whole.estimate.prevalence)}{usual} cannot be trusted"


def _drift(result: DriftResult) -> str:
    rank = {cause.segment: n for n, cause in enumerate(result.causes)}
    drifted = [(row.segment, row.change) for row in result.rows if row.change]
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


def causes(result: DriftResult) -> list[str]:
    """Whether the mix of segments moved or the rates within them, then the leading segments."""
    if not result.causes:
        return []
    column = result.causes[0].segment.column
    same_column = [cause for cause in result.causes if cause.segment.column == column]
    within, mix = sum(c.within for c in same_column), sum(c.mix for c in same_column)
    kind = "in the mix of" if abs(mix) > abs(within) else "within"
    verdict = (
        f"Mostly a change {kind} {column} segments: {_points(within)} from their own rates, "
        f"{_points(mix)} from their mix."
    )
    ranked = enumerate(result.causes[:MAX_CAUSES], 1)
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
    if record.result is None:
        return {}
    whole = record.result.whole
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
    whole = record.result.whole if record.result else None
    of_estimates = whole.warnings if whole else ()
    lack = [record.not_rescaled] if record.not_rescaled else []
    return tuple(dict.fromkeys((*of_estimates, *record.warnings, *record.label_problems, *lack)))


def remarks(state: State, now: datetime) -> list[str]:
    alerts = state.alerts
    invalid = [filed.batch for filed in state.filed.values() if filed.status == "invalid"]
    said = {
        "The last run failed.": alerts.failing,
        "Batches have stopped arriving.": alerts.silent,
        f"A drift alert has been open since {alerts.opened}.": alerts.drifting,
        "Scores have stopped fitting validation.": alerts.misfit,
        "Audits show that the model's error rates have moved.": alerts.rates,
        f"Invalid batches ({len(invalid)}): {', '.join(invalid[-5:])}.": invalid,
        f"Not being read: {', '.join(sorted(state.overdue)[-5:])}.": state.overdue,
        "Some rescaled copies are still to be written.": any(f.copy_due for f in state.valid),
        "A message is waiting to be sent.": state.pending,
    }
    lines = [line for line, holds in said.items() if holds]
    if state.mute and state.muted(now):
        lines.append(f"Muted until {state.mute.mute_until:%Y-%m-%d %H:%M} UTC{_why(state.mute)}.")
    if state.accept:
        lines.append(
            f"A new normal was accepted on {state.accept.at:%Y-%m-%d}{_why(state.accept)}."
        )
    return lines


def _why(entry: Entry) -> str:
    return f" ({entry.note})" if entry.note else ""
