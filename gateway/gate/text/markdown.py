"""Renders results as Markdown.

Text from rows, users and models never becomes markup, even in GFM.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import regex

from doorward.gateway.gate.provenance.addresses import looks_like_address
from doorward.gateway.gate.references import strip_references
from doorward.gateway.gate.text import money

INVISIBLE = r"[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800\ufffc\U0001d159]"
"""The characters that draw nothing of their own, or that reorder others."""

_BREAKS = regex.compile(r"\s{2,}|[^\S ]")
# Joiners and the emoji selector are part of ordinary spelling.
_CONCEALED = regex.compile(rf"(?![\u200c\u200d\ufe0f]){INVISIBLE}")
_MARKUP = regex.compile(r"[\\\[\]<>|`*~]|&(?=[#\w]+;)|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])")
_OPENS_BLOCK = regex.compile(r"(?:[0-9]{1,9}(?=[.)](?: |\Z))|(?=(?:#+|-+|\+)(?: |\Z)))")
_WORD = regex.compile(r"(?:\*{2,} )*[^\s`|]+")
_MAY_NEED_CODE = regex.compile(r"[.:/@*_]")
_LIKE_A_MASK = regex.compile(r"\*\*|__[0-9]")
_LONGEST_PLAIN_WORD = 2000
_LONE_MASK = regex.compile(r'([^*"]*+)(?<!\S)(\*{3}-\*{2}-[0-9]{4}|\*{4}[0-9]{4})([^*"]*)')
_INSTANT = regex.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*(Z|[+-]\d\d:\d\d)?")
_CAPITALS = frozenset({"id", "ssn", "itin", "iban", "url", "zip"})
_SPARSEST_TABLE = 20
"""The most cells that a table may have for each filled one. Sparser rows are listed instead."""


def escape(text: str) -> str:
    """Escapes any text as one line, removes references, and spells out invisible characters."""
    return literal(one_line(text))


def one_line(text: str) -> str:
    """The plain text that `escape` shows."""
    line = _BREAKS.sub(" ", strip_references(text)).strip()
    return _CONCEALED.sub(lambda found: code_point(found[0]), line)


def literal(line: str) -> str:
    """Markdown that renders as exactly this line.

    The line must have no line break, and no space at either end.
    """
    if lone := _LONE_MASK.fullmatch(line):  # It has no other asterisk to pair with.
        before, mask, after = lone.groups()
        if not _needs_code(mask[-4:] + after.partition(" ")[0]):
            return _escape_block_start(_escape_inline(before) + mask + _escape_inline(after))
    return _escape_block_start(_escape_inline(line))


def code_point(character: str) -> str:
    number = ord(character)
    return f"\\u{number:04x}" if number <= 0xFFFF else f"\\U{number:08x}"


def label(name: str) -> str:
    """A field's name as plain words."""
    text = " ".join(word.upper() if word in _CAPITALS else word for word in name.split("_"))
    return text[:1].upper() + text[1:]


def document(result: Mapping[str, Any], currency: str | None = money.DOLLARS) -> str:
    """Renders a result: plain fields as a list, then each page or list of rows as a table.

    `currency` applies to the amounts whose own record names none.
    """
    facts = []
    parts = []
    paged = isinstance(result.get("items"), list) and "total" in result
    currencies = money.Currencies(result, currency)
    for name, value in result.items():
        if paged and name in ("items", "total", "next_cursor"):
            continue
        if isinstance(value, Mapping) and "items" in value:
            parts += [f"**{_heading(name)}**", document(value, currencies.of(name))]
        elif value and isinstance(value, list) and all(isinstance(v, Mapping) for v in value):
            parts += [f"**{_heading(name)}**", _table(value, currencies.of(name))]
        elif text := _inline(name, value, currencies.of(name)):
            facts.append(f"- {_heading(name)}: {escape(text)}")
    page = _page(result, currencies.of("items")) if paged else []
    return "\n\n".join(filter(None, ["\n".join(facts), *page, *parts])) or "None."


def grid(columns: Sequence[str], rows: Sequence[Sequence[Any]], truncated: bool) -> str:
    """Renders a query's result as a table, with its headings and values as they are."""
    if not rows:
        return "No rows."
    lines = [[escape(name) for name in columns], ["---"] * len(columns)]
    lines += [[escape(_cell(value)) for value in row] for row in rows]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{table}\n\nThere are more rows than these {len(rows):,}." if truncated else table


def _cell(value: Any) -> str:
    if value is None:
        return "NULL"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _escape_inline(text: str) -> str:
    """Escapes markup, and puts in a code span each word that escapes cannot protect."""
    parts = []
    end = 0
    words = _WORD.finditer(text) if _MAY_NEED_CODE.search(text) else ()
    for word in words:
        if _needs_code(word[0]):
            code = word[0].lstrip('("' if "]" in word[0] else '("[')
            start = word.end() - len(code)
            closers = "".join(right for left, right in ("()", "[]", "{}") if left not in code)
            code = code.rstrip('.,;:!?"' + closers)
            parts += [_MARKUP.sub(r"\\\g<0>", text[end:start]), f"`{code}`" if code else ""]
            end = start + len(code)
    return "".join([*parts, _MARKUP.sub(r"\\\g<0>", text[end:])])


def _needs_code(word: str) -> bool:
    """Whether a word needs a code span.

    No escape keeps an address from being linked, and an escaped mask would not be found again.
    """
    if len(word) > _LONGEST_PLAIN_WORD:
        return True
    return looks_like_address(word) or _LIKE_A_MASK.search(word) is not None


def _escape_block_start(line: str) -> str:
    """Keeps the start of a line from opening a heading, a list or a rule."""
    opening = _OPENS_BLOCK.match(line)
    return f"{opening[0]}\\{line[opening.end() :]}" if opening else line


def _heading(name: str) -> str:
    return escape(label(name.removesuffix(money.CENTS)))


def _inline(name: str, value: Any, currency: str | None) -> str:
    """The value of the field `name`, as plain text."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and name.endswith(money.CENTS):
        return money.written(value, currency)
    if isinstance(value, list):
        return "; ".join(_inline(name, item, currency) for item in value)
    if isinstance(value, Mapping):
        unit = money.CENTS if name.endswith(money.CENTS) else ""
        currencies = money.Currencies(value, currency)
        return ", ".join(
            f"{label(key.removesuffix(money.CENTS))}: "
            + _inline(key + unit, item, currencies.of(key))
            for key, item in value.items()
            if item is not None
        )
    if instant := _INSTANT.fullmatch(str(value)):
        return f"{instant[1]} {instant[2]}{' UTC' if instant[3] == 'Z' else ''}"
    return str(value)


def _page(page: Mapping[str, Any], currency: str | None) -> list[str]:
    if not page["items"]:
        return ["None."]
    cursor = _inline("cursor", page.get("next_cursor"), None)
    more = escape(f"{len(page['items'])} of {page['total']}. For more, add cursor={cursor}")
    return [_table(page["items"], currency), more if cursor else ""]


def _table(rows: Sequence[Any], currency: str | None) -> str:
    records = [row for row in rows if isinstance(row, Mapping)]
    filled = [name for row in records for name, value in row.items() if value not in (None, [])]
    used = set(filled)
    names = list(dict.fromkeys(name for row in records for name in row if name in used))
    if len(records) < len(rows) or len(names) * len(rows) > _SPARSEST_TABLE * len(filled):
        return "\n".join(f"- {escape(_inline('', row, currency))}" for row in rows)
    lines = [[_heading(name) for name in names], ["---"] * len(names)]
    for row in rows:
        currencies = money.Currencies(row, currency)
        lines.append([escape(_inline(name, row.get(name), currencies.of(name))) for name in names])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
