"""Infers from a tool's names which rows it is about, and which arguments identify them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from doorward.gateway.backends.external.openapi_request import SLOT
from doorward.gateway.gate.text.identifiers import split_identifier
from doorward.gateway.policy.catalog.external_tool import Pin

_ID_WORDS = frozenset({"id", "uuid", "guid", "pk"})
_KEY_WORDS = frozenset({"key", "number", "no", "slug", "ref", "code", "name"})
_PLACES = frozenset(
    {"path", "filepath", "file", "filename", "directory", "folder", "branch", "zone", "timezone"}
)
_ROLE_WORDS = frozenset(
    {"source", "target", "parent", "from", "to", "into", "other", "duplicate", "primary"}
)
_FILLERS = frozenset({"by", "id", "a", "an", "the", "one", "all", "my", "detail", "info"})
_READ_VERBS = frozenset(
    {"get", "read", "fetch", "show", "view", "retrieve", "describe", "lookup", "load"}
    | {"list", "search", "find", "query", "count"}
)
_CREATE_VERBS = frozenset({"create", "new", "insert", "upsert"})


@dataclass(frozen=True)
class Reference:
    """An argument that may identify a row."""

    source: str
    """The argument's name, with dots that lead into an object."""
    noun: str
    """What kind of row it would be, in the singular."""
    is_id: bool
    """Whether it is a path parameter or is named as an id, and so surely identifies something."""
    is_required: bool


def words(name: str) -> list[str]:
    """The words of a name, in the singular: `listTickets` gives list and ticket."""
    return [_singular(word) for word in split_identifier(name, keep_digits=True)]


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word.removesuffix("ies") + "y"
    if re.search(r"(ss|x|ch|sh|tus)es\Z", word):
        return word.removesuffix("es")
    return word if word.endswith(("ss", "us")) else word.removesuffix("s")


def sounds_like_a_read(name: str) -> bool:
    return not _READ_VERBS.isdisjoint(words(name)[:1])


def creates(name: str, pin: Pin) -> bool:
    """Whether an id that the call gives may be that of a new row."""
    if pin.operation and pin.operation.method != "POST":
        return False
    if pin.operation and not SLOT.search(pin.operation.path):
        return sum(1 for part in pin.operation.path.split("/") if part) == 1 or says_create(name)
    return pin.operation is None and says_create(name)


def says_create(name: str) -> bool:
    return not _CREATE_VERBS.isdisjoint(words(name)) or words(name)[:1] == ["add"]


def subject(name: str, pin: Pin) -> list[str]:
    """The words that say what a tool is about: those of its path, or else of its name."""
    text = SLOT.sub("", pin.operation.path) if pin.operation else name
    return [word for word in words(text) if word not in _READ_VERBS and word not in _FILLERS]


def slot_nouns(pin: Pin) -> dict[str, str]:
    """Maps each path parameter to its kind of row, by its own name or the word before it."""
    path = pin.operation.path if pin.operation else ""
    nouns = {}
    for slot in SLOT.finditer(path):
        before = words(path[: slot.start()].rpartition("}")[2])
        own = [word for word in words(slot[1])[:1] if word not in _ID_WORDS]
        is_in_path = bool(own) and own[0] in words(SLOT.sub("", path))
        names_its_noun = is_in_path and before[-1:] != words(slot[1])[1:2]
        nouns[slot[1]] = "".join(own if names_its_noun or not before else before[-1:])
    return nouns


def references(pin: Pin) -> list[Reference]:
    """The arguments that may identify rows. For `id` or `source_id`, the noun is empty."""
    slots = slot_nouns(pin)
    found = [Reference(slot, noun, is_id=True, is_required=True) for slot, noun in slots.items()]
    for path, is_required in _leaves(pin.input_schema, (), is_required=True):
        source = ".".join(path)
        name_words = words(path[-1])
        if source in slots or not name_words:
            continue
        is_id = name_words[-1] in _ID_WORDS
        if is_id or name_words[-1] in _KEY_WORDS:
            name_words.pop()
        nouns = [word for word in name_words if word not in _ROLE_WORDS]
        if nouns or is_id:
            noun = nouns[-1] if nouns else ""
            found.append(Reference(source=source, noun=noun, is_id=is_id, is_required=is_required))
    return found


def row_keys(name: str, pin: Pin) -> list[str]:
    """The kind of row that each required argument picks. A file or a time zone is no row."""
    about = "".join(subject(name, pin)[-1:])
    slots = slot_nouns(pin)
    kinds = []
    for argument in pin.input_schema.get("required", ()):
        *before, last = words(argument) or [""]
        kind = slots.get(argument) or "".join(before[-1:]) or about
        is_a_key = argument in slots or last in {*_KEY_WORDS, "email", about}
        if last in {*_ID_WORDS, "number"} or (is_a_key and _PLACES.isdisjoint([kind, last])):
            kinds.append(kind)
    return kinds


def _leaves(
    schema: Any, path: tuple[str, ...], *, is_required: bool
) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Each argument, or field within one, that holds texts or integers."""
    for shape in shapes(schema):
        for name, part in shape.get("properties", {}).items():
            if "." not in name:
                needed = is_required and name in shape.get("required", ())
                yield from _leaves(part, (*path, name), is_required=needed)
    if path and any(map(_may_be_an_id, shapes(schema))):
        yield path, is_required


def _may_be_an_id(shape: dict[str, Any]) -> bool:
    if shape.keys() & {"properties", "items", "enum", "anyOf", "oneOf", "allOf"}:
        return False
    stated = shape.get("type", "string")
    kinds = [stated] if isinstance(stated, str) else stated
    return any(kind in ("string", "integer", "number") for kind in kinds)


def shapes(schema: Any) -> Iterator[dict[str, Any]]:
    """A schema, its alternatives, and the schemas of its items."""
    if isinstance(schema, list):
        for part in schema:
            yield from shapes(part)
    elif isinstance(schema, dict):
        yield schema
        for keyword in ("anyOf", "oneOf", "allOf", "items"):
            yield from shapes(schema.get(keyword))


def is_described(schema: Any) -> bool:
    """Whether a result has fields of its own, and is no wrapper around a text or any object."""
    declared = (shape.get("properties") for shape in shapes(schema))
    fields = [part for parts in declared if isinstance(parts, dict) for part in parts.values()]
    is_open = any(one.get("type") == "object" and "properties" not in one for one in shapes(fields))
    return len(fields) > 1 and not is_open


def own_field_names(schema: Any, *, in_a_row: bool = False) -> Iterator[str]:
    """Like `field_names`, but not in the lists of a row's parts, which do not say whose it is."""
    for shape in shapes(schema):
        properties = shape.get("properties")
        if isinstance(properties, dict):
            for name, part in properties.items():
                yield name
                if not (in_a_row and any("items" in one for one in shapes(part))):
                    yield from own_field_names(part, in_a_row=in_a_row or "id" in properties)
        yield from own_field_names(shape.get("additionalProperties"), in_a_row=in_a_row)


def field_names(schema: Any) -> Iterator[str]:
    """Yields the names of a schema's properties, at any depth."""
    for shape in shapes(schema):
        properties = shape.get("properties")
        if isinstance(properties, dict):
            for name, part in properties.items():
                yield name
                yield from field_names(part)
        yield from field_names(shape.get("additionalProperties"))
