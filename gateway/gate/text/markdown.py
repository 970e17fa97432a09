"""Writes text as Markdown.

Text from rows, users and models never becomes markup, even in GFM.
"""

import json
from collections.abc import Sequence
from typing import Any

import regex

from doorward.gateway.gate.provenance.addresses import looks_like_address
from doorward.gateway.gate.references import strip_references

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
_CAPITALS = frozenset({"id", "ssn", "itin", "iban", "url", "zip"})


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
