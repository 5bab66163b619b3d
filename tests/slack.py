"""A stand-in for Slack on loopback: a webhook, and the parts of the Web API that a bot uses."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

SECRET_PATH = "T000/B000/wh-s3cret-9c41"
TOKEN = "xoxb-t0ken-s3cret-55aa"


class Slack:
    """`script` holds the next answers: a status, a (status, headers) pair, the bytes of a 200,
    "drop" to close the connection unread, "lose" to take the message and not answer, or a Web API
    error's name."""

    def __init__(self, address):
        self.webhook = f"{address}/services/{SECRET_PATH}"
        self.api = f"{address}/api/"
        self.address = address
        self.messages, self.uploads, self.script = [], [], []
        self.otherwise = 200
        self.requests = self.lost = 0

    @property
    def texts(self):
        return [message["text"] for message in self.messages]

    def answer(self, request, body):
        if request.path == "/upload":
            self.uploads.append({"content": body})
            return 200, {}, "OK"
        if request.path.endswith("files.getUploadURLExternal"):
            return _api(upload_url=f"{self.address}/upload", file_id="F1")
        if request.path.endswith("files.completeUploadExternal"):
            self.uploads[-1] |= {key: value for key, (value,) in parse_qs(body.decode()).items()}
            return _api(files=[{"id": "F1"}])
        self.requests += 1
        planned = self.script.pop(0) if self.script else self.otherwise
        if planned == "drop":
            return None
        if planned not in (200, "lose"):
            if isinstance(planned, bytes):
                return 200, {}, planned.decode()
            if isinstance(planned, str):
                return _api(ok=False, error=planned)
            status, headers = planned if isinstance(planned, tuple) else (planned, {})
            return status, headers, "no_service"
        message = json.loads(body)
        if not within_limits(message):
            return 400, {}, "invalid_blocks"
        self.messages.append(message)
        if planned == "lose":
            self.lost += 1
            return None
        if not request.path.endswith("chat.postMessage"):
            return 200, {}, "ok"
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        return _api(channel="C42", ts=f"{len(self.messages)}.0")


def _api(**fields):
    return 200, {"Content-Type": "application/json"}, json.dumps({"ok": True} | fields)


def within_limits(message):
    def fits(block):
        limit = 150 if block["type"] == "header" else 3000 if "text" in block else 2000
        parts = parts_of(block)
        return 0 < len(parts) <= 10 and all(0 < len(part["text"]) <= limit for part in parts)

    blocks = message["blocks"]
    return bool(message["text"]) and len(blocks) <= 50 and all(map(fits, blocks))


def parts_of(block):
    return block.get("fields") or block.get("elements") or [block["text"]]


def words_of(message):
    return "\n".join(part["text"] for block in message["blocks"] for part in parts_of(block))


@contextlib.contextmanager
def slack_serving():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) == length and (answer := slack.answer(self, body)):
                status, headers, text = answer
                with contextlib.suppress(ConnectionError):  # the sender was killed
                    self.send_response(status)
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        slack = Slack(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield slack
        finally:
            server.shutdown()
