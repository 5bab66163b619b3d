"""The sentences that messages, MLflow, Prefect and the terminal all use. They are plain text."""

import math
from collections.abc import Sequence
from datetime import datetime

from prevops._alerts import Entry, Kind, Notification, State
from prevops._drift import Cause, DriftResult, SegmentResult
from prevops._estimation import Estimate
from prevops._labels import Key
from prevops._store import Record

MAX_CAUSES = 5
STATUSES = {
    "learning": "no drift (the normal rate is still being learned)",
    "stable": "stable",
    "inconclusive": "too few rows to tell whether it has moved",
}
METHODS = {
    "rogan-gladen": "It corrects the flagged share for validation's recall and specificity.",
    "efficient": "It compares the scores with those of validation's classes.",
    "blended": "It leans on the mean calibrated score, since label shift is in doubt.",
    "corrected": "It comes from the scores, corrected by the labels of earlier batches.",
    "audited": "It uses this batch's own labels.",
}
# For each kind of notification that says nothing of a rate: while it holds, and once it is over.
_HEADLINES: dict[Kind, tuple[str, str]] = {
    "failing": ("the monitor is failing", "the monitor failed, and works again"),
    "still-failing": ("the monitor is still failing", "the monitor failed, and works again"),
    "working": ("the monitor works again", ""),
    "waiting": ("{batch} is not being read", "{batch} was held up, and is not any more"),
    "unreadable": (
        "batch {batch} could not be read",
        "batch {batch} was held up, and has been read since",
    ),
    "copy": (
        "the rescaled copy of batch {batch} could not be written",
        "the rescaled copy of batch {batch} was written late",
    ),
    "reports": ("MLflow did not take the charts or the report", ""),
    "silence": (
        "no batch has arrived since {detail}",
        "batches stopped at {detail}, and are arriving again",
    ),
    "invalid": (
        "batch {batch} is invalid and was not measured",
        "batch {batch} was invalid, and has been mended",
    ),
    "labels": ("the labels of batch {batch} cannot be used", ""),
    "rates": ("labels up to {batch} show that the model's error rates have moved", ""),
    "misfit": ("scores fit validation worse than before in {batch}", ""),
    "fits-again": ("scores fit validation as before, as of {batch}", ""),
    "accepted": ("today's level was accepted as normal", ""),
    "mended": ("a problem with the data is over", ""),
}
LOOK_ALIKES = str.maketrans("<>*`[]&", "\u2039\u203a\u2217\u02cb\uff3b\uff3d\uff06")


def percent(share: float) -> str:
    """With a decimal, and more where a rare or near-certain rate needs them."""
    edge = min(abs(share), abs(1 - share))
    decimals = 1 if edge == 0 else min(6, max(1, -math.floor(math.log10(edge)) - 1))
    return f"{share:.{decimals}%}"


def interval(estimate: Estimate) -> str:
    return f"{percent(estimate.prevalence)} ({percent(estimate.low)} to {percent(estimate.high)})"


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


def warnings(record: Record) -> tuple[str, ...]:
    of_estimates = (
        [w for row in record.result.wholes for w in row.warnings] if record.result else []
    )
    lack = [record.not_rescaled] if record.not_rescaled else []
    return tuple(dict.fromkeys((*of_estimates, *record.warnings, *record.label_problems, *lack)))


def brief(record: Record) -> str:
    whole = record.result.whole if record.result else None
    return f"{interval(whole.best)}, {whole.status}" if whole else "invalid"


def lead_row(result: DriftResult) -> SegmentResult:
    """The rate that a batch is about: the whole's largest change in odds, or else a segment's."""
    ranks: dict[Key, int] = {
        (cause.segment, cause.class_name): n for n, cause in enumerate(result.causes)
    }

    def rank(row: SegmentResult) -> tuple[float, ...]:
        assert row.change
        new, old = (
            math.log((p + 1e-3) / (1.001 - p)) for p in (row.change.rate, row.change.reference)
        )
        return (1, ranks.get(row.key, len(ranks))) if row.segment else (0, -abs(new - old))

    return min((row for row in result.rows if row.change), key=rank, default=result.whole)


def subject(row: SegmentResult, record: Record | None = None) -> str:
    name = "adjusted prevalence" + (f" by {weight}" if (weight := _weight(record)) else "")
    return f"{name} {'of' if row.class_name else 'for'} {row.subject}" if row.subject else name


def _weight(record: Record | None) -> str | None:
    return record.source.get("weight") if record else None


def standing(record: Record, row: SegmentResult | None = None) -> str:
    """What one batch showed, to follow the monitor's name."""
    if record.result is None:
        return f"batch {record.batch} is invalid"
    row = row or lead_row(record.result)
    if (change := row.change) is None:
        rate = f"{subject(row, record)} {percent(row.best.prevalence)}"
        worse = "; scores fit validation worse than before" if row.fit_worse else ""
        return f"{rate} in {record.batch}, {STATUSES[row.status]}{worse}"
    rate, reference, rose = (
        percent(change.rate),
        percent(change.reference),
        change.rate > change.reference,
    )
    if change.rule == "limits":
        said = f"at {rate}, {'above' if rose else 'below'} the limit of {reference},"
    else:
        said = f"{'up' if rose else 'down'} from {reference} to {rate}"
    others = sum(other.change is not None for other in record.result.rows) - 1
    more = f", and {others} more drifted" if row.segment and others else ""
    doubt = ", but this is uncertain" if record.result.whole.fit_worse and not row.labels else ""
    return f"{subject(row, record)} {said} since {change.since}{more}{doubt}"


def headline(
    notification: Notification, record: Record | None, row: SegmentResult | None = None
) -> str:
    """What happened, to follow the monitor's name. `row` is the rate that it is about."""
    kind, batch = notification.kind, notification.batch
    if kind in _HEADLINES:
        said = _HEADLINES[kind][notification.over].format(batch=batch, detail=notification.detail)
        return (
            f"{said}; the last was {batch}"
            if kind == "silence" and batch and not notification.over
            else said
        )
    if record is None or record.result is None:
        return f"{kind} at batch {batch}, which has been recorded anew since"
    if kind == "recovery":
        row = row or record.result.whole
        return (
            f"recovered, {subject(row, record)} back to normal at "
            f"{percent(row.best.prevalence)} as of {batch}"
        )
    start = {"late-drift": f"in the earlier batch {batch}, ", "reminder": "alert still open, "}
    return start.get(kind, "") + standing(record, row)


def facts(record: Record, row: SegmentResult | None = None) -> dict[str, str]:
    """The figures behind a headline, all of one rate."""
    if record.result is None:
        return {}
    row = row or lead_row(record.result)
    batch, best, found = record.batch, row.best, {}
    if (change := row.change) and change.since != batch:
        found[f"Mean since {change.since}"] = percent(change.rate)
    found[f"Adjusted prevalence in {batch}"] = (
        f"{percent(best.prevalence)} (95% interval {percent(best.low)} to {percent(best.high)})"
    )
    if row.first:
        found["First reported"] = percent(row.first[0])
    if change and change.rule == "limits":
        found["Limit"] = (
            f"at {'most' if change.rate > change.reference else 'least'} "
            f"{percent(change.reference)}"
        )
    elif row.expected:
        found["Expected range for one batch"] = (
            f"{percent(row.expected.low)} to {percent(row.expected.high)}"
        )
    if row.audited and percent(row.audited.prevalence) != percent(best.prevalence):
        found["From the labels alone"] = interval(row.audited)
    weight = _weight(record)
    of = f"by {weight}, in" if weight else "of"
    found["Flagged share"] = f"{percent(best.apparent)} {of} {best.rows:,} rows"
    if best.precision is not None and best.missed is not None:
        found["Expected precision"] = (
            f"{percent(best.precision)}, with about {best.missed:,.0f} "
            f"{f'in {weight}' if weight else 'positives'} missed"
        )
    return found | {"Model": record.model}


def causes(result: DriftResult, row: SegmentResult | None = None) -> list[str]:
    """Where a change lies: in which classes and segments, and in their rates or their mix."""
    row = row or lead_row(result)
    others = [other for other in result.rows if other.change and other is not row]
    lines = []
    if (
        row.change
        and not row.segment
        and result.causes
        and result.causes[0].class_name == row.class_name
    ):
        lines = _by_segment(result.causes, row.change.rate - row.change.reference)
        others = [other for other in others if not other.segment]
    elif row.segment and row.change:
        whole = next(other for other in result.wholes if other.class_name == row.class_name)
        lines = [
            f"The change is within {row.segment}, which has "
            f"{percent(row.best.rows / whole.best.rows)} of the rows. The whole batch is at "
            f"{percent(whole.best.prevalence)}, and has not drifted."
        ]
    for other in others[:MAX_CAUSES]:
        assert other.change
        lines.append(
            f"Also {other.subject}: from {percent(other.change.reference)} to "
            f"{percent(other.change.rate)}."
        )
    # Where one class rises, the others that make room for it need not have drifted themselves.
    unusual = [
        f"Also {other.subject}: from {percent(other.expected.rate)} to "
        f"{percent(other.best.prevalence)} in this batch."
        for other in result.wholes
        if other.class_name and other.expected and not other.change and not other.is_as_expected
    ]
    return lines + (unusual[:MAX_CAUSES] if row.change else [])


def _by_segment(found: Sequence[Cause], change: float) -> list[str]:
    column = found[0].segment.column
    same = [cause for cause in found if cause.segment.column == column]
    within, mix = sum(c.within for c in same), sum(c.mix for c in same)
    if (within + mix) * change <= 0:
        return []
    kind = (
        f"in how the rows are spread over {column}"
        if abs(mix) > abs(within)
        else f"within {column} segments"
    )
    leading = [c for c in same[:MAX_CAUSES] if (c.within + c.mix) / (within + mix) >= 0.05]
    parts = (
        f"{n}. {_cause(c)}, {min((c.within + c.mix) / (within + mix), 1):.0%} of the change"
        for n, c in enumerate(leading, 1)
    )
    return [f"It is mostly a change {kind}.", *parts]


def _cause(cause: Cause) -> str:
    if cause.normal_rate is None:
        what = f"new, with {percent(cause.row_share)} of rows at a rate of {percent(cause.rate)}"
    elif abs(cause.mix) > abs(cause.within):
        what = f"share of rows {percent(cause.normal_row_share)} to {percent(cause.row_share)}"
    else:
        what = f"rate {percent(cause.normal_rate)} to {percent(cause.rate)}"
    return f"{cause.segment}: {what}"


def remarks(state: State, now: datetime) -> list[str]:
    alerts = state.alerts
    invalid = [ref.batch for ref in state.refs.values() if ref.status == "invalid"]
    said = {
        f"The last run failed: {state.failure}": alerts.failing,
        "Batches have stopped arriving.": alerts.silent,
        f"A drift alert has been open since {alerts.opened}.": alerts.drifting,
        "Scores fit validation worse than before.": alerts.misfit,
        "Labels show that the model's error rates have moved.": alerts.rates,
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
