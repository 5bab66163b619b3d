"""Samples of a batch and of the baseline, made coarse enough for a report to give no row away."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import chi2

from prevops._reports.words import LOOK_ALIKES

MIN_ROWS = 30  # values that each sample needs
MIN_CATEGORY = 10  # rows that a category needs to be named
MAX_DISTINCT = 200  # beyond it, text is taken for ids or free text
_LEAST_DISTANCE = 0.1  # Evidently's own threshold for both distances
_NO_NUMBER = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
_DECIMAL_POINT = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|0|[1-9]\d*|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?"
_DECIMAL_COMMA = r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|0|[1-9]\d*)(?:,\d*)?(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Feature:
    """One column of both samples, with NaN for empty cells."""

    baseline: pd.Series
    batch: pd.Series
    is_numeric: bool
    threshold: float = _LEAST_DISTANCE  # raised for small samples, so that chance seldom passes it
    skipped: str | None = None  # why only its share of empty cells is compared


def inert(text: str) -> str:
    """Evidently reads its labels as HTML and Markdown, so markup becomes signs that look alike."""
    return text.translate(LOOK_ALIKES)


def coarsened(baseline: pd.Series, batch: pd.Series, *, reveal: bool) -> Feature:
    """`reveal` allows ids and rare values to be named."""
    texts = [_text(baseline), _text(batch)]
    numbers = [found for text in texts if (found := _numbers(text)) is not None]
    is_numeric = len(numbers) == 2
    before, now = numbers if is_numeric else texts
    error = math.sqrt(1 / max(len(before), 1) + 1 / max(len(now), 1))
    skipped, chance = None, 3 * error
    if min(len(before), len(now)) < MIN_ROWS:
        skipped = f"fewer than {MIN_ROWS} values"
    elif not reveal and _identifies(before, now, is_numeric):
        skipped = "it looks like ids or free text"
    if skipped:
        before, now, is_numeric = before.map(lambda _: "filled"), now.map(lambda _: "filled"), False
    elif is_numeric:
        before, now = _rounded(before, now)
        if before.std() < 0.001:  # the least spread that Evidently measures a move by
            before, now, is_numeric = before.map("{:.3g}".format), now.map("{:.3g}".format), False
    if not is_numeric:
        counts = pd.concat([before, now]).value_counts()
        named = counts[counts >= (1 if reveal else MIN_CATEGORY)].index[:MAX_DISTINCT]
        before, now = (v.where(v.isin(named), "(other)").map(inert) for v in (before, now))
        chance = error * math.sqrt(chi2.ppf(0.99, max(len(named), 1)) / 8)
    before, now = before.reindex(baseline.index), now.reindex(batch.index)
    return Feature(before, now, is_numeric, max(_LEAST_DISTANCE, round(chance, 2)), skipped)


def _rounded(before: pd.Series, now: pd.Series) -> list[pd.Series]:
    """To about a hundred steps. Outliers are single rows, and would decide the distance."""
    low = min(before.quantile(0.01), now.quantile(0.01))
    high = max(before.quantile(0.99), now.quantile(0.99))
    digits = 1 - round(math.log10((high - low) or abs(high) or 1) - 0.5)
    return [values.clip(low, high).round(digits) for values in (before, now)]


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
