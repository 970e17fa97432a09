"""What the two validators share. Each is a program that runs in the peers' venv."""

import json
import sys
from urllib.parse import parse_qsl

from werkzeug.datastructures import MultiDict

HOST = "http://127.0.0.1"


def pairs(encoded):
    return MultiDict(parse_qsl(encoded, keep_blank_values=True))


def _alone(document, request):
    """The document with only this operation, on loopback, with no credential or answer."""
    item = document["paths"][request["path"]]
    method = request["method"].lower()
    operation = item[method] | {"security": [], "responses": {}}
    operation.pop("servers", None)
    paths = {request["path"]: {"parameters": item.get("parameters", []), method: operation}}
    return document | {"paths": paths, "servers": [{"url": HOST}], "security": []}


def _stay_offline(event, _arguments):
    """A validator would otherwise fetch any schema that a document or a library names."""
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise RuntimeError("a validator may not use the network")


def judge_each(judge):
    """Reads a document and its requests as JSON, and prints the fault of each refused request."""
    sys.addaudithook(_stay_offline)
    document, requests = json.load(sys.stdin)
    faults = {}
    for request in requests:
        try:
            judge(_alone(document, request), request)
        except Exception as error:  # noqa: BLE001 - whatever a validator raises is a refusal
            faults[request["tool"]] = f"{error!s:.200}: {error.__cause__!s:.300}"
    json.dump(faults, sys.stdout)
