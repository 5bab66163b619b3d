"""Tell a batch with other content from the same content copied again.

The fingerprint is taken from what the scan saw, so compression, file metadata and the order of
rows do not matter.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prevops._core.histogram import Cutoff, Histogram
from prevops._core.scan import Scan


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    scores: str
    cutoffs: str
    flagged: int

    def same_content(self, other: "Fingerprint") -> bool:
        """Another model's threshold flags other rows of the same content."""
        same_flags = self.flagged == other.flagged or self.cutoffs != other.cutoffs
        return self.scores == other.scores and same_flags


def digest(value: Any) -> str:
    """A short hash of plain values that is the same on every machine."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def fingerprint(
    scans: Mapping[str | None, Scan], cutoffs: Mapping[str | None, Cutoff]
) -> Fingerprint:
    parts = [digest([version, _of(scan.whole), scan.missing]) for version, scan in scans.items()]
    parts += [
        digest([version, segment.column, segment.value, _of(histogram)])
        for version, scan in scans.items()
        for segment, histogram in scan.segments.items()
    ]
    return Fingerprint(
        scores=digest(sorted(parts)),
        cutoffs=digest(sorted((cutoff.threshold, cutoff.strict) for cutoff in cutoffs.values())),
        flagged=sum(scan.whole.flagged for scan in scans.values()),
    )


def _of(histogram: Histogram) -> str:
    content = histogram.bins.astype("<i8").tobytes() + histogram.counts.astype("<i8").tobytes()
    return hashlib.sha256(content).hexdigest()
