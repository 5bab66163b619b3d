"""Recompute a range of batches as a Prefect flow run, with no messages.

python flows/backfill.py prevops.yaml 2026-03-01 2026-03-31
"""

import sys

from prevops.flows import backfill

if __name__ == "__main__":
    changed = backfill(*sys.argv[1:])
    print(changed[["batch", "segment", "prevalence", "low", "high", "status"]].to_string())
