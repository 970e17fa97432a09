"""Writes a request's body in its pinned media type.

A form leaves out empty lists and objects, and writes null as an empty value.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from doorward.gateway.backends.external.openapi_styles import (
    check_key,
    form_pairs,
    json_text,
    other_keys,
    plain_text,
)
from doorward.gateway.policy.catalog.operation import FORM, MULTIPART, Body, essence, is_json


def encode(body: Body, content: Any, declared: Mapping[str, Any]) -> tuple[bytes, str]:
    """Returns the bytes and their Content-Type. `declared` has the schema of each argument."""
    kind = essence(body.media_type)
    if is_json(kind):
        return json.dumps(content).encode(), body.media_type
    if kind == FORM:
        pairs = [(key, text) for key, text, _ in _fields(body, content, declared)]
        return urlencode(pairs).encode(), body.media_type
    if kind == MULTIPART:
        return _multipart(body, content, declared)
    text = plain_text(body.argument or "body", content)
    if kind.startswith("text/") and not text.isascii():
        return text.encode(), f"{kind}; charset=utf-8"
    return text.encode(), body.media_type


def _fields(
    body: Body, content: Mapping[str, Any], declared: Mapping[str, Any]
) -> Iterator[tuple[str, str, str | None]]:
    """A form's keys and values, each with its media type if it is not plain text."""
    for name, value in content.items():
        if body.argument and name not in body.styles:
            check_key(body.argument, name)
        style = body.styles.get(name)
        if style and style.name != "file":
            kind = "application/json" if style.name == "json" else None
            pairs = form_pairs(name, value, style, other_keys(name, declared, body.styles))
            yield from ((key, text, kind) for key, text in pairs)
            continue
        # OpenAPI's default: a list repeats its key, and what is nested is JSON.
        items = value if isinstance(value, list) else [value]
        for item in items:
            if isinstance(item, Mapping | list):
                yield name, json_text(item), "application/json"
            else:
                text = "" if item is None else plain_text(name, item)
                yield name, text, "application/octet-stream" if style else None


def _multipart(
    body: Body, content: Mapping[str, Any], declared: Mapping[str, Any]
) -> tuple[bytes, str]:
    from urllib3.fields import RequestField
    from urllib3.filepost import encode_multipart_formdata

    parts = []
    for key, text, kind in _fields(body, content, declared):
        is_file = kind == "application/octet-stream"
        part = RequestField(key, text, filename=key if is_file else None)
        part.make_multipart(content_type=kind)
        parts.append(part)
    return encode_multipart_formdata(parts)
