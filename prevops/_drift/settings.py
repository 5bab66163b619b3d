"""What counts as drift: the config's `drift` keys, and the named arguments of `track`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from prevops._base import InputError, as_share

MIN_BASELINE, MAX_BASELINE = 3, 400

Limits = Sequence[float | None]  # the lowest and the highest rate


@dataclass(frozen=True, kw_only=True)
class DriftSettings:
    baseline_batches: int = 28  # 0 leaves only the limits
    min_change: float = 0.2  # relative to the normal rate
    limits: Limits | None = None

    def __post_init__(self) -> None:
        if self.limits is not None:
            object.__setattr__(self, "limits", _checked(self.limits))
        batches, change = self.baseline_batches, self.min_change
        whole = isinstance(batches, Integral) and not isinstance(batches, bool)
        if not whole or not (MIN_BASELINE <= batches <= MAX_BASELINE or batches == 0):
            raise InputError(
                f"baseline_batches is {batches!r}. Use a whole number from {MIN_BASELINE} to "
                f"{MAX_BASELINE}, or 0 to alert on limits alone."
            )
        if batches == 0 and self.limits is None:
            raise InputError(
                "baseline_batches is 0 and there are no limits, so nothing could ever alert. "
                "Set limits, or leave baseline_batches out."
            )
        if isinstance(change, bool) or not isinstance(change, Real) or not 0 <= change < 5:
            raise InputError(
                f"min_change is {change!r}. Use a share of the normal rate, at least 0 and "
                "under 5: 0.2 means a move from 5% to 6%."
            )


def _checked(limits: object) -> Limits:
    pair = list(limits) if isinstance(limits, Iterable) and not isinstance(limits, str) else []
    if len(pair) != 2 or all(end is None for end in pair):
        raise InputError(
            f"limits is {limits!r}. Give the lowest and the highest acceptable rate, such as "
            "[0.01, 0.10]. One of them may be left open, as null or None."
        )
    low, high = (None if end is None else as_share(end, "One of the limits") for end in pair)
    if low is not None and high is not None and low >= high:
        raise InputError(f"limits is [{low:g}, {high:g}]. Put the lower one first, and apart.")
    return low, high
