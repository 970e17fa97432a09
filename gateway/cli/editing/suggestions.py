"""Suggests row types and their declarations, from the schemas of a service's answers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from doorward.gateway.backends.external.pinning.discovered import MALFORMED, Offer
from doorward.gateway.backends.external.pinning.nouns import field_names, slot_nouns, subject, words
from doorward.gateway.cli.editing.yaml_text import one_line

_KINDS = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}
_IDENTIFYING = ("id", "login", "username", "email")
"""The fields of a nested object, such as an issue's `user`, that can say whose a row is."""
_PAGING_WORDS = frozenset(
    {"next", "prev", "previous", "cursor", "more", "page", "offset", "continuation"}
    | {"meta", "paging", "pagination", "link"}
)
_COUNTING_WORDS = frozenset({"total", "count"})
"""A total would tell how many rows are hidden."""


@dataclass(frozen=True)
class SuggestedRows:
    name: str
    fields: dict[str, str]
    at: str | None
    keep: list[str]


class Suggestions:
    """What a reviewer may want to declare for some tools of one service, as commented YAML."""

    def __init__(self, tools: Mapping[str, Offer], via: str) -> None:
        self._tools = tools
        self._via = via
        guesses = {name: _guess_rows(name, offer) for name, offer in tools.items()}
        self._rows = {name: rows for name, rows in guesses.items() if rows}
        self._readers = {
            offer.pin.operation.path: name
            for name, offer in tools.items()
            if offer.reads and offer.pin.operation and offer.pin.operation.path.endswith("}")
            if name in self._rows
        }
        self.types: dict[str, dict[str, str]] = {}
        for rows in self._rows.values():
            self.types.setdefault(rows.name, rows.fields)

    def row_type(self, name: str) -> Iterator[str]:
        yield f"# {name}:"
        yield from (f"#   {one_line(field)}: {kind}" for field, kind in self.types[name].items())

    def keys(self, tool: str) -> Iterator[str]:
        offer = self._tools[tool]
        if paths := _file_paths(offer):
            yield f"# segments: {one_line(paths)} # to take a path such as docs/a.md"
        rows = self._rows.get(tool)
        if rows:
            yield f"# returns: {rows.name}"
        if rows and rows.at:
            yield f"# at: {one_line(rows.at)}"
        if rows and rows.keep:
            yield f"# keep: {one_line(rows.keep)}"
        if offer.reads or self._via == "client":
            return
        operation = offer.pin.operation
        path = operation.path[: operation.path.rfind("}") + 1] if operation else ""
        if reader := self._readers.get(path):
            arguments = {slot: slot for slot in re.findall(r"\{([^{}]+)\}", path)}
            yield f"# target: {self._rows[reader].name}"
            yield f"# fetch: {one_line({'tool': reader, 'arguments': arguments})}"
        elif rows:
            yield f"# target: {rows.name}"
            yield "# fetch: {tool: READ, arguments: {ITS: OURS}}"


def _file_paths(offer: Offer) -> list[str]:
    """The path arguments that are named as the path of a file."""
    slots = slot_nouns(offer.pin)
    return [name for name in slots if words(name)[-1:] in (["path"], ["filepath"])]


def _is_an_mcp_wrapper(properties: Mapping[str, Any]) -> bool:
    """Whether a result only wraps one value or MCP's content blocks, and so holds no rows."""
    if list(properties) == ["content"]:
        item = _object(properties["content"].get("items"))
        return not item or ("type" in item and "id" not in item)
    return list(properties) == ["result"] and bool(_kind(properties["result"]))


def _guess_rows(tool: str, offer: Offer) -> SuggestedRows | None:
    """Guesses the rows: a list of objects, the only such list in an object, or the object."""
    schema = offer.result
    try:
        properties = _object(schema)
        if offer.pin.operation is None and _is_an_mcp_wrapper(properties):
            return None
        at = None
        keep = []
        lists = [key for key, part in properties.items() if _object(part.get("items", {}))]
        if len(lists) == 1 and "id" not in properties and _is_name(lists[0]):
            at = lists[0]
            keep = [key for key, part in properties.items() if key != at and _pages(key, part)]
            schema = properties[at]
        row = schema.get("items", schema)
        title = row.get("title", "")
        if not 0 < len(title.split()) <= 4:  # Some titles are whole sentences.
            title = "".join(subject(tool, offer.pin)[-1:])
        name = "".join(w[0].upper() + w[1:] for w in re.findall("[A-Za-z0-9]+", title))
        fields = dict(_fields(row))
    except MALFORMED:
        return None
    if not fields or not _is_name(name):
        return None
    return SuggestedRows(name=name, fields=fields, at=at, keep=keep)


def _fields(row: Any) -> Iterator[tuple[str, str]]:
    for key, part in _object(row).items():
        if not _is_name(key):
            continue
        if kind := _kind(part):
            is_optional = _is_nullable(part) or key not in row.get("required", ())
            yield key, f"{kind}?" if is_optional else kind
            continue
        step = f"{key}?" if _is_nullable(part) else key
        nested = _object(part)
        for inner in _IDENTIFYING:
            if kind := _kind(nested.get(inner, {})):
                yield f"{step}.{inner}", f"{kind}?" if _is_nullable(nested[inner]) else kind


def _pages(key: str, schema: Any) -> bool:
    """Whether a key beside the rows leads to another page, and tells no total."""
    if _PAGING_WORDS.isdisjoint(words(key)):
        return False
    return all(_COUNTING_WORDS.isdisjoint(words(name)) for name in (key, *field_names(schema)))


def _object(schema: Any) -> dict[str, Any]:
    """The properties of an object, with those of its parts and alternatives."""
    if not isinstance(schema, dict):
        return {}
    properties: dict[str, Any] = {}
    for keyword in ("anyOf", "oneOf", "allOf"):
        for part in schema.get(keyword, ()):
            properties |= _object(part)
    own = schema.get("properties", {})
    return properties | {key: part for key, part in own.items() if isinstance(part, dict)}


def _types(schema: Any) -> set[str]:
    stated = schema.get("type") or [option.get("type") for option in schema.get("anyOf", [])]
    listed = [stated] if isinstance(stated, str) else stated
    return {kind for one in listed for kind in (one if isinstance(one, list) else [one])}


def _is_nullable(schema: Any) -> bool:
    return "null" in _types(schema)


def _kind(schema: Any) -> str:
    others = _types(schema) - {"null"}
    return _KINDS.get(others.pop(), "") if len(others) == 1 else ""


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w{0,63}", text, re.ASCII))
