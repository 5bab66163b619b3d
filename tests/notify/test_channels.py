"""Teams, PagerDuty, e-mail, a webhook and a second Slack channel, each on a server on loopback."""

import contextlib
import email
import email.policy
import json
import logging
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from apprise.plugins import pagerduty
from apprise.plugins.base import NotifyBase

import prevops
from prevops._cli import main
from tests.servers import free_port
from tests.sites import HIGH, NORMAL
from tests.slack import slack_serving

SECRET = "s3cret0channel0key"


@contextlib.contextmanager
def receiving(secure=False):
    inbox = SimpleNamespace(bodies=[], status=202 if secure else 200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            inbox.path = self.path
            inbox.bodies += [body] * (inbox.status < 300)
            self.send_response(inbox.status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if secure:
            trustme.CA().issue_cert("127.0.0.1").configure_cert(
                context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            )
            server.socket = context.wrap_socket(server.socket, server_side=True)
        inbox.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield inbox
        finally:
            server.shutdown()


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def to(site, monkeypatch):
    smtp = Controller(mail := Mailbox(), hostname="127.0.0.1", port=free_port())
    smtp.start()
    with (
        receiving(True) as teams,
        receiving() as pager,
        receiving() as hook,
        slack_serving() as other,
    ):
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://{pager.host}")
        monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)
        urls = {
            "HOOK": f"http://{hook.host}/{SECRET}",
            "TEAMS": f"workflow://{teams.host}/flow/{SECRET}?verify=no",
            "PAGER": f"pagerduty://{SECRET}@key",
            "MAIL": f"mailto://127.0.0.1:{smtp.port}?from=prevops@example.test&to=risk@example.test",
            "OTHER": other.webhook,
        }
        for name, url in urls.items():
            monkeypatch.setenv(name, url)
        site.configure(
            notify=[
                {"url_env": n} | ({"on": ["drift", "failure"]} if n == "PAGER" else {})
                for n in urls
            ]
        )
        yield SimpleNamespace(teams=teams, pager=pager, hook=hook, other=other, mail=mail)
    smtp.stop()


def counts(to):
    return [
        len(to.hook.bodies),
        len(to.teams.bodies),
        len(to.pager.bodies),
        len(to.mail),
        len(to.other.messages),
    ]


def test_each_channel_gets_its_kinds_and_a_recovery_resolves_the_incident(site, slack, to):
    site.step(NORMAL, HIGH), site.step(NORMAL)
    assert counts(to) == [2] * 5 and len(slack.messages) == 2
    trigger, resolve = to.pager.bodies
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert (
        trigger["dedup_key"] == resolve["dedup_key"]
        and "above the limit" in trigger["payload"]["summary"]
    )
    assert "prevalence.png" in trigger["links"][0]["href"] and "prevalence.png" in str(
        to.teams.bodies[0]
    )
    site.spoil(3)
    with pytest.raises(prevops.InvalidBatch):
        site.run()
    assert counts(to) == [3, 3, 2, 3, 3]


def test_accept_resolves_the_incident_and_tells_nobody_else(site, to):
    site.configure(drift={"baseline_batches": 5})
    site.step(*[NORMAL] * 6, HIGH)
    assert main(["accept", str(site.config)]) == 0
    site.run()
    assert counts(to) == [1, 1, 2, 1, 1] and to.pager.bodies[1]["event_action"] == "resolve"


def test_a_dead_channel_neither_blocks_nor_repeats_the_others(site, slack, to, caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    to.hook.status = 500
    site.arrive(NORMAL, HIGH)
    for _ in range(2):
        with pytest.raises(prevops.Unavailable, match="HOOK") as raised:
            site.run()
    assert counts(to) == [0, 1, 1, 1, 1]
    to.hook.status = 200
    site.run(), site.run()
    assert counts(to) == [1] * 5 and len(slack.messages) == 1
    stored = [
        run.to_dictionary() for run in site.client.search_runs([site.experiment.experiment_id])
    ]
    assert SECRET not in f"{raised.value} {caplog.text} {stored}"


def test_users_text_stays_text(site, to):
    name = "<at>all</at> [a](http://b) *c* <img src=x>\nBcc: x@example.test"
    site.configure(name=name + site.settings["name"])
    site.step(HIGH)
    card = to.teams.bodies[0]["attachments"][0]["content"]
    assert not any(markup in card["body"][0]["text"] for markup in ("<at>", "[a]", "*c*"))
    assert "entities" not in card["msteams"]
    (mail,) = to.mail
    assert (
        "<img src=x>" in mail["Subject"]
        and not mail["Bcc"]
        and mail.get_content_type() == "text/plain"
    )
    assert "[a](http://b) *c* <img src=x>" in to.hook.bodies[0]["title"]


def test_check_tries_them_all(site, slack, to, monkeypatch, capsys):
    site.arrive(NORMAL)
    assert main(["check", str(site.config), "--test-message"]) == 0
    assert counts(to) == [1, 1, 2, 1, 1] and len(slack.messages) == 1
    monkeypatch.setenv("TEAMS", f"nonsense://{SECRET}")
    assert main(["check", str(site.config)]) == 2
    said = capsys.readouterr().out
    assert "TEAMS does not hold a URL" in said and SECRET not in said


def test_a_webhook_keeps_its_query(site, to, monkeypatch):
    path = "/api/Alert/?code=a%2Bb%2Fc%3D%3D&format=short&to=risk"
    monkeypatch.setenv("HOOK", f"http://{to.hook.host}{path}")
    site.step(NORMAL, HIGH)
    assert to.hook.path == path


def test_a_mended_batch_resolves_its_incident_and_tells_nobody_else(site, slack, to):
    site.configure(notify=[{"url_env": "PAGER"}, {"url_env": "HOOK"}])
    site.step(NORMAL), site.spoil(1)
    with pytest.raises(prevops.InvalidBatch):
        site.run()
    site.write(1), site.run(), site.run()
    trigger, resolve = to.pager.bodies
    assert resolve["event_action"] == "resolve" and resolve["dedup_key"] == trigger["dedup_key"]
    assert len(to.hook.bodies) == len(slack.messages) == 1
