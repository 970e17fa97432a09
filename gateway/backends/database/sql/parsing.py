"""Parses one statement with sqlglot, keeping it as it was written.

sqlglot translates between databases, so its parser turns functions, types, intervals and JSON
paths into neutral forms that lose detail. The parsers here leave those alone.
"""

from collections.abc import Callable
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.parsers.sqlite import SQLiteParser
from sqlglot.tokenizer_core import Token, TokenType

from doorward.gateway.backends.database.sql.catalog import Dialect
from doorward.gateway.backends.database.sql.refusals import invalid, too_complex
from doorward.gateway.backends.database.sql.writer import DATE_FIELDS, SEPARATORS

MAX_LENGTH = 20_000
MAX_NESTING = 24
_STEPS_PER_TOKEN = 40

ONE_SELECT = "Send exactly one SELECT statement. This tool cannot change anything."
_FIRST_TOKENS = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN)


def parse(sql: str, dialect: Dialect) -> exp.Expr:
    if len(sql) > MAX_LENGTH:
        raise too_complex(f"is longer than {MAX_LENGTH:,} characters")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in sql):
        raise invalid("The query holds a character that is not text. Remove it.")
    sql = sql.removeprefix("\ufeff")
    parser = _SQLite(dialect=SQLite()) if dialect == "sqlite" else _PostgreSQL(dialect=Postgres())
    try:
        tokens = parser.dialect.tokenize(sql)
    except TokenError:
        raise invalid("The query has a quote or a comment that is not closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    _check_tokens(tokens, dialect)
    for colon, word in pairwise(tokens):
        if colon.token_type == TokenType.COLON and sql[colon.end + 1 : colon.end + 2].isalpha():
            word.token_type = TokenType.VAR  # A parameter may have a keyword's name, as `:from`.
    try:
        (tree,) = parser.parse(tokens, sql)
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise too_complex("nests too deeply") from None
        place = error.errors[0]
        raise invalid(
            f"The query is not valid {dialect} SQL near line {place['line']}, column"
            f" {place['col']}. Check the syntax there, and quote any name that is a keyword."
        ) from None
    if tree is None:
        raise invalid(ONE_SELECT)
    if dialect == "sqlite":
        for name in tree.find_all(exp.Identifier):
            name.meta["in_double_quotes"] = sql[name.meta.get("start", 0)] == '"'
    return tree


def _check_tokens(tokens: list[Token], dialect: Dialect) -> None:
    if tokens and get_close_matches(tokens[0].text.lower(), ["select"], cutoff=0.8):
        if tokens[0].token_type != TokenType.SELECT:
            raise invalid("The query's first word is misspelt. Did you mean SELECT?")
    elif not tokens or tokens[0].token_type not in _FIRST_TOKENS:
        raise invalid(ONE_SELECT)
    depth = 0
    for token in tokens:
        token.comments = []  # sqlglot takes directions from comments.
        if token.token_type == TokenType.SEMICOLON:
            raise invalid(ONE_SELECT)
        if token.token_type == TokenType.DCOLON and dialect == "sqlite":
            raise invalid("SQLite has no :: operator. Use CAST(x AS type), or date(x) for a date.")
        if token.token_type == TokenType.L_PAREN:
            depth += 1
        if token.token_type == TokenType.R_PAREN:
            depth -= 1
        if depth > MAX_NESTING:
            raise too_complex(f"nests more than {MAX_NESTING} levels of parentheses")


def _operator(kind: type[exp.Expr]) -> Callable[..., exp.Expr]:
    return lambda parser, left, right: parser.expression(kind(this=left, expression=right))


def _keyword_call(name: str) -> Callable[..., exp.Expr]:
    return lambda parser: exp.Anonymous(this=name, expressions=parser.keyword_arguments(name))


_JSON_ARROWS = {
    TokenType.ARROW: _operator(exp.JSONExtract),
    TokenType.DARROW: _operator(exp.JSONExtractScalar),
}
_SPECIAL_CALLS = {
    "CAST": Parser.FUNCTION_PARSERS["CAST"],
    **{
        name.upper(): _keyword_call(name)
        for name in ("extract", "overlay", "position", "substring", "trim")
    },
}
_BARE_WORDS = {word: Parser.NO_PAREN_FUNCTION_PARSERS[word] for word in ("ANY", "CASE")}


class _AsWritten(Parser):
    """What both dialects' parsers change. Every function call becomes `exp.Anonymous`."""

    _steps = 0

    def _advance(self, times: int = 1) -> None:
        # The parser backtracks, and some short inputs would take it exponential time.
        self._steps += 1
        if self._steps > 1000 + _STEPS_PER_TOKEN * len(self._tokens):
            raise too_complex("nests too deeply")
        super()._advance(times)

    def _parse_expression(self) -> exp.Expr | None:
        first = self._curr
        node = super()._parse_expression()
        if node:
            node.meta["written"] = self.sql[first.start : self._prev.end + 1]
        return node

    def _parse_types(self, *args: Any, **kwargs: Any) -> exp.Expr | None:
        start = self._index
        if kwargs.get("check_func") and not self._may_be_typed_literal():
            return None
        node = super()._parse_types(*args, **kwargs)
        if node:
            words = [token.text for token in self._tokens[start : self._index]]
            node.meta["type"] = " ".join(words).lower()
        return node

    def _may_be_typed_literal(self) -> bool:
        """Whether the next words can be such as `date '2024-01-31'`. SQLite has no such form."""
        is_call = self._curr.text.upper() == "DATE" and self._next.token_type == TokenType.L_PAREN
        return isinstance(self.dialect, Postgres) and not is_call

    def _parse_interval(self, *args: Any, **kwargs: Any) -> exp.Interval | None:
        if not self._match_pair(TokenType.INTERVAL, TokenType.STRING):
            return None
        text = exp.Literal.string(self._prev.text)
        units = []
        while self._match_texts(("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND", "TO")):
            units.append(self._prev.text)
        return exp.Interval(this=text, unit=" ".join(units) or None)

    def _negate_range(self, this: exp.Expr | None = None) -> exp.Expr | None:
        # NOT stays in its place, since SQLite reads `a = b NOT IN (c)` from left to right.
        if isinstance(this, exp.In | exp.Between):
            this.set("negate", True)
            return this
        return super()._negate_range(this)

    def _parse_unnest(self, with_alias: bool = True) -> None:
        return None

    def _parse_lambda(self, alias: bool = False) -> exp.Expr | None:
        if self._next.token_type != TokenType.FARROW:
            return super()._parse_lambda(alias=False)
        name = exp.to_identifier(self._curr.text.lower())
        self._advance(2)
        return self.expression(exp.Kwarg(this=name, expression=self._parse_disjunction()))

    def keyword_arguments(self, function: str) -> list[exp.Expr]:
        """The arguments of a call such as `substring(a FROM 2)`, with its keywords among them."""
        arguments: list[exp.Expr] = []
        if function == "extract":
            unit = self._curr.text.upper()
            arguments.append(exp.var(unit) if unit in DATE_FIELDS else exp.Literal.string(unit))
            self._advance()
        while self._curr and self._curr.token_type != TokenType.R_PAREN:
            if self._match_texts(SEPARATORS):
                arguments.append(exp.var(self._prev.text.upper()))
                continue
            self._match(TokenType.COMMA)
            if function == "position":
                argument = self._parse_bitwise()
            else:
                argument = self._parse_disjunction()
            if argument is None:
                self.raise_error("Expected an argument")
                break
            arguments.append(argument)
        return arguments


class _PostgreSQL(_AsWritten, PostgresParser):
    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = _SPECIAL_CALLS
    NO_PAREN_FUNCTION_PARSERS = _BARE_WORDS
    TYPE_LITERAL_PARSERS = {}  # noqa: RUF012
    LAMBDAS = {}  # noqa: RUF012
    JSON_OPERATORS = PostgresParser.JSON_OPERATORS | _JSON_ARROWS
    RANGE_PARSERS = PostgresParser.RANGE_PARSERS | {
        TokenType.DAT: lambda parser, left: _operator(exp.Match)(
            parser, left, parser._parse_bitwise()
        )
    }


class _SQLite(_AsWritten, SQLiteParser):
    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = _SPECIAL_CALLS
    NO_PAREN_FUNCTION_PARSERS = _BARE_WORDS
    LAMBDAS = {}  # noqa: RUF012
    CONCAT_OPERATORS = SQLiteParser.CONCAT_OPERATORS | _JSON_ARROWS
    # A comma stays a comma: CROSS JOIN would fix the order in which SQLite reads the tables.
    JOINS_HAVE_EQUAL_PRECEDENCE = False
    ADD_JOIN_ON_TRUE = False
