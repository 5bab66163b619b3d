"""Claim what Slack is owed, send it as one message, then record the send."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from time import sleep

from prevops._config.monitor import Config
from prevops._config.secrets import scrub
from prevops._config.slack import Slack
from prevops._core.alerts import Notice
from prevops._core.entry import Claim, Delivery, Entry
from prevops._core.errors import PrevopsError
from prevops._core.overdue import reminder, silence, worth_sending
from prevops._core.state import State
from prevops._pipeline.machine import memo, sole_sender
from prevops._pipeline.monitor import Monitor, addresses, now
from prevops._pipeline.pictures import chart
from prevops._reports.message import compose, lead_of
from prevops._reports.slack import LONGEST_SEND, secret_of, send, upload_chart
from prevops._tracking.ledger import Ledger
from prevops._tracking.records import latest_record, read_records

log = logging.getLogger("prevops")
LEASE = timedelta(seconds=LONGEST_SEND + 30)
_OPENING = ("drift", "misfit")
_FOLLOWING = ("reminder", "recovery", "fits-again")


def notify(monitor: Monitor, failure: PrevopsError | None) -> None:
    config, ledger = monitor.config, monitor.ledger
    memo(config, "failing").unlink(missing_ok=True)
    _append_if_due(ledger, lambda state: _health(state, failure))
    if failure is None:
        _append_if_due(ledger, lambda state: _silence(state, config))
    if config.slack is None:
        _append_if_due(ledger, _nobody_to_tell)
        return
    secret_of(config.slack)  # a missing secret must show today, not on the day of an alert
    if failure is None:
        _append_if_due(ledger, lambda state: _reminder(state, config))
    if ledger.state.owed:
        with sole_sender(config) as machine:
            _deliver(monitor, config.slack, machine)


def notify_without_mlflow(config: Config, failure: PrevopsError) -> None:
    """With no ledger to write in, only this machine can remember that it has said so."""
    if config.slack is None:
        return
    with sole_sender(config):
        if not (told := memo(config, "failing")).exists():
            send(config.slack, compose(config.name, [_failing(failure)], {}))
            told.touch()


def _append_if_due(ledger: Ledger, due: Callable[[State], Entry | None]) -> None:
    while (entry := due(ledger.state)) and not ledger.append(entry):
        continue


def _failing(failure: PrevopsError) -> Notice:
    return Notice("failing", detail=scrub(failure)[:800])


def _health(state: State, failure: PrevopsError | None) -> Entry | None:
    if state.alerts.failing == (failure is not None):
        return None
    notices = (_failing(failure),) if failure else ()
    return Entry(at=now(), notices=notices, alerts=replace(state.alerts, failing=bool(notices)))


def _silence(state: State, config: Config) -> Entry | None:
    notice = silence(state, now(), config.alerts.silence_after)
    silent = replace(state.alerts, silent=True)
    return Entry(at=now(), notices=(notice,), alerts=silent) if notice else None


def _reminder(state: State, config: Config) -> Entry | None:
    notice = None if state.muted(now()) else reminder(state, now(), config.alerts.remind_every)
    return Entry(at=now(), notices=(notice,)) if notice else None


def _nobody_to_tell(state: State) -> Entry | None:
    return Entry(at=now(), delivery=Delivery(before=state.entries)) if state.owed else None


def _deliver(monitor: Monitor, slack: Slack, machine: str) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    while state.owed and not state.muted(now()):
        claim = state.claim
        if claim and claim.machine != machine and now() < claim.until:
            sleep(1)  # its holder will deliver, or the claim will expire
            ledger.refresh()
        elif delivery := _sent_but_not_recorded(monitor):
            ledger.append(Entry(at=now(), delivery=delivery))
        elif ledger.append(Entry(at=now(), claim=Claim(machine=machine, until=now() + LEASE))):
            _send_claimed(monitor, slack, machine)


def _send_claimed(monitor: Monitor, slack: Slack, machine: str) -> None:
    ledger, state = monitor.ledger, monitor.ledger.state
    notices = worth_sending(state)
    delivery = Delivery(before=state.entries)
    if notices:
        try:
            delivery = _send(monitor, slack, notices)
        except PrevopsError as error:
            ledger.append(Entry(at=now(), claim=Claim(machine=machine, until=now())))
            raise type(error)(f"{error} The next run sends it.") from None
        sent = {"ledger": ledger.run_id, "delivery": asdict(delivery)}
        draft = memo(monitor.config, "sent.draft")
        draft.write_text(json.dumps(sent))
        draft.replace(memo(monitor.config, "sent"))
    _append_if_due(ledger, lambda _: Entry(at=now(), delivery=delivery))
    if delivery.thread:
        _add_chart(monitor, slack, delivery.thread)


def _send(monitor: Monitor, slack: Slack, notices: Sequence[Notice]) -> Delivery:
    ledger, state = monitor.ledger, monitor.ledger.state
    lead = lead_of(notices)
    named = [state.filed[notice.batch] for notice in notices if notice.batch]
    records = {record.batch: record for record in read_records(ledger, named)}
    latest = latest_record(ledger)
    links = addresses(monitor, lead.batch)
    message = compose(
        monitor.config.name, notices, records, latest, links, misfit=state.alerts.misfit
    )
    kinds = {notice.kind for notice in notices}
    follows = kinds.issubset(_FOLLOWING)
    thread = send(slack, message, state.thread if follows else None)
    log.info("Sent to Slack: %s", message.blocks[0]["text"]["text"])
    opens = not kinds.isdisjoint(_OPENING) or ("reminder" in kinds and not state.thread)
    told_alert = opens or "reminder" in kinds
    return Delivery(before=state.entries, told_alert=told_alert, thread=thread if opens else None)


def _sent_but_not_recorded(monitor: Monitor) -> Delivery | None:
    """A send of this machine's, after which MLflow went down or the process died."""
    file, ledger = memo(monitor.config, "sent"), monitor.ledger
    if not ledger.state.claim or not file.exists():
        return None
    sent = json.loads(file.read_text())
    delivery = Delivery(**sent["delivery"])
    unsettled = ledger.state.owed[0].entry < delivery.before <= ledger.state.entries
    return delivery if sent["ledger"] == ledger.run_id and unsettled else None


def _add_chart(monitor: Monitor, slack: Slack, thread: str) -> None:
    try:
        upload_chart(slack, thread, chart(monitor))
    except Exception as error:  # the alert is out, and nothing may undo that
        log.warning("The chart was not added to the Slack thread: %s", scrub(error))
