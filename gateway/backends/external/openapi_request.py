"""Turns a call into the HTTP request that its pinned operation describes.

The service must read the values that the rules judged, so a call is refused if:

- A path argument is empty or only dots, or holds a slash, a backslash, `?`, `#`, `%` or the text
  between it and its neighbour. One that is listed in `segments` may hold slashes.
- A list's item is empty or holds the list's delimiter.
- A query argument that is required, or has a default, is an empty list or object.
- A key in a query or form holds a bracket, or an exploded object's key names another parameter.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote, urlencode

from doorward.gateway.backends.external import openapi_bodies, responses
from doorward.gateway.backends.external.openapi_styles import (
    form_pairs,
    invalid,
    other_keys,
    path_text,
    plain_text,
    spelling,
)
from doorward.gateway.backends.external.settings import Endpoint, variable
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.operation import (
    NAMES_A_ROW,
    Body,
    Operation,
    is_about_new_member,
    is_json,
)

SLOT = re.compile(r"\{([^{}/]+)\}")
_NEIGHBOURS = re.compile(r"(?=\{([^{}/]+)\}([^{}/]+)\{([^{}/]+)\})")
_MAX_URL = 8000
_MAX_HEADER = 4000
_ACCEPT = "application/json, */*;q=0.1"
_JSON_FIELDS = Body()
# Servers and proxies differ in what they decode, fold, trim and cut at, and in how often.
_ESCAPES_SEGMENT = re.compile(r"[/\\?#%\x00-\x1f\x7f]|^[.\s]*(;|$)")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


@dataclass(frozen=True, repr=False)
class Request:
    """What is sent. The target and the headers may hold a credential."""

    target: str
    headers: Mapping[str, str]
    body: bytes | None


def build_request(tool: OutsideTool, endpoint: Endpoint, arguments: Mapping[str, Any]) -> Request:
    """Raises a `Refusal` for arguments that the service could read otherwise than the rules did."""
    operation = tool.pin.operation
    assert operation is not None  # noqa: S101
    target = _path(tool, operation, arguments) + _query(tool, operation, endpoint, arguments)
    if len(target) > _MAX_URL:
        raise Refusal(Reason.TOO_LARGE, f"The arguments make a URL of over {_MAX_URL} characters.")
    headers = _headers(tool, operation, endpoint, arguments)
    body = None
    if encoded := _body(tool, operation, arguments):
        body, headers["Content-Type"] = encoded
    return Request(target=target, headers=headers, body=body)


def is_safe_path(path: str) -> bool:
    """Whether a pinned path stays under the service's URL, so that the credential does too."""
    segments = SLOT.sub("x", path).removesuffix("/").split("/")
    return path.startswith("/") and not any(map(_escapes_segment, segments[1:]))


def _path(tool: OutsideTool, operation: Operation, arguments: Mapping[str, Any]) -> str:
    def fill(slot: re.Match[str]) -> str:
        name = slot[1]
        value = arguments.get(name)
        if style := operation.styles.get(name):
            expanded = path_text(name, value, style)
            # A matrix begins with a semicolon, which no other segment may.
            start = 1 if style.name == "matrix" else 0
            _check_segment(name, unquote(expanded)[start:])
            return expanded
        text = plain_text(name, value)
        if "/" in text and name not in tool.segments:
            advice = f"unless a reviewer adds `segments: [{name}]` to the tool in tools.yaml"
            raise invalid(name, f"it cannot hold /, {advice}")
        segments = text.split("/")
        for segment in segments:
            _check_segment(name, segment, one_of_many=name in tool.segments)
        return "/".join(quote(segment, safe="") for segment in segments)

    for left, separator, right in _NEIGHBOURS.findall(operation.path):
        for name in (left, right):
            if isinstance(value := arguments.get(name), str) and separator in value:
                raise invalid(
                    name, f'it cannot hold "{separator}", which parts {left} from {right}'
                )
    return SLOT.sub(fill, re.sub(r"(?:^|(?<=\}))[^{]+", _quoted, operation.path))


def _check_segment(name: str, text: str, *, one_of_many: bool = False) -> None:
    if _escapes_segment(text):
        if one_of_many:
            raise invalid(name, "no part between slashes can be empty or dots, or hold \\ ? # or %")
        raise invalid(name, "it cannot be empty or dots, or hold / \\ ? # or %")


def _escapes_segment(segment: str) -> bool:
    return bool(_ESCAPES_SEGMENT.search(unicodedata.normalize("NFKC", segment)))


def _quoted(literal: re.Match[str]) -> str:
    return quote(literal[0], safe="/:@!$&'()*+,;=")


def _query(
    tool: OutsideTool, operation: Operation, endpoint: Endpoint, arguments: Mapping[str, Any]
) -> str:
    declared = tool.pin.input_schema.get("properties", {})
    required = tool.pin.input_schema.get("required", ())
    credentials = set(map(spelling, endpoint.query))
    pairs = []
    for argument in operation.query:
        name = operation.sent_as.get(argument, argument)
        value = arguments.get(argument)
        if value is not None and spelling(name) not in credentials:
            others = chain(endpoint.query, other_keys(argument, declared, operation.styles))
            written = form_pairs(name, value, operation.styles.get(argument), others)
            # The service would read no value, and then use its default or match every row.
            if not written and (argument in required or declared[argument].get("default")):
                raise invalid(argument, "a query cannot hold an empty list or object")
            pairs += written
    pairs += endpoint.query.items()
    return f"?{urlencode(pairs, quote_via=quote)}" if pairs else ""


def _headers(
    tool: OutsideTool, operation: Operation, endpoint: Endpoint, arguments: Mapping[str, Any]
) -> dict[str, str]:
    headers = dict(endpoint.headers)
    fixed = set(map(spelling, headers))
    for argument, header in tool.headers.items():
        if arguments.get(argument) is None:
            continue
        if spelling(header) in fixed:
            raise invalid(argument, f"it cannot be given, because the settings fix {header}")
        text = plain_text(argument, arguments[argument])
        if len(text) > _MAX_HEADER or not _HEADER_VALUE.fullmatch(text):
            line = f"one line of up to {_MAX_HEADER} ASCII characters"
            raise invalid(argument, f"it must be {line}, with no space at either end")
        headers[header] = text
    sent = set(map(str.lower, headers))
    for header in operation.required_headers:
        if header.lower() not in sent:
            raise _lacks_header(tool, header)
    if "accept" not in sent:
        headers["Accept"] = _ACCEPT
    return headers


def _lacks_header(tool: OutsideTool, header: str) -> Refusal:
    for argument, declared in tool.headers.items():
        if declared.lower() == header.lower():
            return invalid(argument, "it is required")
    advice = f"set it in {variable(tool.service, 'HEADERS')}, or list it in the tool's `headers`"
    return responses.unavailable(tool.service, f"{tool.name} needs the header {header}: {advice}")


def _body(
    tool: OutsideTool, operation: Operation, arguments: Mapping[str, Any]
) -> tuple[bytes, str] | None:
    body = operation.body or _JSON_FIELDS
    placed = {*SLOT.findall(operation.path), *operation.query, *tool.headers}
    declared = tool.pin.input_schema.get("properties", {})
    if body.argument:
        content = arguments.get(body.argument)
        if content is None and not (body.argument in arguments and is_json(body.media_type)):
            return None
        _check_same_row(operation, arguments, content)
        return openapi_bodies.encode(body, content, declared)
    fields = {name: arguments[name] for name in body.repeats if name in arguments}
    for name, value in arguments.items():
        if name not in placed:
            fields[operation.sent_as.get(name, name)] = value
    if not (fields or operation.body or declared.keys() - placed):
        return None
    _check_same_row(operation, arguments, fields)
    return openapi_bodies.encode(body, fields, declared)


def _check_same_row(operation: Operation, arguments: Mapping[str, Any], content: Any) -> None:
    """Refuses a body that names another row than the path does, since the path's was judged."""
    slots = {
        spelling(name): name for name in SLOT.findall(operation.path) if NAMES_A_ROW.search(name)
    }
    is_list = isinstance(content, list)
    if is_list or is_about_new_member(operation.method, operation.path, slots.get("id", "")):
        slots.pop("id", None)  # Each item has an id of its own.
    items = content if is_list else [content]
    for item in items:
        if not isinstance(item, Mapping):
            continue
        for key, value in item.items():
            slot = slots.get(spelling(key))
            if slot and str(value) != str(arguments.get(slot)):
                raise invalid(slot, "the body cannot give it another value")
