"""What `prevops check` says of the model and of what the monitor can see."""

from collections.abc import Collection, Iterator, Sequence

from prevops._base import Segment
from prevops._drift import Detectable
from prevops._estimation import Validation
from prevops._models import ResolvedModel
from prevops._reports import percent


class Doubt(str):
    """A line that is no failure, but that the user should look at."""


def model_lines(model: ResolvedModel) -> Iterator[str]:
    validation = model.validation
    positives = f" on {validation.positives:,} positives" if validation.positives else ""
    negatives = f" on {validation.negatives:,} negatives" if validation.negatives else ""
    flagged = f"score {'>' if validation.cutoff.strict else '>='} {validation.cutoff.threshold:g}"
    assumed = " (assumed, as in scikit-learn's predict)" if validation.threshold_assumed else ""
    base_rate = percent(validation.base_rate) if validation.base_rate else "unknown"
    inferred = " (inferred from validation scores)" if validation.base_rate_inferred else ""
    yield f"{model.label}, from {model.origin}"
    if classes := validation.multiclass:
        yield f"classes         {', '.join(classes.names)}"
        for pair in classes.indistinct[:10]:
            yield Doubt("Validation cannot tell {!r} from {!r}.".format(*pair))
        return
    yield f"positive class  {model.positive_class}"
    yield f"recall          {validation.recall:.4f}{positives}"
    yield f"specificity     {validation.specificity:.4f}{negatives}"
    yield f"flagged when    {flagged}{assumed}"
    yield f"base rate       {base_rate}{inferred}"
    yield from map(Doubt, model.notes)
    if not validation.classes:
        yield "With prevops.log_validation, estimates would be tighter and their fit checked."


def segment_lines(
    columns: Sequence[str], segments: Collection[Segment], validation: Validation
) -> Iterator[str]:
    for column in columns:
        borrows = [validation.for_segment(s)[1] for s in segments if s.column == column]
        yield (
            f"Segments of {column!r}: {len(borrows)}, of which {sum(borrows)} borrow the overall "
            "error rates."
        )


def detectable_lines(found: Detectable, rate: float, rows: int, min_change: float) -> Iterator[str]:
    yield f"From {percent(rate)} in batches of {rows:,} rows, it catches 4 times in 5 a rise"
    for rise, when in ((found.one_batch, "in one batch"), (found.within_14, "within 14 batches")):
        yield f"  to {percent(rise)} {when}" if rise else f"  to no level {when}"
    yield "That is at best: variation between batches hides more."
    if found.within_14 is None:
        yield Doubt("This monitor cannot detect a rise.")
    if found.at_min_change:
        yield f"To catch less, lower drift.min_change from {min_change:g}."
    if found.validation_share is None:
        yield "Validation's class sizes are unknown, so the worth of more labels is too."
    elif found.helps == "validation labels":
        yield (
            "More validation labels would help the estimate most: they cause "
            f"{found.validation_share:.0%} of its variance. Only larger batches catch smaller "
            "changes from the baseline."
        )
    else:
        yield (
            "Larger batches would help most: validation labels cause only "
            f"{found.validation_share:.0%} of the estimate's variance."
        )
