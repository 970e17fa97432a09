"""Writes a value in one of OpenAPI's styles.

Servers decode a value before they split it, so escaping does not protect a delimiter. A value that
holds its own delimiter is refused, because the service would read items that no rule has judged.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import quotable
from doorward.gateway.policy.catalog.operation import Style

Pair = tuple[str, str]

_DELIMITERS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_PATH_OPERATORS = {"simple": "", "label": ".", "matrix": ";"}


def invalid(name: str, problem: str) -> Refusal:
    return Refusal(Reason.INVALID, f"{quotable(name)}: {problem}")


def plain_text(name: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise invalid(name, "expected text, a number or a boolean")
    return value if isinstance(value, str) else json.dumps(value)


def json_text(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def path_text(name: str, value: Any, style: Style) -> str:
    """A path argument as RFC 6570 expands it, percent-encoded."""
    from uritemplate import expand

    if style.name not in _PATH_OPERATORS:
        return quote(json_text(value), safe="")
    operator = _PATH_OPERATORS[style.name]
    delimiters = ";" if operator == ";" else ""
    if isinstance(value, Mapping | list):
        delimiters += operator if style.explode and operator else ","
    if isinstance(value, Mapping) and style.explode:
        delimiters += "="
    texts = _texts(name, value, delimiters)
    expanded: Any = texts if isinstance(value, list) else "".join(texts)
    if isinstance(value, Mapping):
        expanded = list(zip(texts[::2], texts[1::2], strict=True))
    variable = re.sub(r"[^\w]", lambda mark: f"%{ord(mark[0]):02X}", name, flags=re.ASCII)
    template = f"{{{operator}{variable}{'*' if style.explode else ''}}}"
    return expand(template, {variable: expanded})


def form_pairs(name: str, value: Any, style: Style | None, others: Iterable[str]) -> list[Pair]:
    """The keys and values of one query parameter or form field, not yet percent-encoded.

    `others` are the names of the other parameters or fields, which it must not be able to set.
    """
    if style and style.name == "json":
        return [(name, json_text(value))]
    if style and style.name == "deepObject":
        return list(_bracketed(name, name, value))
    if not isinstance(value, Mapping | list):
        return [(name, _field_text(name, value))]
    if style and not style.explode:
        delimiter = _DELIMITERS.get(style.name, ",")
        return [(name, delimiter.join(_texts(name, value, delimiter)))] if value else []
    if style and isinstance(value, Mapping):
        return list(_exploded(name, value, others))
    return [(name, plain_text(name, item)) for item in _items(value)]


def other_keys(own: str, declared: Mapping[str, Any], styles: Mapping[str, Style]) -> Iterator[str]:
    """The keys that a tool's other arguments use, wherever they go: servers often merge them."""
    for name, schema in declared.items():
        if name != own:
            yield name
            if name in styles and styles[name].explode:
                yield from schema.get("properties", ())


def check_key(name: str, key: str) -> None:
    if not key or re.search(r"[\[\]\x00-\x1f]", key):
        raise invalid(name, "a key cannot be empty, or hold [, ] or a control character")
    if key == "_method":
        raise invalid(name, "a key cannot be _method, which servers read as the request's method")


def spelling(key: str) -> str:
    """What is left of a key when servers have folded its case, punctuation and brackets."""
    return re.sub(r"[\s._-]", "", key.partition("[")[0]).casefold()


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _field_text(name: str, value: object) -> str:
    return "" if value is None else plain_text(name, value)


def _texts(name: str, value: Any, delimiters: str) -> list[str]:
    """The items of a list, or the keys and values of an object in turn."""
    if isinstance(value, Mapping):
        value = [part for pair in value.items() for part in pair]
    texts = [plain_text(name, item) for item in _items(value)]
    for delimiter in delimiters:
        if any(delimiter in text for text in texts):
            raise invalid(name, f"an item cannot hold {json.dumps(delimiter)}, which parts items")
    if "" in texts:
        raise invalid(name, "an item cannot be empty")
    return texts


def _bracketed(name: str, key: str, value: Any) -> Iterator[Pair]:
    """Nested values as `a[b][0][c]`."""
    if isinstance(value, Mapping):
        for step, part in value.items():
            check_key(name, step)
            yield from _bracketed(name, f"{key}[{step}]", part)
    elif isinstance(value, list):
        for position, part in enumerate(value):
            yield from _bracketed(name, f"{key}[{position}]", part)
    else:
        yield key, _field_text(name, value)


def _exploded(name: str, value: Mapping[str, Any], others: Iterable[str]) -> Iterator[Pair]:
    """An object whose keys stand beside the other parameters."""
    taken = {spelling(other) for other in others}
    for key, part in value.items():
        check_key(name, key)
        if spelling(key) in taken:
            raise invalid(name, "a key cannot be the name of another parameter")
        yield from ((key, _field_text(name, item)) for item in _items(part))
