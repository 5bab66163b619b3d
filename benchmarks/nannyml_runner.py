"""NannyML's univariate drift on the scores, at its defaults. Runs in an environment of its own.

Usage: nannyml_runner.py DRAWS.npz ALERTS.npy. The first `baseline` batches are the reference.
"""

import sys

import nannyml
import numpy as np
import pandas as pd


def alerts(scores: np.ndarray, counts: np.ndarray, baseline: int) -> np.ndarray:
    days = pd.date_range("2025-01-01", periods=len(counts))

    def frame(batches: slice) -> pd.DataFrame:
        rows = np.concatenate([np.repeat(scores, batch) for batch in counts[batches]])
        return pd.DataFrame({"score": rows, "day": days[batches].repeat(counts[batches].sum(1))})

    calculator = nannyml.UnivariateDriftCalculator(
        column_names=["score"], timestamp_column_name="day", chunk_period="D"
    ).fit(frame(slice(baseline)))
    result = calculator.calculate(frame(slice(baseline, None))).filter(period="analysis").to_df()
    return result["score", "jensen_shannon", "alert"].to_numpy(bool)


if __name__ == "__main__":
    draws = np.load(sys.argv[1])
    np.save(sys.argv[2], alerts(draws["scores"], draws["counts"], int(draws["baseline"])))
