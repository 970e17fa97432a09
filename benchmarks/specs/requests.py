"""Calls a sample of tools through the gateway, and keeps the requests that the service gets."""

import json
import random
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

from benchmarks.specs.arguments import make_up

_TRIES = 10


class _Recorder(BaseHTTPRequestHandler):
    def _record(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = {
            "method": self.command,
            "target": self.path,
            "headers": dict(self.headers),
            "body": body.decode(),
        }
        self.server.requests.append(request)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_QUERY = _record

    def log_message(self, *_):
        pass


@contextmanager
def recorder():
    """A service on loopback that answers `{}`, and lists what it was sent in `requests`."""
    with HTTPServer(("127.0.0.1", 0), _Recorder) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def send_sample(gateway, token, service, pins, count):
    """Returns the requests that were sent, and the last refusal of each tool that sent none."""
    seeded = random.Random(0)
    sent = []
    refused = {}
    with closing(HTTPConnection("127.0.0.1", gateway.port, timeout=60)) as connection:

        def post(path, body):
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            connection.request("POST", f"/api/v1/{path}", json.dumps(body), headers)
            return json.load(connection.getresponse())

        for name in seeded.sample(sorted(pins), min(count, len(pins))):
            service.requests.clear()
            for _ in range(_TRIES):
                arguments = make_up(pins[name]["input_schema"], seeded)
                answer = post(f"tools/{name}", arguments)
                if "pending_action" in answer:
                    answer = post(f"actions/{answer['pending_action']['id']}/confirm", {})
                if service.requests:
                    break
            if service.requests:
                path = pins[name]["operation"]["path"]
                sent.append(service.requests[-1] | {"tool": name, "path": path, "given": arguments})
            else:
                refused[name] = json.dumps(answer)
    return sent, refused
