"""What a metric's name says that it measures, and on which data."""

import re
from dataclasses import dataclass

_SPELLINGS = {
    "recall": r"recall(?:_score)?|sensitivity(?:_score)?|sens|tpr|true_?positive_?rate",
    "specificity": r"specificity(?:_score)?|spec|tnr|true_?negative_?rate",
    "fpr": r"fpr|false_?positive_?rate",
    "fnr": r"fnr|false_?negative_?rate",
    "tp": r"tp|true_?positives?",
    "fn": r"fn|false_?negatives?",
    "tn": r"tn|true_?negatives?",
    "fp": r"fp|false_?positives?",
    "positives": r"positives|(?:n|num)_pos(?:itives?)?",
    "negatives": r"negatives|(?:n|num)_neg(?:atives?)?",
    "threshold": r"(?:decision_|classification_|probability_|score_)?(?:threshold|cut_?off)",
}
_MEASURE = re.compile(
    # MLflow's evaluation joins its prefix to the counts with no separator.
    r"(?:(?<![^_])|(?=(?:true|false)_))(?:"
    + "|".join(f"(?P<{measure}>{spelling})" for measure, spelling in _SPELLINGS.items())
    + r")(?![^_])"
)
_HELD_OUT = {"val", "valid", "validation", "test", "eval", "evaluation", "holdout", "dev", "oof"}
_NEUTRAL = {"metric", "metrics", "binary", "final", "best", "optimal", "cv", "pct", "percent"}
_TRAINING = {"train", "training", "trainset", "trn"}


@dataclass(frozen=True)
class Name:
    """`val_tpr` measures recall, and is qualified by `val`."""

    measure: str
    qualifier: tuple[str, ...]

    @property
    def held_out(self) -> bool:
        return bool(_HELD_OUT.intersection(self.qualifier))

    @property
    def usual(self) -> bool:
        """False for `recall_macro`, `baseline_recall` and autolog's `recall_score_X_val`."""
        return _HELD_OUT.union(_NEUTRAL).issuperset(self.qualifier)


def read_name(key: str) -> Name | None:
    plain = "_".join(_words(key))
    match = _MEASURE.search(plain)
    if not match or not match.lastgroup:
        return None
    return Name(match.lastgroup, _words(f"{plain[: match.start()]}_{plain[match.end() :]}"))


def about_training(text: str) -> bool:
    """Whether a metric's or a data set's name says that the model was trained on those rows."""
    name = read_name(text)
    return bool(_TRAINING.intersection(name.qualifier if name else _words(text)))


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()))
