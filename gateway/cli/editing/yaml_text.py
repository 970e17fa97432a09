"""Adds and removes entries in the text of a YAML file.

The parser's marks say where each entry is, and only that text changes. Loading and dumping would
indent the whole file anew, and drop the comments that follow a removed entry.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import yaml

from doorward.gateway.policy.files.yaml_reader import LOADER
from doorward.gateway.policy.spans import Span, item_removals, replaced

_LINE = re.compile(r"( *)(#?).*\n?")
Place = tuple[str | int, ...]
"""The keys and list positions that lead to an entry."""


def one_line(value: object) -> str:
    """Writes YAML on one line, in ASCII. Text is quoted where YAML would misread it, as `no`."""
    listed = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf)
    return listed.strip()[1:-1]


def indented(lines: Iterable[str], by: int = 2) -> list[str]:
    return [" " * by + line for line in lines]


def with_entries(text: str, place: Sequence[str], lines: Sequence[str]) -> str:
    """Appends block-style lines to the mapping or list at `place`, which is made if need be."""
    if not lines:
        return text
    if text and not text.endswith("\n"):
        text += "\n"
    missing = list(place)
    key = None
    node = yaml.compose(text, LOADER)
    while missing and isinstance(node, yaml.MappingNode):
        found = next((pair for pair in node.value if pair[0].value == missing[0]), None)
        if found is None:
            break
        key, node = found
        missing.pop(0)
    for name in reversed(missing):
        lines = [f"{one_line(name)}:", *indented(lines)]

    column = key.start_mark.column if key else -2
    if node is None:
        return text + _joined(lines)
    if _is_flow(node) and (node.value or not key or not _starts_a_line(text, key)):
        return _with_flow_entries(text, node, yaml.load(_joined(lines), LOADER))  # noqa: S506
    if isinstance(node, yaml.CollectionNode) and node.value:
        indent = node.start_mark.column
    else:  # The value is null, or empty brackets.
        indent = column + 2
        text = text[: node.start_mark.index].rstrip(" ") + text[node.end_mark.index :]
        node = key
    at = _end_of_lines(text, node, column)
    return text[:at] + _joined(indented(lines, indent)) + text[at:]


def without_entries(text: str, is_unwanted: Callable[[Place, Any], bool]) -> str:
    """Removes each entry that is unwanted, given its place and its value."""
    root = yaml.compose(text, LOADER)
    data = yaml.load(text, LOADER)  # noqa: S506 - it is a safe loader
    return replaced(text, _removals(text, root, data, (), is_unwanted))


def _removals(
    text: str, node: Any, data: Any, place: Place, is_unwanted: Callable[[Place, Any], bool]
) -> Iterator[tuple[Span, str]]:
    if isinstance(node, yaml.MappingNode):
        pairs = zip(node.value, data.values(), strict=True)
        entries = [(key.value, key, child, value) for (key, child), value in pairs]
    elif isinstance(node, yaml.SequenceNode):
        entries = [(index, child, child, data[index]) for index, child in enumerate(node.value)]
    else:
        return
    unwanted = []
    for step, first, child, value in entries:
        if is_unwanted((*place, step), value):
            unwanted.append((first, child))
        else:
            yield from _removals(text, child, value, (*place, step), is_unwanted)
    if node.flow_style:
        items = [(first.start_mark.index, child.end_mark.index) for _, first, child, _ in entries]
        cut = [(first.start_mark.index, child.end_mark.index) for first, child in unwanted]
        yield from ((span, "") for span in item_removals(text, items, cut))
        return
    column = node.start_mark.column
    for number, (first, child) in enumerate(unwanted, 1):
        start = first.start_mark.index - first.start_mark.column
        left = ""
        if number == len(entries):  # With no entry left, the value would be null.
            left = " " * (column + 2) + ("{}\n" if isinstance(node, yaml.MappingNode) else "[]\n")
        yield (start, _end_of_lines(text, child, column)), left


def _with_flow_entries(text: str, node: yaml.Node, entries: object) -> str:
    if not entries:
        return text
    at = node.start_mark.index + 1
    separator = ", " if node.value else ""
    return text[:at] + one_line(entries)[1:-1] + separator + text[at:]


def _end_of_lines(text: str, node: Any, column: int) -> int:
    """Where a node's last line ends, with the comments below it that are indented past `column`."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    lines = _LINE.finditer(text, node.end_mark.index - 1)
    end = next(lines).end()
    for line in lines:
        if not line[2] or len(line[1]) <= max(column, 0):
            break
        end = line.end()
    return end


def _is_flow(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and bool(node.flow_style)


def _starts_a_line(text: str, key: yaml.Node) -> bool:
    start = key.start_mark.index
    return not text[start - key.start_mark.column : start].strip()


def _joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
