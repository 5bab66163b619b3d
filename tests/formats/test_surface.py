"""What programs may rely on. A line of surface.txt may be added, and never changed or removed."""

import argparse
import inspect
from dataclasses import fields
from pathlib import Path
from typing import get_args

import prevops
from prevops._cli.arguments import parser
from prevops._config import Config
from prevops._config.load import keys_of, section_of
from prevops._drift import Status
from prevops._estimation import Estimate
from prevops._estimation.result import Method
from prevops._monitor import frame_of
from prevops._store import timeline_metrics
from tests.formats.test_stored import sample_records

VALIDATION = ("from_scores", "from_counts", "from_rates", "from_confusion_matrix")
VALIDATION += ("recall", "specificity", "threshold", "base_rate")


def arguments(name, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        position = "*" if argument.kind is argument.KEYWORD_ONLY else place
        yield f"argument {name} {position} {argument.name}{default}"


def python():
    for name in prevops.__all__:
        yield f"name prevops.{name}"
        if inspect.isfunction(function := getattr(prevops, name)):
            yield from arguments(name, function)
    for name, member in inspect.getmembers(
        prevops.Validation.from_rates(recall=0.9, specificity=0.9)
    ):
        if name in VALIDATION:
            yield f"name prevops.Validation.{name}"
            yield from arguments(f"Validation.{name}", member) if callable(member) else ()
    for name in prevops.flows.__all__:
        flow = getattr(prevops.flows, name)
        yield f"name prevops.flows.{name} {flow.name}"
        yield from arguments(f"flows.{name}", flow.fn)
    yield from (f"name prevops.evidently.{name}" for name in prevops.evidently.__all__)
    yield from (f"field Estimate.{field.name}" for field in fields(Estimate))
    yield from (f"method {name}" for name in get_args(Method))
    yield from (f"status {name}" for name in get_args(Status))


def commands():
    (group,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in group.choices.items():
        for action in command._actions:
            yield f"command {name} {(action.option_strings or [action.dest])[-1]}"


def keys(section, prefix=""):
    for name in keys_of(section):
        field = section.model_fields[name]
        yield f"config {prefix}{name}{' required' if field.is_required() else ''}"
        if inner := section_of(section, name):
            yield from keys(inner, f"{prefix}{name}.")


def surface():
    metrics = {name for record in sample_records() for name in timeline_metrics(record)}
    columns = (f"column {name}" for name in frame_of([], ()).columns)
    return [
        *python(),
        *commands(),
        *keys(Config),
        *columns,
        *(f"metric {m}" for m in sorted(metrics)),
    ]


def test_the_public_surface_is_the_released_one():
    released = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    assert released - set(surface()) == set(), "a released name is gone or has changed"
    assert set(surface()) - released == set(), "if these must be public, add them to surface.txt"
