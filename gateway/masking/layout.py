"""The labels that parsed data keeps beside its values: a name in a pair, or a header over rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from doorward.redaction import keys
from doorward.redaction.keys import Matters


def name_in(data: dict[str, Any], matters: Matters, depth: int = 3) -> str:
    """The protected name in {"name": "SSN", "value": ...}, or nothing."""
    for key, value in data.items():
        if not keys.holds_name(key):
            continue
        for item in value[:4] if isinstance(value, list) else (value,):
            if isinstance(item, dict) and depth:
                texts = (text for text in item.values() if isinstance(text, str))
                item = next(filter(matters, texts), "") or name_in(item, matters, depth - 1)
            if isinstance(item, str) and matters(item):
                return item
    return ""


def header_in(data: dict[str, Any], matters: Matters, depth: int = 3) -> list[str] | None:
    """The headings in {"columns": [...], "rows": [...]}, if one of them is protected."""
    for key, value in data.items():
        if not isinstance(value, list | dict) or not keys.holds_header(key):
            continue
        if isinstance(value, list):
            headings = [_heading(column, matters) for column in value[: keys.WIDEST]]
            if keys.is_header(headings, matters):
                return headings
        elif depth and (inner := header_in(value, matters, depth - 1)):
            return inner
    return None


def _heading(column: Any, matters: Matters) -> str:
    if isinstance(column, dict):
        return name_in(column, matters)
    if isinstance(column, list) and column:  # As in a cursor's description.
        column = column[0]
    return column if isinstance(column, str) else ""


def as_header(row: list[Any], matters: Matters, *, is_first: bool) -> list[str] | None:
    """The row's cells, if it names the columns of the rows after it."""
    if not (is_first or len(row) > 2) or not all(isinstance(c, str | None) for c in row):
        return None
    cells = [cell or "" for cell in row[: keys.WIDEST]]
    return cells if keys.is_header(cells, matters) else None


def cell_labels(row: list[Any], header: Sequence[str], matters: Matters) -> Iterator[str]:
    """Each cell's heading. In a pair such as ["ssn", ...], the first cell labels the second."""
    for column, cell in enumerate(row):
        heading = header[column] if column < len(header) else ""
        if column == 1 and len(row) == 2 and isinstance(row[0], str) and not matters(heading):
            is_heading = isinstance(cell, str) and not any(map(str.isdigit, cell[:80]))
            if matters(row[0]) and not (is_heading and keys.is_label(row[0])):
                heading = row[0]
        yield heading


def holds_cells(value: Any) -> bool:
    """Whether a list holds cells, bare or each in an object such as {"v": ...}."""
    if not isinstance(value, list) or not value:
        return False
    first = value[0]
    if isinstance(first, dict):
        return any(map(keys.holds_value, first)) and not any(map(keys.holds_row, first))
    return not isinstance(first, list)
