"""Results and arguments as Markdown. Text from rows, users and models stays text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from doorward.gateway.actions.references import strip_references

# Enough that text cannot open a link, a tag, a code span, a cell or a line of its own.
_MARKUP = re.compile(r"[\\\[\]<>|`]")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_INSTANT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*(Z|[+-]\d\d:\d\d)?")
_CAPITALS = frozenset({"id", "ssn", "itin", "iban", "url", "zip"})


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _BREAKS.sub(" ", strip_references(text)).strip())


def label(name: str) -> str:
    words = [w.upper() if w in _CAPITALS else w for w in name.removesuffix("_cents").split("_")]
    text = escape(" ".join(words))
    return text[:1].upper() + text[1:]


def inline(name: str, value: Any) -> str:
    """The value of the field `name`, on one line."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and name.endswith("_cents"):
        dollars, cents = divmod(abs(value), 100)
        return f"{'-' * (value < 0)}${dollars:,}.{cents:02}"
    if isinstance(value, list):
        return "; ".join(inline(name, item) for item in value)
    if isinstance(value, Mapping):
        unit = "_cents" * name.endswith("_cents")
        pairs = ((label(k), inline(k + unit, v)) for k, v in value.items() if v is not None)
        return ", ".join(map(": ".join, pairs))
    if instant := _INSTANT.fullmatch(str(value)):
        return f"{instant[1]} {instant[2]}{' UTC' if instant[3] == 'Z' else ''}"
    return escape(str(value))


def document(result: Mapping[str, Any]) -> str:
    """Plain fields as a list, then each page or list of rows as a table."""
    facts, parts = [], []
    paged = isinstance(result.get("items"), list) and "total" in result
    for name, value in result.items():
        if paged and name in ("items", "total", "next_cursor"):
            continue
        if isinstance(value, Mapping) and "items" in value:
            parts += [f"**{label(name)}**", document(value)]
        elif value and isinstance(value, list) and all(isinstance(v, Mapping) for v in value):
            parts += [f"**{label(name)}**", _table(value)]
        elif text := inline(name, value):
            facts.append(f"- {label(name)}: {text}")
    page = _page(result) if paged else []
    return "\n\n".join(filter(None, ["\n".join(facts), *page, *parts])) or "None."


def _page(page: Mapping[str, Any]) -> list[str]:
    if not page["items"]:
        return ["None."]
    cursor = inline("cursor", page.get("next_cursor"))
    more = f"{len(page['items'])} of {page['total']}. For more, add cursor={cursor}"
    return [_table(page["items"]), more if cursor else ""]


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    names = [name for name in rows[0] if any(row.get(name) not in (None, []) for row in rows)]
    lines = [map(label, names), ("---" for _ in names)]
    cells = ([inline(name, row.get(name)) for name in names] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in (*lines, *cells))
