"""Reads the blocks of an MCP result that are not plain text."""

import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import unquote

from doorward.gateway.backends.external.attachments import Attachment
from doorward.gateway.backends.external.responses import AnswerLeftOut
from doorward.gateway.gate.media import Media
from doorward.gateway.policy.files.json_reader import UNSTORABLE

_DETAILS = {
    "uri": "uri",
    "name": "name",
    "title": "title",
    "description": "description",
    "mimeType": "mime_type",
}
_TEXT_TYPE = re.compile(
    r"(text/[^;]+|application/([^;]+[+-])?(json|ndjson|xml|yaml|toml|sql|javascript))(;.*)?", re.I
)
# It is sent unmasked, so it has no room for a protected number.
_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/(?:[a-z.+-]|[0-9]{1,4}(?![0-9.+-]*[0-9])){1,100}")
_RESERVED_ESCAPE = re.compile(r"%(?=2[356BF]|3[DF])", re.I)


def attachment(block: Any) -> Attachment:
    """Reads one block. A blob that is declared as text, and is UTF-8, becomes a text resource."""
    match block:
        case {"type": "image" | "audio" as kind, "data": str(encoded)}:
            return _media(kind, block, encoded)
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return _text_resource(resource, text)
        case {"type": "resource", "resource": {"blob": str(encoded)} as resource}:
            decoded = _as_text(resource, encoded)
            if decoded is None:
                return _media("blob", resource, encoded)
            return _text_resource(resource, decoded)
        case {"type": "resource_link"}:
            return Attachment(type="resource_link", details=_details(block))
    raise AnswerLeftOut("its answer has a malformed block")


def encoded_bytes(block: Any) -> str | None:
    """The base64 text of a block that has one."""
    match block:
        case {"data": str(encoded)} | {"resource": {"blob": str(encoded)}}:
            return encoded
    return None


def _text_resource(resource: Mapping[str, Any], text: str) -> Attachment:
    return Attachment(type="resource", details=_details(resource) | {"text": _storable(text)})


def _media(
    kind: Literal["image", "audio", "blob"], block: Mapping[str, Any], encoded: str
) -> Attachment:
    mime_type = str(block.get("mimeType")).partition(";")[0].lower()
    if not _MEDIA_TYPE.fullmatch(mime_type):
        mime_type = "application/octet-stream"
    media = Media(type=kind, mime_type=mime_type, data=_storable(encoded))
    return Attachment(type=kind, details=_details(block), media=media)


def _as_text(resource: Mapping[str, Any], encoded: str) -> str | None:
    if not _TEXT_TYPE.fullmatch(str(resource.get("mimeType"))):
        return None
    try:
        text = b64decode(encoded).decode()
    except ValueError:
        return None
    return None if "\0" in text else text  # UTF-16 can pass for UTF-8, and would evade masking.


def _details(block: Mapping[str, Any]) -> dict[str, Any]:
    details = {
        name: _storable(block[key])
        for key, name in _DETAILS.items()
        if isinstance(block.get(key), str)
    }
    if "uri" in details:
        details["uri"] = _maskable_uri(details["uri"])
    return details


def _maskable_uri(uri: str) -> str:
    """Masking sees through no encoding, so escapes are undone, and inline data is cut off."""
    if uri.lstrip().lower().startswith("data:"):
        return "data:(left out, since it cannot be masked)"
    return _storable(unquote(_RESERVED_ESCAPE.sub("%25", uri)))


def _storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)
