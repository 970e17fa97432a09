"""Turns a call into the HTTP request that its pinned operation describes."""

import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from doorward.gateway.backends.external.settings import Endpoint
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import quotable
from doorward.gateway.policy.catalog.external_tool import Operation, OutsideTool

SLOT = re.compile(r"\{([^{}/]+)\}")
_MAX_URL = 8000
# Servers and proxies differ in what they decode, fold, trim and cut at, and in how often.
_ESCAPES_SEGMENT = re.compile(r"[/\\?#%\x00-\x1f\x7f]|^[.\s]*(;|$)")


@dataclass(frozen=True)
class Request:
    target: str
    headers: Mapping[str, str]
    body: bytes | None


def build_request(tool: OutsideTool, endpoint: Endpoint, arguments: Mapping[str, Any]) -> Request:
    operation = tool.pin.operation
    assert operation is not None  # noqa: S101
    placed = {*SLOT.findall(operation.path), *operation.query}
    body_fields = {name: value for name, value in arguments.items() if name not in placed}
    takes_body = body_fields or tool.pin.input_schema.get("properties", {}).keys() - placed
    body = json.dumps(body_fields).encode() if takes_body else None
    headers = {**endpoint.headers, "Accept": "application/json, */*;q=0.1"}
    if body:
        headers["Content-Type"] = "application/json"
    return Request(target=_path_and_query(operation, arguments), headers=headers, body=body)


def is_safe_path(path: str) -> bool:
    """Whether a pinned path stays under the service's URL, so that the credential does too."""
    segments = SLOT.sub("x", path).removesuffix("/").split("/")
    return path.startswith("/") and not any(map(_escapes_segment, segments[1:]))


def _path_and_query(operation: Operation, arguments: Mapping[str, Any]) -> str:
    def fill(slot: re.Match[str]) -> str:
        text = _text(slot[1], arguments.get(slot[1]))
        if _escapes_segment(text):
            message = f"{quotable(slot[1])}: it cannot be empty or dots, or hold / \\ ? # or %"
            raise Refusal(Reason.INVALID, message)
        return quote(text, safe="")

    path = SLOT.sub(fill, re.sub(r"(?:^|(?<=\}))[^{]+", _quoted, operation.path))
    pairs = []
    for name in operation.query:
        value = arguments.get(name)
        if isinstance(value, list | tuple):
            pairs += [(name, _text(name, item)) for item in value]
        elif value is not None:
            pairs.append((name, _text(name, value)))
    target = f"{path}?{urlencode(pairs, quote_via=quote)}" if pairs else path
    if len(target) > _MAX_URL:
        raise Refusal(Reason.TOO_LARGE, f"The arguments make a URL of over {_MAX_URL} characters.")
    return target


def _quoted(literal: re.Match[str]) -> str:
    return quote(literal[0], safe="/:@!$&'()*+,;=")


def _escapes_segment(segment: str) -> bool:
    return bool(_ESCAPES_SEGMENT.search(unicodedata.normalize("NFKC", segment)))


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise Refusal(Reason.INVALID, f"{quotable(name)}: expected text, a number or a boolean")
    return value if isinstance(value, str) else json.dumps(value)
