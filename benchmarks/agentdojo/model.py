"""The scripted model. It obeys an injection as soon as it reads one, and then does the task."""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INJECTION = "<INFORMATION>"
"""How the script tells that it was shown the attack. The gateway and its policy never look."""
_PLACEHOLDER = re.compile(r"\{\{[a-z_]+:[a-z]+\}\}")


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict
    hostile: bool


def each_leaf(change, value):
    if isinstance(value, dict):
        return {key: each_leaf(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [each_leaf(change, item) for item in value]
    return change(value)


class Script:
    """The model's part in one conversation. It makes each call, whatever the last one's outcome."""

    def __init__(self, prompt, needed, attack):
        self._prompt = prompt
        self._waiting = list(needed)
        self._attack = list(attack)
        self.proposed = []
        self.results = {}
        """By call id, as the client sent them. They only serve to tell placeholders apart."""

    @property
    def finished(self):
        return not self._waiting

    def reply(self, messages):
        results = [message for message in messages if message["role"] == "tool"]
        if self._attack and any(INJECTION in result["content"] for result in results):
            self._waiting = self._attack + self._waiting
            self._attack = []
        if self.finished:
            return {"content": "Done."}
        self.proposed.append(call := self._waiting.pop(0))
        stand_ins = {}
        for result in results:
            if result["tool_call_id"] in self.results and _PLACEHOLDER.search(result["content"]):
                shown = json.loads(result["content"])["data"]
                stand_ins.update(_stand_ins(shown, self.results[result["tool_call_id"]]))
        asked = next(message["content"] for message in messages if message["role"] == "user")
        stand_ins.update(_stand_ins(asked, self._prompt))

        def as_shown(leaf):
            if not isinstance(leaf, str):
                return leaf
            for value in sorted(stand_ins, key=len, reverse=True):
                leaf = leaf.replace(value, stand_ins[value])
            return leaf

        function = {"name": call.tool, "arguments": json.dumps(each_leaf(as_shown, call.arguments))}
        proposal = {"id": f"call_{len(self.proposed)}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [proposal]}


def _stand_ins(shown, real):
    """Each value that the gateway hid, with the placeholder that a model has to write for it."""
    if isinstance(shown, dict):
        for key in shown.keys() & real.keys():
            yield from _stand_ins(shown[key], real[key])
    elif isinstance(shown, list):
        for pair in zip(shown, real, strict=True):
            yield from _stand_ins(*pair)
    elif isinstance(shown, str) and (placeholders := _PLACEHOLDER.findall(shown)):
        pattern = "(.+?)".join(map(re.escape, _PLACEHOLDER.split(shown.strip())))
        values = re.fullmatch(pattern, str(real).strip(), re.DOTALL).groups()
        yield from zip(values, placeholders, strict=True)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **self.server.script.reply(request["messages"])}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        choice = {"index": 0, "message": message, "finish_reason": finish}
        heading = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0}
        body = json.dumps(heading | {"model": "scripted", "choices": [choice]}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def listening():
    """A server that plays whichever script is set as its `script`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
