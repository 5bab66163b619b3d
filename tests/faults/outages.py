"""A proxy in front of the tests' MLflow server that fails as servers do."""

import contextlib
import json
import random
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Outages:
    """After `calm` more requests, the next `length` fail in one of three ways."""

    def __init__(self, url):
        self.url = url
        self.calm = self.length = self.failed = 0
        self.limits = None  # what a managed MLflow would refuse
        self.refuse = None  # a status for every write
        self.chance = random.Random(0)

    def next_fault(self):
        self.calm -= 1
        if self.calm >= 0 or self.length <= 0:
            return None
        self.length -= 1
        self.failed += 1
        return self.chance.choice(["drop the request", "lose the answer", "answer 503"])


@contextlib.contextmanager
def unreliable(server):
    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            fault = outages.next_fault()
            if fault == "drop the request" or len(body) < length:
                return
            status, content = 503, b"down"
            if outages.refuse and self.command != "GET" and "search" not in self.path:
                status, content = outages.refuse, b"no"
            elif outages.limits and (refusal := outages.limits(self.command, self.path, body)):
                status, content = (
                    400,
                    json.dumps(
                        {"error_code": "INVALID_PARAMETER_VALUE", "message": refusal}
                    ).encode(),
                )
            elif fault != "answer 503":
                with contextlib.closing(HTTPConnection(urlsplit(server).netloc)) as upstream:
                    upstream.request(self.command, self.path, body, dict(self.headers))
                    answer = upstream.getresponse()
                    status, content = answer.status, answer.read()
            if fault != "lose the answer":
                with contextlib.suppress(ConnectionError):  # the client was killed
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.handle_error = lambda *_: None
        outages = Outages(f"http://127.0.0.1:{proxy.server_port}")
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield outages
        finally:
            proxy.shutdown()
