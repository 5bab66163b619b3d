"""`prevops estimate`. With rates given, it loads neither MLflow nor pandas."""

import json
import os
import re
import sys
from argparse import Namespace
from dataclasses import asdict, replace

from prevops._base import ConfigError, InputError, PrevopsError
from prevops._drift import LONG_AFTER, Mirrored, ModelSlice, estimate_rows
from prevops._estimation import (
    Estimate,
    Validation,
    mirrored_error,
    other_cutoff,
    validation_from_rates,
)
from prevops._scan import scan_batch
from prevops._sources import single_file

_SOURCE = (
    "score",
    "prediction",
    "positive",
    "negative",
    "scale",
    "columns",
    "sheet",
    "max_missing",
    "weight",
)
_RATES = ("recall", "specificity", "positives", "negatives")
_FIT = {True: "fits validation", False: "does NOT fit validation", None: "not tested"}


def estimate_command(args: Namespace) -> int:
    try:
        estimates = _estimate(args)
    except PrevopsError as error:
        raise type(error)(_as_flags(str(error))) from None
    if args.json:
        found = {name: asdict(estimate) for name, estimate in estimates.items()}
        print(json.dumps(found.get(None, found), indent=2, allow_nan=False))
        return 0
    for name, estimate in estimates.items():
        interval = f"95% interval {estimate.low:.4f} to {estimate.high:.4f}"
        print(*[f"class       {name!r}\n"] * bool(name), end="")
        print(f"prevalence  {estimate.prevalence:.4f}  ({interval}, {estimate.method})")
        print(
            f"apparent    {estimate.apparent:.4f}  (the share flagged, of {estimate.rows:,} rows)"
        )
        if estimate.precision is not None:
            print(
                f"precision   {estimate.precision:.4f}  ({estimate.missed:,.0f} positives missed)"
            )
    print(f"fit check   {_FIT[estimate.fits]}")
    for warning in dict.fromkeys(w for estimate in estimates.values() for w in estimate.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    return 0


def _estimate(args: Namespace) -> dict[str | None, Estimate]:
    if not args.score and not args.prediction:
        raise ConfigError("Give --score, the column of scores, or --prediction, that of labels.")
    validation, doubts = _of_model(args) if args.model else (_of_rates(args), [])
    if (
        validation.threshold_assumed
        and not validation.classes
        and not validation.multiclass
        and not args.prediction
    ):
        doubts.append("No --threshold was given, so scores above 0.5 were assumed to be flagged.")
    given = {key: getattr(args, key) for key in _SOURCE if getattr(args, key) is not None}
    if validation.multiclass and args.score:  # a pattern, such as score_{class}
        names = validation.multiclass.names
        given["score"] = {name: args.score.replace("{class}", name) for name in names}
    source, batch = single_file(args.file, **given)
    source = source.model_copy(update={"classes": tuple(filter(None, validation.class_names))})
    scan = scan_batch(source, batch, {None: validation.cutoff})[None]
    try:
        rows = estimate_rows(
            [ModelSlice(validation, replace(scan, missing=0))],
            (),
            number=LONG_AFTER,
            refuse_mirrored=not source.scale,
        )
    except Mirrored:
        raise mirrored_error(args.file) from None
    if source.score and source.prediction:
        doubts += other_cutoff(scan.whole, validation)
    if scan.missing:
        doubts.append(f"{scan.missing:,} rows have no score and were skipped.")
    notes = tuple(map(_as_flags, doubts))
    return {r.class_name: replace(r.estimate, warnings=r.estimate.warnings + notes) for r in rows}


def _of_rates(args: Namespace) -> Validation:
    if args.recall is None or args.specificity is None:
        raise ConfigError("Give --recall and --specificity, or --model to take them from MLflow.")
    try:
        rates = {key: getattr(args, key) for key in _RATES}
        return validation_from_rates(**rates, threshold=args.threshold)
    except InputError as error:
        raise ConfigError(str(error)) from None


def _of_model(args: Namespace) -> tuple[Validation, list[str]]:
    from prevops._config import Model
    from prevops._models import connect, resolve_model

    if any(getattr(args, key) is not None for key in _RATES):
        raise ConfigError(
            "With --model, the rates and class sizes come from MLflow. Give one or the other."
        )
    if args.threshold is not None and not 0 <= args.threshold <= 1:
        raise ConfigError(f"--threshold is {args.threshold:g}. It must lie between 0 and 1.")
    settings = Model(uri=args.model, threshold=args.threshold, swap_classes=args.swap_classes)
    client = connect(os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db")
    model = resolve_model(client, settings)
    return model.validation, list(model.notes)


def _as_flags(message: str) -> str:
    """Messages name config keys, and this command has flags in their place."""
    keys = rf"\b(?:source\.({'|'.join(_SOURCE)})|model\.(threshold|swap_classes))\b"
    return re.sub(keys, lambda key: "--" + (key[1] or key[2]).replace("_", "-"), message)
