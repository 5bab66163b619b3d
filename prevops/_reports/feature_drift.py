"""How one column differs between a batch and the baseline, in shares that give no row away."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from evidently.legacy.calculations.stattests import jensenshannon_stat_test, wasserstein_stat_test
from evidently.legacy.core import ColumnType
from scipy.stats import chi2

MIN_ROWS = 30  # values that each sample needs
MIN_CATEGORY = 10  # rows that a category needs to be named
MAX_DISTINCT = 200  # beyond it, text is taken for ids or free text
_SHOWN = 20  # categories or bars
_LEAST_DISTANCE = 0.1  # Evidently's own threshold for both distances
_LEAST_MISSING_CHANGE = 0.05
_NO_NUMBER = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
_DECIMAL_POINT = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|0|[1-9]\d*|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?"
_DECIMAL_COMMA = r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|0|[1-9]\d*)(?:,\d*)?(?:e[-+]?\d+)?"


@dataclass(frozen=True, kw_only=True)
class FeatureDrift:
    name: str
    missing: tuple[float, float] | None = None  # in the baseline, and in the batch
    missing_moved: bool = False
    skipped: str | None = None  # why the values were not compared
    method: str = ""
    distance: float = 0.0
    threshold: float = _LEAST_DISTANCE
    shares: pd.DataFrame | None = None  # "baseline" and "batch", by category or bar's centre

    @property
    def drifted(self) -> bool:
        return self.missing_moved or self.distance >= self.threshold

    @property
    def size(self) -> float:
        """For ranking. A column that has emptied is as bad as one that has wholly moved."""
        before, now = self.missing or (0, 0)
        return max(self.distance, abs(now - before))


def feature_drift(
    name: str, baseline: pd.DataFrame, batch: pd.DataFrame, *, reveal: bool
) -> FeatureDrift:
    """`reveal` allows ids and rare values to be named."""
    for sample, called in ((batch, "batch"), (baseline, "baseline")):
        if name not in sample or sample.empty:
            return FeatureDrift(name=name, skipped=f"not in the {called}")
    texts = [_text(baseline[name]), _text(batch[name])]
    numbers = [_numbers(text) for text in texts]
    numeric = all(n is not None for n in numbers)
    before, now = [n for n in numbers if n is not None] if numeric else texts

    missing = 1 - len(before) / len(baseline), 1 - len(now) / len(batch)
    pooled = 1 - (len(before) + len(now)) / (len(baseline) + len(batch))
    error = math.sqrt(pooled * (1 - pooled) * (1 / len(baseline) + 1 / len(batch)))
    moved = abs(missing[1] - missing[0]) >= max(_LEAST_MISSING_CHANGE, 3 * error)
    found = FeatureDrift(name=name, missing=missing, missing_moved=moved)

    if min(len(before), len(now)) < MIN_ROWS:
        return replace(found, skipped=f"fewer than {MIN_ROWS} values")
    if not reveal and _identifies(before, now, numeric):
        return replace(found, skipped="looks like ids or free text")
    if numeric:
        return _compare_numbers(found, before, now)
    return _compare_categories(found, before, now, least=1 if reveal else MIN_CATEGORY)


def _text(column: pd.Series) -> pd.Series:
    """The filled cells, spelled alike whether they came from Parquet or from CSV."""
    text = column.dropna().map(str).astype(object).str.strip()
    text = text.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})
    return text[text != ""]


def _numbers(text: pd.Series) -> pd.Series | None:
    """The finite numbers, or None if the column is not numeric. A code such as 007 is not."""
    cells = text.str.lower().str.removesuffix("%")
    cells = cells[~cells.isin(_NO_NUMBER) & ~cells.str.fullmatch(r"[-+]?inf(inity)?").astype(bool)]
    spellings = [(_DECIMAL_POINT, ",", "."), (_DECIMAL_COMMA, ".", ",")]
    form, thousands, decimal = max(spellings, key=lambda s: cells.str.fullmatch(s[0]).sum())
    readable = cells.str.fullmatch(form).astype(bool)
    if readable.sum() < 0.98 * len(cells):
        return None
    numbers = cells[readable].str.replace(thousands, "").str.replace(decimal, ".").astype(float)
    return numbers[np.isfinite(numbers)]


def _identifies(before: pd.Series, now: pd.Series, numeric: bool) -> bool:
    if numeric:  # a long run of whole numbers that never repeat
        return all(len(v) >= 200 and v.is_unique and (v % 1 == 0).all() for v in (before, now))
    return any(v.nunique() > min(MAX_DISTINCT, len(v) / 2) for v in (before, now))


def _compare_numbers(found: FeatureDrift, before: pd.Series, now: pd.Series) -> FeatureDrift:
    # Outliers are single rows: they would decide the distance, and show on the axis.
    low = min(before.quantile(0.01), now.quantile(0.01))
    high = max(before.quantile(0.99), now.quantile(0.99))
    if low == high:
        low, high = min(before.min(), now.min()), max(before.max(), now.max())
    before, now = before.clip(low, high), now.clip(low, high)

    span = (high - low) or abs(high) or 1.0
    decade = 10.0 ** math.floor(math.log10(span / _SHOWN))
    width = next(decade * m for m in (1, 2, 5, 10) if decade * m * _SHOWN * 1.5 >= span)
    bars = [(v / width).add(0.5).floordiv(1) * width for v in (before, now)]
    shares = _shares(*bars).sort_index()
    if before.nunique() == 1:  # there is no spread to measure a move by
        return replace(
            _compare_categories(found, bars[0].map(str), bars[1].map(str), 1), shares=shares
        )

    # Evidently divides by the baseline's spread, but by no less than 0.001.
    spread = before.std()
    threshold = max(_LEAST_DISTANCE, 3 * math.sqrt(1 / len(before) + 1 / len(now)))
    test = wasserstein_stat_test(before / spread, now / spread, ColumnType.Numerical, threshold)
    return replace(
        found,
        method=wasserstein_stat_test.display_name,
        distance=float(test.drift_score),
        threshold=threshold,
        shares=shares,
    )


def _compare_categories(
    found: FeatureDrift, before: pd.Series, now: pd.Series, least: int
) -> FeatureDrift:
    counts = pd.concat([before, now]).value_counts()
    named = counts[counts >= least].index[:MAX_DISTINCT]
    other = " (other)"  # no stripped cell starts with a space
    before, now = before.where(before.isin(named), other), now.where(now.isin(named), other)
    shares = _shares(before, now)

    # The distance between two samples of one population, in 99 cases of 100.
    chance = chi2.ppf(0.99, max(len(shares) - 1, 1)) / 8 * (1 / len(before) + 1 / len(now))
    threshold = max(_LEAST_DISTANCE, math.sqrt(chance))
    test = jensenshannon_stat_test(before, now, ColumnType.Categorical, threshold)
    moved_most = (shares["batch"] - shares["baseline"]).abs().nlargest(_SHOWN).index
    return replace(
        found,
        method=jensenshannon_stat_test.display_name,
        distance=float(np.nan_to_num(test.drift_score)),
        threshold=threshold,
        shares=shares.loc[moved_most].sort_values("baseline", ascending=False),
    )


def _shares(before: pd.Series, now: pd.Series) -> pd.DataFrame:
    samples = {"baseline": before, "batch": now}
    return pd.DataFrame({k: v.value_counts(normalize=True) for k, v in samples.items()}).fillna(0)
