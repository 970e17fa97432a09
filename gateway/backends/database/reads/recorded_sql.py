"""A statement as the audit trail keeps it. It need not parse, so a refused one is kept too."""

from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token

from doorward.gateway.policy.catalog.database import DatabasePin

_UNREADABLE = "(a statement with an unclosed quote or comment)"
_LONGEST_READ = 50_000
_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite"}
_NO_SPACE_BEFORE = (".", ",", ")", "::", ";")
_NO_SPACE_AFTER = (".", "(", "::", ":")


def without_literals(sql: str, pin: DatabasePin) -> str:
    """Drops comments, and puts `?` for each literal and each quoted name that is not pinned."""
    try:
        tokens = Dialect.get_or_raise(_DIALECTS[pin.dialect]).tokenize(sql[:_LONGEST_READ])
    except TokenError:
        return _UNREADABLE
    has_quoted_names = any(token.token_type is TokenType.IDENTIFIER for token in tokens)
    pinned = _names(pin) if has_quoted_names else set()
    parts = []
    previous = "("
    for token in tokens:
        word = _word(token, pinned)
        is_joined = word in _NO_SPACE_BEFORE or previous in _NO_SPACE_AFTER
        parts.append(word if is_joined else f" {word}")
        previous = word
    return "".join(parts)


def _word(token: Token, pinned: set[str]) -> str:
    if token.token_type is TokenType.IDENTIFIER:  # It may be meant as a string.
        return f'"{token.text}"' if token.text.casefold() in pinned else "?"
    is_literal = token.token_type is TokenType.NUMBER or token.token_type.name.endswith("STRING")
    return "?" if is_literal else token.text


def _names(pin: DatabasePin) -> set[str]:
    return {
        name.casefold()
        for table in pin.tables.values()
        for name in (table.schema_name, table.name, *table.columns_by_name)
    }
