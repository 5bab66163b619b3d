"""Run one from the repository's root with `python -m benchmarks.NAME`; `--quick` is a small run."""

from pathlib import Path

CACHE = Path(__file__).parent / ".cache"
RESULTS = Path(__file__).parent.parent / "docs" / "pictures"
