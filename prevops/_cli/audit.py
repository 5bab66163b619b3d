"""`prevops audit`."""

from argparse import Namespace

from prevops._base import ConfigError, PrevopsError
from prevops._cli.output import say
from prevops._config import Config, load_config
from prevops._estimation import Estimate, Validation
from prevops._join import how_to_label, label_path, positive_class
from prevops._models import answering, connect, model_finder
from prevops._monitor import Drawn, draw_audit, labels_of, now, scan
from prevops._reports import percent
from prevops._sources import BatchRef, find_batches
from prevops._store import existing_ledger


def audit_command(args: Namespace) -> int:
    config = load_config(args.config)
    labels = labels_of(config)
    batch = chosen_batch(config, args.batch)
    validation = validation_of(config, batch)
    drawn = draw_audit(config, batch, validation, size=args.size, output=args.output)
    home = label_path(labels, batch.name) if labels.path else labels.delta or labels.table
    say(
        [
            f"Drew {drawn.size:,} of the {drawn.rows:,} rows of batch {batch.name} "
            f"into {drawn.path}",
            _precision(drawn),
            "",
            f"Fill in the column {labels.label!r} from the top down; you may stop part-way.",
            how_to_label(validation, positive_class(config, validation)),
            f"The next run reads the labels from {home}",
        ]
    )
    if not drawn.path.lower().endswith((".xlsx", ".parquet")):
        say(["A spreadsheet may change ids in a text file. They are safe in an .xlsx sheet."])
    return 0


def chosen_batch(config: Config, name: str | None) -> BatchRef:
    listing = find_batches(config.source, now(), segments=config.segments)
    ready, waiting = {batch.name: batch for batch in listing.ready}, dict(listing.waiting)
    if name in waiting:
        raise PrevopsError(f"Batch {name} is not complete yet: {waiting[name]}")
    if not ready:
        place = config.source.place
        raise PrevopsError(f"{place} holds no complete batch. `prevops check` shows what is there.")
    first, last = listing.ready[0].name, listing.ready[-1].name
    if name and name not in ready:
        raise ConfigError(f"--batch: there is no batch {name!r}. Name one from {first} to {last}.")
    return ready[name or last]


def validation_of(config: Config, batch: BatchRef) -> Validation:
    """That of the model which the labels will be measured with, so that both see one plan."""
    client = connect(config.mlflow.tracking_uri)
    find = model_finder(client, config.model)
    with answering():
        ledger = existing_ledger(client, config.name)
        record = ledger.record_of(batch.name) if ledger else None
    if record and record.models:
        return find(record.models[0].uri, None).validation
    scanned = scan(config, batch, find)
    return scanned.models[next(iter(scanned.scans))].validation


def _precision(drawn: Drawn) -> str:
    if not (drawn.foreseen and drawn.with_more):
        return "They are a simple random sample."
    foreseen, rate = drawn.foreseen, drawn.foreseen.prevalence
    if drawn.size == foreseen.rows:
        return "That is every row, so the labels will give the true rate exactly."
    typical = (
        f"If the rate is near {percent(rate)}, as the scores suggest, expect a 95% interval of "
        f"about {_span(foreseen)}, or wider if the model has got worse."
    )
    if 4 * drawn.size >= foreseen.rows:
        return typical
    return f"{typical} {4 * drawn.size:,} labels would give {_span(drawn.with_more)}."


def _span(estimate: Estimate) -> str:
    points = 100 * (estimate.high - estimate.low) / 2
    return f"{percent(estimate.low)} to {percent(estimate.high)} (±{points:.2g} points)"
