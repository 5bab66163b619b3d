"""Files that match the pattern by mistake, such as sample.csv or a mistyped year.

They would sort after every real batch for good, so that no real batch were ever the newest.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from prevops._batches.batch import Batch

_LEAP = timedelta(days=45)  # more than between any two batches


def strays(batches: Sequence[Batch], now: datetime) -> dict[str, str]:
    """Of batches in order, those to leave unread, each with the reason."""
    undated = [batch for batch in batches if batch.time is None]
    if len(undated) * 2 > len(batches):
        return {}
    reasons = {batch.name: "its name holds no date, as those of the others do" for batch in undated}
    previous = None
    for batch in batches:
        if batch.time and previous and batch.time > max(now, previous) + _LEAP:
            reasons[batch.name] = "its date is far in the future"
        else:
            previous = batch.time
    return reasons
