"""Parses the subset of Polar into its syntax tree."""

import re
from decimal import Decimal
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from doorward.gateway.policy.language import idioms
from doorward.gateway.policy.language.numbers import number
from doorward.gateway.policy.language.operators import OPERATORS
from doorward.gateway.policy.language.syntax import (
    Arithmetic,
    Clause,
    Goal,
    Items,
    Literal,
    Logic,
    Parameter,
    Refused,
    Source,
    Term,
    Test,
    Use,
    Variable,
)
from doorward.gateway.policy.problems import did_you_mean

_GRAMMAR = r"""
clause: NAME "(" (parameter ("," parameter)*)? ")" ("if" any)? ";"
parameter: NAME (":" NAME)? | literal
?any: all (OR all)*
?all: negated ("and" negated)*
?negated: NOT simple -> negation | simple
?simple: NAME "(" (sum ("," sum)*)? ")" -> use
    | FORALL "(" any COMMA any RIGHT -> forall
    | sum (OPERATOR | IN) sum -> test
    | sum
?sum: product ((PLUS | MINUS) product)*
?product: term (TIMES term)*
?term: literal
    | NAME FIELD* -> variable
    | NAME FIELD+ "(" (sum ("," sum)*)? ")" -> method
    | OPEN (sum ("," sum)* ","?)? "]" -> items
    | LEFT any RIGHT -> group
literal: STRING | MINUS? NUMBER | TRUE | FALSE | NIL
FORALL: "forall"
PLUS: "+"
MINUS: "-"
TIMES: "*"
COMMA: ","
LEFT: "("
RIGHT: ")"
OR: "or"
NOT: "not"
IN: "in"
TRUE: "true"
FALSE: "false"
NIL: "nil"
OPEN: "["
NAME: /[^\W\d]\w*/
FIELD: /\.[^\W\d]\w*/
NUMBER: /[0-9]+(\.[0-9]+)?(?![\w.])/
STRING: /"([^"\\\n]|\\["\\])*"/
%ignore /[ \t\n]+|#[^\n]*/
"""
_BLANK = re.compile(r"(?:[ \t\n]|#[^\n]*+)*+")
_QUOTED = r'"(?:[^"\\\n]|\\.)*+"|#[^\n]*+'
# A block, such as `resource Doc { ... }`, is one statement, so that it is refused once.
_BLOCK = (
    rf"{_BLANK.pattern}(?:(?:actor|resource)\s++\w++|global|test\s*+(?:{_QUOTED}))\s*+"
    rf"\{{(?:{_QUOTED}|\{{[^{{}}]*+\}}|[^}}])*+\}}?;?"
)
_STATEMENT = re.compile(rf"{_BLOCK}|(?:{_QUOTED}|[^;])*+(?:;[ \t]*+(?:#[^\n]*+)?)?")
# Each can make an editor show something other than what the parser reads.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_RESERVED = re.compile("cut|debug|forall|inf|isa|matches|mod|nan|new|print|rem|type")
_MAX_DEPTH = 16
_MAX_DIGITS = 30
_MAX_ARITHMETIC = 64


def parse(source: Source) -> tuple[list[Clause], set[str]]:
    """The clauses that parse, and every word of the statements that do not."""
    for hidden in _HIDDEN.finditer(source.text):
        source.report(hidden.start(), f"remove the invisible character U+{ord(hidden[0]):04X}")
    clauses = []
    unparsed = set()
    for statement in _STATEMENT.finditer(source.text):
        if _BLANK.fullmatch(statement[0]):
            continue
        try:
            clauses.append(_Builder(statement.start()).clause(statement[0]))
        except Refused as refused:
            if idiom := idioms.foreign_syntax(statement[0]):
                source.report(statement.start() + idiom[0], idiom[1])
            else:
                source.report(refused.at, refused.message)
            unparsed |= set(re.findall(r"\w+", statement[0]))
            if re.match(_BLOCK, statement[0]):
                unparsed |= set(idioms.BLOCK_RULES)
    return clauses, unparsed


@cache
def _parser() -> Lark:
    infix = [symbol for symbol in OPERATORS if not symbol.isidentifier()]
    symbols = " | ".join(f'"{symbol}"' for symbol in (*infix, "==", "!="))
    return Lark(f"{_GRAMMAR}OPERATOR: {symbols}", start="clause", parser="lalr", lexer="basic")


def _explain(error: UnexpectedInput, text: str) -> tuple[int, str]:
    at = error.pos_in_stream or 0
    if not isinstance(error, UnexpectedToken):
        if text[at] in "\"'\u201c\u201d\u2018\u2019":
            return (
                at,
                'text goes on one line between straight double quotes; only \\" and \\\\ escape',
            )
        return at, f"{text[at]!a} is not part of the policy language"
    if error.token.type == "$END":
        return at, 'the rule is unfinished: does it lack its ";"?'
    if re.match(r"\.\w+\s*\(", text[at:]) or (error.token.type == "FIELD" and text[at - 1] == ")"):
        return at + 1, idioms.METHODS
    for found in (error.token, *text[:at].split()[-1:]):
        if _RESERVED.fullmatch(found):
            return at, f'"{found}" is not part of the policy language'
    hint = ': is an "and" or a ";" missing before it?' if "SEMICOLON" in error.expected else ""
    return at, f'did not expect "{error.token[:40]}"{hint}'


class _Builder:
    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._operators = 0
        self._foralls: list[tuple[int, int, int]] = []

    def clause(self, text: str) -> Clause:
        try:
            children: list[Any] = _parser().parse(text).children
        except UnexpectedInput as error:
            at, message = _explain(error, text)
            raise Refused(self._offset + at, message) from None
        name, *rest = children
        parameters = [self._parameter(*n.children) for n in rest if n.data == "parameter"]
        body = self._goal(rest[-1], 0) if len(rest) > len(parameters) else Logic("and", ())
        comment = re.split(r"\n[ \t]*\n", text[: name.start_pos])[-1]
        written = (comment + text[name.start_pos :]).strip()
        return Clause(
            at=self._at(name),
            name=self._name(name),
            parameters=tuple(parameters),
            body=body,
            text=written,
            foralls=tuple(self._foralls),
        )

    def _at(self, token: Token) -> int:
        return self._offset + (token.start_pos or 0)

    def _name(self, token: Token) -> str:
        if _RESERVED.fullmatch(token):
            raise Refused(self._at(token), f'"{token}" is a word of Polar that cannot be used here')
        if not token.isascii():  # Two names could look alike. A type's or a field's is looked up.
            raise Refused(self._at(token), f'"{token}" must be ASCII letters, digits and _')
        return str(token)

    def _parameter(self, first: Any, type_name: Token | None = None) -> Parameter:
        if not isinstance(first, Token):
            return Parameter(self._literal(first.children))
        named = Variable(self._at(type_name), str(type_name)) if type_name else None
        return Parameter(Variable(self._at(first), self._name(first)), named)

    def _goal(self, node: Any, depth: int) -> Goal:
        first, *rest = node.children
        if node.data == "use":
            arguments = tuple(self._term(term, depth) for term in rest)
            return Use(self._at(first), self._name(first), arguments)
        if node.data == "test":
            left = self._term(first, depth)
            operator, right = rest
            return Test(left.at, left, operator=str(operator), right=self._term(right, depth))
        if node.data == "method":
            return self._method(node, depth)
        if node.data == "group":
            return self._goal(rest[0], self._deeper(node, depth))
        if node.data == "forall":
            depth = self._deeper(node, depth)
            chosen, comma, claim, end = rest
            self._foralls.append((self._at(first), self._at(comma), self._at(end)))
            return Logic("forall", (self._goal(chosen, depth), self._goal(claim, depth)))
        if node.data == "negation":
            return Logic("not", (self._goal(rest[0], depth),))
        if node.data == "any":
            if any(part.data == "all" for part in node.children[::2]):
                raise Refused(self._at(rest[0]), 'put parentheses where "and" meets "or"')
            return Logic("or", tuple(self._goal(part, depth) for part in node.children[::2]))
        if node.data != "all":
            value = self._term(node, depth)
            return Test(value.at, value)
        parts: list[Goal] = []
        for child in node.children:
            part = self._goal(child, depth)
            if isinstance(part, Logic) and part.operator == "and":
                parts += part.parts
            else:
                parts.append(part)
        return Logic("and", tuple(parts))

    def _deeper(self, node: Any, depth: int) -> int:
        if depth >= _MAX_DEPTH:
            raise Refused(self._start(node), f"parentheses nest over {_MAX_DEPTH} deep")
        return depth + 1

    def _method(self, node: Any, depth: int) -> Test:
        name, *steps, method = (child for child in node.children if isinstance(child, Token))
        arguments = [child for child in node.children if not isinstance(child, Token)]
        operator = method[1:]
        if operator not in OPERATORS:
            hint = did_you_mean(operator, filter(str.isidentifier, OPERATORS))
            raise Refused(self._at(method) + 1, idioms.METHODS + hint)
        if len(arguments) != 1:
            message = f'{operator} takes one text: join several tests with "or"'
            raise Refused(self._at(method) + 1, message)
        left = self._variable(name, steps)
        return Test(left.at, left, operator=operator, right=self._term(arguments[0], depth))

    def _start(self, node: Any) -> int:
        while not isinstance(node, Token):
            node = node.children[0]
        return self._at(node)

    def _end(self, node: Any) -> int:
        while not isinstance(node, Token):
            node = node.children[-1]
        return self._at(node) + len(node)

    def _term(self, node: Any, depth: int, *, in_list: bool = False) -> Term:
        first, *rest = node.children
        if node.data == "literal":
            return self._literal(node.children)
        if node.data == "variable":
            return self._variable(first, rest)
        if node.data == "group":
            return self._term(rest[0], self._deeper(node, depth), in_list=in_list)
        if node.data in ("sum", "product"):
            return self._arithmetic(node, depth)
        if node.data == "method":
            self._method(node, self._deeper(node, depth))
        if node.data != "items":
            message = 'this is a condition, not a value: write it alone, or after "not"'
            raise Refused(self._start(node), message)
        if in_list:
            raise Refused(self._at(first), "a list cannot hold a list")
        return Items(self._at(first), tuple(self._term(v, depth, in_list=True) for v in rest))

    def _variable(self, name: Token, fields: list[Token]) -> Variable:
        steps = tuple((self._at(step) + 1, step[1:]) for step in fields)
        return Variable(self._at(name), self._name(name), steps)

    def _arithmetic(self, node: Any, depth: int) -> Term:
        first, *rest = node.children
        self._operators += len(rest) // 2
        if self._operators > _MAX_ARITHMETIC:
            message = f"a rule can have {_MAX_ARITHMETIC} of +, - and * at most"
            raise Refused(self._start(node), message)
        term = self._term(first, depth)
        for operator, operand in zip(rest[::2], rest[1::2], strict=True):
            term = Arithmetic(
                at=self._start(node),
                left=term,
                operator=str(operator),
                right=self._term(operand, depth),
                operator_at=self._at(operator),
                end=self._end(operand),
            )
        return term

    def _literal(self, tokens: list[Token]) -> Literal:
        """A negative number has two tokens."""
        at = self._at(tokens[0])
        token = tokens[-1]
        if token.type == "STRING":
            return Literal(at, re.sub(r"\\(.)", r"\1", token[1:-1]))
        if token.type != "NUMBER":
            return Literal(at, {"true": True, "false": False, "nil": None}[token])
        written = "".join(tokens)
        if len(written) > _MAX_DIGITS or Decimal(token) >= 2**63:
            raise Refused(at, "this number is too long")
        return Literal(at, number(Decimal(written)) if "." in written else int(written))
