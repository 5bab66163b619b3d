"""Claim what Slack is owed, send it as one message, then record the send."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from time import sleep

from filelock import FileLock

from prevops._config.monitor import Config
from prevops._config.secrets import scrub
from prevops._config.slack import Slack
from prevops._core.alerts import MAX_DETAIL, Notice
from prevops._core.entry import Claim, Delivery, Entry
from prevops._core.errors import PrevopsError
from prevops._core.fingerprint import digest
from prevops._core.overdue import health, reminder, silence, worth_sending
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


def notify(
    monitor: Monitor, failure: PrevopsError | None, overdue: Mapping[str, str] | None
) -> None:
    """`overdue` has the reason of each batch that waits in vain. None if the listing failed."""
    config, ledger = monitor.config, monitor.ledger
    _append_if_due(ledger, lambda state: _health(state, config, failure))
    _failure_memo(config).unlink(missing_ok=True)  # the ledger has taken over
    if overdue is not None:
        for batch in sorted({*overdue, *ledger.state.overdue}):
            _append_if_due(ledger, partial(_waiting, batch, overdue.get(batch)))
    if failure is None:
        _append_if_due(ledger, lambda state: _silence(state, config))
    if failure is None and config.slack:
        _append_if_due(ledger, lambda state: _reminder(state, config))
    _dispatch(monitor)


def notify_of_reports(monitor: Monitor, refusal: PrevopsError | None) -> None:
    def due(state: State) -> Entry | None:
        notices = (Notice("reports", detail=_detail(refusal)),) if refusal else ()
        alerts = replace(state.alerts, reports=bool(refusal))
        return None if alerts == state.alerts else Entry(at=now(), notices=notices, alerts=alerts)

    _append_if_due(monitor.ledger, due)
    if refusal:
        _dispatch(monitor)


def notify_without_ledger(
    config: Config, failure: PrevopsError, state: State, raised: list[Notice]
) -> None:
    """With no ledger to write in, only this machine can remember that it has said so."""
    file = _failure_memo(config)
    with FileLock(f"{file}.lock"):
        told = _told_by_machine(config)
        if state.alerts.failing and not state.owed:
            told = max(filter(None, (told, state.failure_told)), default=None)
        notice = health(told is not None, told, _detail(failure), now(), config.alerts.remind_every)
        if notice and not state.muted(now()):
            raised.append(notice)
            if config.slack:
                send(config.slack, compose(config.name, [notice], {}))
            file.write_text(now().isoformat())


def _failure_memo(config: Config) -> Path:
    # Two configs may share a name by mistake, and one's success is no all-clear for the other.
    return memo(config, f"failing-{digest(config.source.path or config.source.table)}")


def _told_by_machine(config: Config) -> datetime | None:
    try:
        return datetime.fromisoformat(_failure_memo(config).read_text())
    except (FileNotFoundError, ValueError):
        return None


def _append_if_due(ledger: Ledger, due: Callable[[State], Entry | None]) -> None:
    while (entry := due(ledger.state)) and not ledger.append(entry):
        continue


def _detail(error: PrevopsError) -> str:
    return scrub(error)[:MAX_DETAIL]


def _health(state: State, config: Config, failure: PrevopsError | None) -> Entry | None:
    was_failing = state.alerts.failing or (not failure and bool(_told_by_machine(config)))
    detail = _detail(failure) if failure else None
    notice = health(was_failing, state.failure_told, detail, now(), config.alerts.remind_every)
    if notice is None or (notice.kind == "still-failing" and state.owed):
        return None
    return Entry(at=now(), notices=(notice,), alerts=replace(state.alerts, failing=bool(failure)))


def _waiting(batch: str, reason: str | None, state: State) -> Entry | None:
    if reason is None:
        return Entry(at=now(), released=batch) if batch in state.overdue else None
    notice = Notice("waiting", batch, scrub(reason)[:MAX_DETAIL])
    return None if batch in state.overdue else Entry(at=now(), notices=(notice,))


def _dispatch(monitor: Monitor) -> None:
    config = monitor.config
    if config.slack is None:
        _append_if_due(monitor.ledger, _nobody_to_tell)
        return
    secret_of(config.slack)  # a missing secret must show today, not on the day of an alert
    if monitor.ledger.state.owed:
        with sole_sender(config) as machine:
            _deliver(monitor, config.slack, machine)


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
    named = [state.filed[notice.batch or ""] for notice in notices if notice.batch in state.filed]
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
