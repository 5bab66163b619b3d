"""One series against its baseline: when a drift episode starts, holds and ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

import numpy as np

from prevops._base import Floats
from prevops._drift.baseline import Baseline
from prevops._drift.regression import Mask, Regression, fit
from prevops._drift.result import Change, DetectorState, Expected, Status
from prevops._drift.series import Point, label_observation, mean_rate, points_since
from prevops._drift.settings import DriftSettings
from prevops._estimation import clipped

LONGEST_WINDOW = 28
LEVEL = 0.001  # of each window's two-sided test
MARGIN = 2.0  # standard errors by which a change must pass min_change
HOLD = 0.95  # the share of the bar for starting an episode that keeps it going
RETURN_ERRORS = 3.0
DOUBTFUL_BATCHES = 3  # after an episode has faded
_LONG_WEEKEND = timedelta(days=3)


@dataclass(frozen=True, kw_only=True)
class Decision:
    status: Status
    baseline: Baseline
    state: DetectorState = field(default_factory=DetectorState)
    expected: Expected | None = None
    change: Change | None = None


@dataclass(frozen=True)
class Case:
    """A series' present batch, and its recent ones."""

    point: Point
    recent: Sequence[Point]
    settings: DriftSettings
    tests: int  # how many series share one budget of false alerts


def against_baseline(case: Case, baseline: Baseline) -> Decision:
    """The decision's baseline has not learned the present batch yet."""
    if not baseline.points:
        tiny = _tiny(case.point, case.point.row.best.prevalence)
        return Decision(status="inconclusive" if tiny else _calm(case, baseline), baseline=baseline)
    # Batches from before an accept say nothing of the level.
    case = replace(case, recent=points_since(case.recent, baseline.points[0].batch))
    last = case.recent[-1] if case.recent else None
    # A drifted batch is in the baseline only if it was accepted.
    if last is None or last.row.memory.since is None or last in baseline.points:
        return _watch(case, baseline, _drifted_before(case.recent))
    return _follow(case, baseline, points_since(case.recent, last.row.memory.since))


def critical_value(degrees_of_freedom: Floats, tests: int) -> Floats:
    """The standard errors at which the mean of a window is significant."""
    from scipy.special import stdtrit

    return -stdtrit(degrees_of_freedom, LEVEL / tests / 2)


def _watch(case: Case, baseline: Baseline, drifted: set[Point]) -> Decision:
    """Look for the start of an episode. No window reaches into an earlier one."""
    regressions = _regressions(case, baseline, drifted)
    since_drift = next(
        (i for i, past in enumerate(reversed(case.recent)) if past in drifted), len(case.recent)
    )
    eligible = {case.point, *case.recent[len(case.recent) - since_drift :][1 - LONGEST_WINDOW :]}
    for regression in regressions:
        # A level takes three batches, or one whose noise is known from before an accept.
        before = len(baseline.former) + 1 if baseline.former else 3
        longest = min(len(eligible & set(regression.points)), len(regression.points) - before)
        if longest < 1:
            continue
        windows = regression.last(np.arange(1, longest + 1))
        shares, errors = _shares_of_bar(case, regression, windows, ~windows)
        alerting = np.abs(shares) >= 1
        if alerting.any():
            best = int(np.argmax(alerting * errors))
            window = regression.points[-best - 1 :]
            state = DetectorState(since=window[0].batch, rising=bool(shares[best] > 0))
            return _drifted(regression, len(window), state, baseline.without(window))
    scores = regressions[-1]
    doubt = any(past.row.memory.faded for past in case.recent[-DOUBTFUL_BATCHES:])
    return Decision(
        status="inconclusive" if _tiny(case.point, scores.normal) else _calm(case, baseline),
        baseline=baseline,
        state=DetectorState(doubt=doubt),
        expected=_expected(scores, 1),
    )


def _follow(case: Case, baseline: Baseline, episode: Sequence[Point]) -> Decision:
    """An open episode goes on, ends in a return to normal, or fades for want of evidence."""
    drifted, state = _drifted_before(case.recent), episode[-1].row.memory
    direction, members = 1 if state.rising else -1, {*episode, case.point}
    returned = False
    for regression in _regressions(case, baseline, drifted - members):
        length = len(members & set(regression.points))
        if length == len(regression.points):
            continue
        held = _drifted(regression, length, state, baseline)
        tiny, weights = _tiny(case.point, regression.normal), regression.weights[-length:]
        if tiny and length > 1 and weights[-1] < weights[:-1].mean() / 10:
            return replace(held, status="inconclusive", change=None)
        window = regression.last([length])
        if _returned(case, regression, length, direction):
            returned = True
        elif _shares_of_bar(case, regression, window, ~window)[0][0] * direction >= HOLD:
            return held
    size = case.settings.baseline_batches
    # A short episode while learning may have been the first sight of a weekend.
    start, end = episode[0].time, episode[-1].time
    is_short = end - start < _LONG_WEEKEND if start and end else len(episode) < 3
    if not returned or is_short:
        for past in episode:
            baseline = baseline.learn(past, size)
    # Among tiny batches no later one is conclusive, so this one has to announce the end.
    faded = not returned and not tiny
    after = _watch(case, baseline, drifted - members if faded else drifted)
    if after.state.since:
        return after
    return replace(
        after, status=_calm(case, baseline), state=DetectorState(faded=faded, doubt=faded)
    )


def _shares_of_bar(
    case: Case, regression: Regression, windows: Mask, references: Mask
) -> tuple[Floats, Floats]:
    """Each window's change as a signed share of the least that alerts, and in standard errors."""
    predictions = regression.predictions(windows, references)
    contrasts = regression.means(windows) - predictions
    change = regression.differences(contrasts)
    least = case.settings.min_change * regression.unit
    critical = critical_value(change.degrees_of_freedom, case.tests)
    bar = np.maximum(critical * change.error, least + MARGIN * change.error)
    direction = np.sign(change.size)
    # An alert says that the adjusted prevalence has moved, so the scores alone are not enough.
    least_shown = case.settings.min_change * min(regression.normal, 1 - regression.normal)
    shown = direction * (contrasts @ regression.reported) > least_shown / 4
    normal = predictions @ regression.reported
    possible = _largest_move_by_labels(regression, windows, normal, direction) >= least_shown * HOLD
    # Labels that may lack positives are no ground for a fall, and neither is an estimate from them.
    possible &= (direction > 0) | (not (case.point.row.incomplete and case.point.row.combined))
    return shown * possible * change.size / bar, np.abs(change.size) / change.error


def _largest_move_by_labels(
    regression: Regression, windows: Mask, normal: Floats, direction: Floats
) -> Floats:
    """The far end of the 95% interval for the move of each window's labelled batches."""
    first = int(windows.any(axis=0).argmax())
    labels = [point.row.labels for point in regression.points[first:]]
    if not any(labels):
        return np.full(len(windows), np.inf)
    weights = windows[:, first:] * np.array([own.rows if own else 0 for own in labels])
    totals = weights.sum(axis=1)
    weights = weights / np.maximum(totals, 1)[:, None]
    rates = np.array([own.prevalence if own else 0 for own in labels])
    reach = np.array([max(o.high - o.prevalence, o.prevalence - o.low) if o else 0 for o in labels])
    move = direction * (weights @ rates - normal) + np.sqrt(weights**2 @ reach**2)
    return np.where(totals > 0, move, np.inf)


def _returned(case: Case, regression: Regression, length: int, direction: int) -> bool:
    """Whether some last batches are back near normal, and clearly off the episode's level."""
    if length < 2:
        return False
    episode, windows = regression.last([length]), regression.last(np.arange(1, length))
    latest = regression.contrasts(windows, ~episode)
    step = regression.differences(latest - regression.contrasts(episode & ~windows, ~episode))
    excess = direction * (latest @ regression.values)
    near = excess < np.maximum(HOLD * case.settings.min_change * regression.unit, step.error)
    return bool((near & (-direction * step.size > RETURN_ERRORS * step.error)).any())


def _regressions(case: Case, baseline: Baseline, left_out: set[Point]) -> list[Regression]:
    """That of the labels, where this batch and enough earlier ones have some, then the scores'."""
    own, former = set(baseline.points), set(baseline.former)
    older = sorted((own | former) - set(case.recent), key=lambda past: past.number)
    points = [*older, *(p for p in case.recent if p in own or p not in left_out), case.point]

    def marks(points: Sequence[Point], members: set[Point]) -> Mask:
        return np.array([point in members for point in points])

    observations = [point.observation for point in points]
    scores = fit(points, observations, marks(points, own), marks(points, former))
    labelled = [point for point in points if point.row.labels]
    calm = {point for point in labelled[:-1] if not point.row.memory.since} - former
    normal = own & set(labelled) if len(own & set(labelled)) >= 3 else calm
    if case.point not in labelled or len(normal) < 3:
        return [scores]
    observations = [label_observation(p, p.row.labels) for p in labelled if p.row.labels]
    return [fit(labelled, observations, marks(labelled, normal), marks(labelled, former)), scores]


def _drifted_before(recent: Sequence[Point]) -> set[Point]:
    """The batches of earlier episodes, but for those that faded and may yet prove real."""
    drifted: set[Point] = set()
    faded = False
    for position, past in reversed(list(enumerate(recent))):
        since = past.row.memory.since
        if since is None:
            faded = past.row.memory.faded
        if since and not faded and past not in drifted:
            drifted.update(points_since(recent[: position + 1], since))
        elif past.row.change and past.row.change.rule == "limits":
            drifted.add(past)
    return drifted


def _drifted(
    regression: Regression, length: int, state: DetectorState, baseline: Baseline
) -> Decision:
    window, points = regression.last([length]), regression.points[-length:]
    normal = regression.predictions(window, ~window)[0] @ regression.reported
    change = Change(
        rule="baseline",
        since=state.since or points[0].batch,
        rate=mean_rate(points),
        reference=clipped(normal),
    )
    return Decision(
        status="drifted",
        baseline=baseline,
        state=state,
        expected=_expected(regression, length),
        change=change,
    )


def _expected(regression: Regression, length: int) -> Expected:
    """The 95% prediction interval for the present batch, from those before the last `length`."""
    from scipy.special import stdtrit

    present, reference = regression.last([1]), ~regression.last([length])
    rate = clipped(regression.predictions(present, reference)[0] @ regression.reported)
    unchanged = replace(regression, values=np.zeros_like(regression.values))
    spread = unchanged.differences(regression.contrasts(present, reference))
    reach = stdtrit(spread.degrees_of_freedom[0], 0.975) * spread.error[0] * regression.slope
    # The arcsine scale keeps the range within 0 and 1, and skews it as rates are skewed.
    angle = math.asin(math.sqrt(rate))
    turn = reach / (2 * math.sqrt(max(rate * (1 - rate), reach / 4)))
    low, high = max(angle - turn, 0), min(angle + turn, math.pi / 2)
    return Expected(
        rate=rate, low=min(math.sin(low) ** 2, rate), high=max(math.sin(high) ** 2, rate)
    )


def _tiny(point: Point, normal: float) -> bool:
    """Whether sampling alone would hide a doubling, counted as at least 2 and at most 20 points."""
    error = math.sqrt(point.sampling_variance(normal))
    return 2 * error > min(max(min(normal, 1 - normal), 0.02), 0.2)


def _calm(case: Case, baseline: Baseline) -> Status:
    return "stable" if baseline.learned or not case.settings.baseline_batches else "learning"
