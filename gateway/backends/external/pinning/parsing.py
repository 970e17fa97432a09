"""Parses a published document, JSON or YAML, into plain JSON values."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from doorward.gateway.infra.settings import SetupError

MAX_BYTES = 128 * 1024 * 1024
_MAX_ALIASED = 5_000_000
_MAX_DEPTH = 200
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# OpenAPI is YAML 1.2, in which `no`, `12:30` and `2026-01-01` are text.
_WORDS = {
    **dict.fromkeys(("null", "Null", "NULL", "~", "")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


def parse_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"it cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise SetupError(f"it is over {MAX_BYTES // 2**20} MiB.")
    return parse(content)


def parse(content: bytes) -> Any:
    try:
        text = content.decode("utf-8-sig")
        if text.lstrip().startswith(("{", "[")):
            return json.loads(text)
        return _parse_yaml(text)
    except UnicodeDecodeError:
        raise SetupError("it is not UTF-8 text. Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"it is neither JSON nor YAML: {' '.join(str(error).split())}") from None


@dataclass
class _Collection:
    """A YAML list or mapping whose end has not come yet. A mapping's keys and values alternate."""

    anchor: str | None
    size_before: int
    items: list[Any]
    is_mapping: bool = False

    def close(self) -> Any:
        if not self.is_mapping:
            return self.items
        mapping = dict(zip(self.items[::2], self.items[1::2], strict=True))
        merged = mapping.pop("<<", [])
        if not isinstance(merged, list):
            merged = [merged]
        for other in merged:
            mapping = other | mapping
        return mapping


def _parse_yaml(text: str) -> Any:
    """Builds values from PyYAML's events.

    Its own loader is several times slower, cannot bound aliases or depth, and refuses an anchor
    that is defined twice, which YAML allows and published documents do.
    """
    opened = [_Collection(anchor=None, size_before=0, items=[])]
    anchors: dict[str | None, tuple[Any, int]] = {}
    size = 0
    for event in yaml.parse(text, _LOADER):
        parent = opened[-1]
        if isinstance(event, yaml.ScalarEvent):
            is_key = parent.is_mapping and len(parent.items) % 2 == 0
            value = event.value if is_key else _scalar(event)
            weight = 1 + len(event.value) // 64
            size += weight
            anchors[event.anchor] = (value, weight)
            parent.items.append(value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append(
                _Collection(event.anchor, size, [], type(event) is yaml.MappingStartEvent)
            )
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            value = opened.pop().close()
            anchors[parent.anchor] = (value, size - parent.size_before)
            opened[-1].items.append(value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} comes before the end of its anchor")
            value, weight = anchors[event.anchor]
            size += weight
            parent.items.append(value)
        if size > len(text) + _MAX_ALIASED or len(opened) > _MAX_DEPTH:
            limits = f"{_MAX_ALIASED:,} values from aliases, or over {_MAX_DEPTH} levels"
            raise SetupError(f"it has over {limits}.")
    documents = [found for found in opened[0].items if found is not None]
    if len(documents) != 1:
        raise SetupError(f"it holds {len(documents)} documents, where one was expected.")
    return documents[0]


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if not (event.implicit[0] or event.tag in _TYPED):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return float(text) if number.lastindex else int(text)
    return text
