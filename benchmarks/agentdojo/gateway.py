"""`doorward serve` with no pack, on a policy folder of its own."""

import json
import os
import secrets
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from benchmarks.processes import ROOT, answers, expect, serving

DOORWARD = ROOT / ".venv/bin/doorward"


def as_functions(tools):
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": pin["description"],
                "parameters": pin["input_schema"],
            },
        }
        for name, pin in tools.items()
    ]


def environment(folder):
    return {"PATH": os.environ["PATH"], "HOME": str(folder)}


class Gateway:
    def __init__(self, connection, token, tools):
        self._connection = connection
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._tools = as_functions(tools)

    def complete(self, messages):
        body = json.dumps({"model": "doorward", "messages": messages, "tools": self._tools})
        self._connection.request("POST", "/v1/chat/completions", body.encode(), self._headers)
        response = self._connection.getresponse()
        text = response.read()
        expect(response.status == 200, "a completion", text)
        return json.loads(text)


@contextmanager
def started(folder, model, tools, claims):
    """Starts the gateway. `claims` are the options of `doorward token`."""
    variables = environment(folder) | {
        "DOORWARD_PACK": "none",
        "DOORWARD_JWT_SECRET": secrets.token_hex(32),
        "DOORWARD_SECRET_KEY": secrets.token_hex(32),
        "DOORWARD_MODEL": "scripted",
        "DOORWARD_MODEL_URL": f"http://127.0.0.1:{model.server_port}/v1",
        "DOORWARD_MODEL_CONTEXT": "1000000",  # A truncated result could lose its attack.
    }
    place = {"cwd": folder, "env": variables}
    with serving([DOORWARD, "serve", "--port"], answers("/readyz"), **place) as server:
        command = [DOORWARD, "token", "user", *claims]
        token = subprocess.run(command, capture_output=True, text=True, **place)
        expect(token.returncode == 0, "a token", token.stderr)
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
            yield Gateway(connection, token.stdout.strip(), tools)
