"""Adds the request body of an OpenAPI operation to its arguments.

The fields of an object become arguments of their own, which rules can read. Any other body is
one argument, `body`.

JSON is preferred, then URL-encoded and multipart forms, then text.

A required field that shares a parameter's name gets the parameter's value if the call omits it.
If that name ends in `id`, `org`, `organisation`, `owner`, `tenant`, `account` or `workspace`,
the body always gets the path's value, so that it names the row that was judged. That does not
apply to a list's items, or to what a POST adds to a row, as in `POST /teams/{id}/members`.
"""

from collections.abc import Iterable
from typing import Any

from doorward.gateway.backends.external.pinning import body_fields
from doorward.gateway.backends.external.pinning.arguments import Arguments, declared_style, types
from doorward.gateway.backends.external.pinning.schemas import Inliner, Unsupported
from doorward.gateway.policy.catalog.operation import (
    FORM,
    JSON,
    MULTIPART,
    NAMES_A_ROW,
    Body,
    Style,
    essence,
    is_about_new_member,
    is_json,
)

_NOT_TEXT = ("image/", "audio/", "video/", "multipart/")
_ANY_JSON = ("*/*", "application/*", "application/*+json")


def add_body(
    arguments: Arguments, declared: dict[str, Any], inline: Inliner, method: str, path: str
) -> Body | None:
    """Returns None for a JSON object of the other arguments, and for no body at all."""
    content = declared.get("content")
    if not content:
        return None
    listed_type = best_media_type(content)
    media = content[listed_type] or {}
    schema = inline(media.get("schema", {}))
    required = declared.get("required") is True
    if method == "get":
        _leave_out(arguments, schema, required=required)
        return None
    media_type = _sent_type(listed_type, schema)
    is_form = essence(media_type) in (FORM, MULTIPART)
    if not is_form and not is_json(media_type):
        text = _text_schema(media_type, schema)
        return Body(media_type=media_type, argument=_add_whole(arguments, text, declared))
    styles = _field_styles(media, schema, media_type) if is_form else {}
    found = body_fields.read(schema)
    if found is None:
        if is_form:
            schema = _form_schema(schema)
        argument = _add_whole(arguments, schema, declared)
        return Body(media_type=media_type, argument=argument, styles=styles)
    unrelated = {name for name in found.fields if is_about_new_member(method.upper(), path, name)}
    repeats = _add_fields(arguments, found, unrelated)
    body = Body(media_type=media_type, styles=styles, repeats=repeats)
    if not found.fields:
        return body if required else None
    has_arguments = bool(found.fields.keys() - arguments.left_out.keys())
    return None if body == Body() and has_arguments else body


def best_media_type(listed: Iterable[str]) -> str:
    """The media type that keeps most of a value's shape."""
    return min(listed, key=_rank)


def _leave_out(arguments: Arguments, schema: Any, *, required: bool) -> None:
    """Leaves out the body of a GET, which servers and proxies are free to drop."""
    if not body_fields.properties(schema) and types(schema) <= {"object", "null"}:
        return
    if required:
        raise Unsupported("it is a GET that needs a body")
    arguments.left_out["body"] = "a GET is sent with no body"


def _rank(media_type: str) -> int:
    kind = essence(media_type)
    order = (kind == JSON, is_json(kind), kind == FORM, kind == MULTIPART, kind in _ANY_JSON)
    return (*order, kind.startswith("text/"), True).index(True)


def _sent_type(listed: str, schema: Any) -> str:
    kind = essence(listed)
    if kind == JSON:
        return JSON
    if kind in _ANY_JSON:
        return "application/octet-stream" if _is_file(schema) else JSON
    if kind == "text/*":
        return "text/plain"
    if kind != MULTIPART and kind.startswith(_NOT_TEXT):
        raise Unsupported(f"its body is {listed}, and an argument is text")
    return listed.strip()


def _is_file(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    is_raw = "contentMediaType" in schema and "contentEncoding" not in schema
    return is_raw or schema.get("format") == "binary" or _is_file(schema.get("items"))


def _text_schema(media_type: str, schema: Any) -> Any:
    if types(schema) & {"object", "array"}:
        raise Unsupported(f"its body is {media_type}, and no argument is written in that")
    return {"type": "string", "description": f"The content, as text ({media_type})."} | schema


def _form_schema(schema: Any) -> Any:
    if types(schema) - {"object", "null"}:
        raise Unsupported("its body is a form, but not an object")
    return schema | {"type": "object"}


def _field_styles(media: dict[str, Any], schema: Any, media_type: str) -> dict[str, Style]:
    styles = {}
    for name, part in body_fields.properties(schema).items():
        encoding = (media.get("encoding") or {}).get(name, {})
        if essence(media_type) == MULTIPART and _is_file(part):
            styles[name] = Style(name="file")
        elif encoding.keys() & {"style", "explode"}:
            styles[name] = declared_style(encoding, "query")
        elif is_json(encoding.get("contentType", "")):
            styles[name] = Style(name="json")
    return styles


def _add_whole(arguments: Arguments, schema: Any, declared: dict[str, Any]) -> str:
    if declared.get("description") and "description" not in schema:
        schema = schema | {"description": declared["description"]}
    required = declared.get("required") is True
    return arguments.add("body", schema, place="request", required=required)


def _add_fields(
    arguments: Arguments, found: body_fields.Fields, unrelated: set[str]
) -> tuple[str, ...]:
    """Returns the fields that repeat a parameter. The `unrelated` ones only share its name."""
    shared = [name for name in found.fields if name in arguments.properties]
    for name, part in found.fields.items():
        if name not in shared:
            arguments.add(name, part, place="body", required=False)
    arguments.required += sorted(found.required.difference(shared))
    repeats = tuple(
        name for name in shared if name not in unrelated and _repeats(arguments, name, found)
    )
    renamed = {}
    for name in shared:
        needed = name in found.required and name not in repeats
        own_name = f"body_{name}"
        if needed or name in unrelated or not NAMES_A_ROW.search(name):
            own_name = arguments.add(name, found.fields[name], place="body", required=needed)
        elif name not in repeats:
            arguments.left_out[name] = "the parameter gives it, and the body must not name another"
        if name not in repeats:
            renamed[name] = own_name
        elif name in found.required and name not in arguments.required:
            arguments.required.append(name)
    arguments.constraints = body_fields.renamed(found.constraints, renamed)
    if found.takes_others:
        arguments.left_out["additionalProperties"] = "only the body's named properties are sent"
    return repeats


def _repeats(arguments: Arguments, name: str, found: body_fields.Fields) -> bool:
    """Whether a field takes the value of the parameter of the same name."""
    own_types = types(found.fields[name])
    if own_types and not types(arguments.properties[name]) <= own_types:
        return False
    if NAMES_A_ROW.search(name):
        return name in found.wanted or not found.constraints
    return name in found.required
