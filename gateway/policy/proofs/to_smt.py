"""The third back end: an expression tree as SMT-LIB, without quantifiers.

A row is a number that its primary key decides, and a column is a function of it, so two ways to
one row read the same values. Rows with no key may be alike in every column.

"Some item" becomes a fresh constant. "No item" becomes a `Universal`, which the solver applies to
the items that turn up. Every fact stated here is true of every real database, so what has no
solution here has none there. Every name and text is numbered. A text gets a string too only once a
rule looks inside one, since Z3 is far slower with strings.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from fractions import Fraction
from itertools import chain
from typing import Any
from uuid import UUID

from doorward.gateway.policy.language import addresses, claims, tree
from doorward.gateway.policy.language.numbers import exact
from doorward.gateway.policy.language.operators import OPERATORS
from doorward.gateway.policy.language.types import Kind, Type
from doorward.gateway.policy.proofs.smt_strings import matching, quoted, unquoted

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
"""A date is the days from this, and an instant or a time the seconds."""
_INTEGER = Type("integer")
_NUMBER = Type("number")
_REST = "(/.*)?"
_SAMPLE_IDS = {"text": "ann", "integer": "1", "uuid": "00000000-0000-0000-0000-000000000001"}
_FORMS = {
    "integer": "0|-?[1-9][0-9]*",
    "uuid": "-".join("[0-9a-f]" * length for length in (8, 4, 4, 4, 12)),
}
ID_CODES: Mapping[Kind, tuple[int, range]] = {
    "integer": (2**64, range(1 - 2**63, 2**63)),
    "uuid": (2**128, range(2**128)),
}
"""The number of a text that spells an id is this offset plus the id, which is in this range."""


@dataclass(frozen=True, eq=False)
class Symbol:
    term: str
    """A Real for a number, and otherwise an Int: the value, or which record or list it is."""
    nil: str
    type: Type
    family: str = ""
    """Records and lists of one family share their functions."""
    owner: "Symbol | None" = None


Bindings = Mapping[str, Symbol]


@dataclass(frozen=True, eq=False)
class Universal:
    """If `holds`, then `body` is true of every item. It is asserted of those in `applied`."""

    holds: str
    variable: str
    collection: Symbol
    body: tree.Expr
    bindings: Bindings
    applied: list[str] = field(default_factory=list)


def both(*parts: str) -> str:
    return f"(and true {' '.join(parts)})"


def either(parts: Iterable[str]) -> str:
    return f"(or false {' '.join(parts)})"


def known_items(collection: Symbol) -> tuple[Any, ...] | None:
    """Gives all that a list can hold, if its type lists the values. Each then has a flag."""
    item = collection.type.item
    return None if item.nullable else item.values


class Encoding:
    def __init__(self, roots: Mapping[str, Type]) -> None:
        self.unsent: list[str] = []
        self.texts: dict[str, int] = {}
        self.integers: list[str] = []
        self.strings: dict[str, dict[str, str]] = {}
        """By kind, the string of each term whose characters are read."""
        self.spelled_integers: list[str] = []
        self.path_ties: list[str] = []
        self._path_names: dict[tuple[str, int], str] = {}
        self._samples: dict[str, dict[str, None]] = {}
        self._names: dict[Hashable, str] = {}
        self._fields: dict[Hashable, Symbol] = {}
        self._handles: dict[str, dict[str, None]] = {}
        self._universals: list[Universal] = []
        self.roots = {name: self._symbol(name, "0", of) for name, of in roots.items()}
        for root in self.roots.values():
            self.state(self._exists_in_table(root))

    def state(self, fact: str) -> None:
        self.unsent.append(f"(assert {fact})")

    def formula(self, expr: tree.Expr, bindings: Bindings) -> str:
        """Encodes a tree. The result may be asserted, but never negated: negate the tree first."""
        match expr:
            case bool():
                return str(expr).lower()
            case tree.And(parts):
                return both(*(self.formula(part, bindings) for part in parts))
            case tree.Or(parts):
                return either(self.formula(part, bindings) for part in parts)
            case tree.Not(tree.Exists() | tree.Contains() as part):
                return self._search(part, bindings, wanted=False)
            case tree.Exists() | tree.Contains():
                return self._search(expr, bindings, wanted=True)
            case tree.Not(part):
                return f"(not {self.formula(part, bindings)})"
            case tree.IsNil(path):
                return self._read(path, bindings).nil
            case tree.OneOf(path, values):
                symbol = self._read(path, bindings)
                return either(_compare("=", symbol, self._constant(value)) for value in values)
            case tree.Compare(name, left, right) if OPERATORS[name].reads_characters:
                template = OPERATORS[name].smt
                if isinstance(right, tree.Const):
                    template = f"(str.in_re {{left}} {OPERATORS[name].smt_pattern})"
                first = self._string(left, bindings)
                second = self._string(right, bindings)
                affix = right.value if isinstance(right, tree.Const) else "ann"
                self._suggest(first, f"{affix}x", f"x{affix}", "other")
                self._suggest(second, affix)
                holds = template.format(left=first, right=second)
                return both(self._present(expr, bindings), holds)
            case tree.Compare(name, left, right):
                return _compare(name, self._read(left, bindings), self._read(right, bindings))
            case tree.Address():
                return both(self._present(expr, bindings), self._address(expr, bindings))

    def _present(self, expr: tree.Expr, bindings: Bindings) -> str:
        return both(*(f"(not {self._read(path, bindings).nil})" for path in tree.paths(expr)))

    def _address(self, expr: tree.Address, bindings: Bindings) -> str:
        test = addresses.ADDRESS_TESTS[expr.name]
        text, _, *segments = (self._string(term, bindings) for term in expr.operands)
        self._suggest_addresses(expr, text, segments)
        plain = [matching(text, test.form)]
        plain += [matching(segment, addresses.SEGMENT) for segment in segments]
        if test.trap:
            plain.append(f"(not {matching(text, test.trap)})")
        if expr.reading == "ambiguous":
            return f"(not {both(*plain)})"
        if test.around_host:
            return matching(text, test.at_host(expr.place))
        return both(*plain, self._under(text, expr.place.rstrip("/"), segments))

    def _suggest_addresses(self, expr: tree.Address, text: str, segments: list[str]) -> None:
        place = expr.place.rstrip("/")
        for term, segment in zip(expr.operands[2:], segments, strict=True):
            if isinstance(term, tree.Path):
                name = _SAMPLE_IDS[term.type.kind]
                self._suggest(segment, name)
            else:
                name = str(getattr(term, "value", ""))
            self._suggest(text, f"{place}/other/file")
            place += f"/{name}"
        samples = addresses.ADDRESS_TESTS[expr.name].samples
        self._suggest(text, *(sample.format(place) for sample in samples))

    def _suggest(self, string: str, *samples: str) -> None:
        if string.startswith('"'):  # A constant has one value.
            samples = (unquoted(string),)
        self._samples.setdefault(string, {}).update(dict.fromkeys(samples))

    def guesses(self) -> list[str]:
        """Flags under which each string is one of its own samples, and then any known text.

        Z3 tries those at once, where its own search is slow and gives unreadable examples.
        """
        if not self.strings:
            return []
        known = dict.fromkeys(chain(self.texts, *self._samples.values()))
        for (path, depth), name in self._path_names.items():
            for sample in known:
                for part in sample.split("/")[depth : depth + 1]:
                    self.state(f"(=> (= {path} {quoted(sample)}) (= {name} {quoted(part)}))")
        narrow = self._declare(object(), "() Bool")
        wide = self._declare(object(), "() Bool")
        for string, samples in self._samples.items():
            for flag, texts in ((narrow, samples), (wide, known)):
                self.state(f"(=> {flag} {either(f'(= {string} {quoted(t)})' for t in texts)})")
        return [narrow, wide]

    def _under(self, path: str, folder: str, segments: list[str]) -> str:
        is_deep = matching(
            path, re.escape(folder) + f"/{addresses.SEGMENT}" * len(segments) + _REST
        )
        depths = enumerate(segments, start=folder.count("/") + 1)
        return both(is_deep, *(f"(= {self._name_at(path, d)} {segment})" for d, segment in depths))

    def _name_at(self, path: str, depth: int) -> str:
        """One name of a path. Only `path_ties` ties it to the path, since that slows a proof."""
        if (path, depth) not in self._path_names:
            before, name, rest = (self._declare(object(), "() String") for _ in range(3))
            self._path_names[path, depth] = name
            step = f"/{addresses.SEGMENT}"
            tie = both(
                f'(= {path} (str.++ {before} "/" {name} {rest}))',
                matching(before, step * (depth - 1)),
                matching(name, addresses.SEGMENT),
                matching(rest, _REST),
            )
            self.path_ties.append(f"(=> {matching(path, step * depth + _REST)} {tie})")
        return self._path_names[path, depth]

    def _string(self, term: tree.Term, bindings: Bindings) -> str:
        """The characters of a text, an integer or a UUID."""
        if isinstance(term, tree.Const):
            return quoted(str(term.value))
        symbol = self._read(term, bindings)
        kind = symbol.type.kind
        if kind not in self.strings:
            self.strings[kind] = {}
            if kind == "integer":
                self.spell_integer(1)
            for text, code in self.texts.items() if kind == "text" else ():
                self.state(f"(= {self._spell(kind, str(code))} {quoted(text)})")
        if symbol.term not in self.strings[kind]:
            self.strings[kind][symbol.term] = self._spell(kind, symbol.term)
            if kind in _FORMS:
                self.state(matching(self.strings[kind][symbol.term], _FORMS[kind]))
        return self.strings[kind][symbol.term]

    def spell_integer(self, value: int) -> None:
        """States the digits of one integer. Z3's own conversion seldom gives an answer."""
        term = self._constant(value).term
        if term not in self.spelled_integers:
            self.spelled_integers.append(term)
            self.state(f"(= {self._spell('integer', term)} {quoted(str(value))})")

    def _spell(self, kind: str, term: str) -> str:
        """The string of a numbered value. No two values have the same one."""
        string = f"({self._declare(('string', kind, None), '(Int) String')} {term})"
        self.state(f"(= ({self._declare(('number', kind, None), '(String) Int')} {string}) {term})")
        return string

    def _search(
        self, expr: tree.Exists | tree.Contains, bindings: Bindings, *, wanted: bool
    ) -> str:
        collection = self._read(expr.collection.as_declared, bindings)
        if isinstance(expr, tree.Exists):
            variable = expr.variable
            body = expr.body
        else:
            variable = "[item]"
            item = tree.Path(variable, (), (collection.type.item,), expr.collection.read_as)
            body = tree.compare("=", item, expr.item)
        if (values := known_items(collection)) is not None:
            left = {value: _for_item(body, variable, value) for value in values}
            found = [(self.flag(collection, v), b) for v, b in left.items() if b is not False]
            if wanted:
                return either(both(flag, self.formula(b, bindings)) for flag, b in found)
            return both(*(f"(=> {f} {self.formula(tree.negate(b), bindings)})" for f, b in found))
        if not wanted:
            holds = self._declare(object(), "() Bool")
            self._universals.append(
                Universal(holds, variable, collection, tree.negate(body), bindings)
            )
            return holds
        handle = self._declare(object(), "() Int")
        self.handles(collection)[handle] = None
        inner = {**bindings, variable: self.item(collection, handle)}
        return both(self.has(collection, handle), self.formula(body, inner))

    def pending(self) -> Iterator[tuple[Universal, str]]:
        for universal in self._universals:
            for handle in self.handles(universal.collection):
                if handle not in universal.applied:
                    yield universal, handle

    def concerns(self, universal: Universal, handle: str) -> str:
        return both(universal.holds, self.has(universal.collection, handle))

    def apply(self, universal: Universal, handle: str) -> None:
        universal.applied.append(handle)
        bindings = {
            **universal.bindings,
            universal.variable: self.item(universal.collection, handle),
        }
        self.state(
            f"(=> {self.concerns(universal, handle)} {self.formula(universal.body, bindings)})"
        )

    def handles(self, collection: Symbol) -> dict[str, None]:
        """Lists every term so far that could be in this list."""
        return self._handles.setdefault(_table(collection.type.item) or collection.family, {})

    def item(self, collection: Symbol, handle: str) -> Symbol:
        of = collection.type.item
        if table := _table(of):
            return Symbol(handle, "false", of, table)
        return self._symbol(f"{collection.family}[]", handle, of)

    def flag(self, collection: Symbol, value: object) -> str:
        return f"({self._declare((collection.family, value), '(Int) Bool')} {collection.term})"

    def has(self, collection: Symbol, handle: str) -> str:
        """Whether a list, or a relation to one row, holds this item."""
        is_list = collection.type.kind == "list"
        item = self.item(collection, handle) if is_list else collection
        if pairs := self._joined(collection, item):
            return both(
                self._exists_in_table(item), *(_compare("=", near, far) for near, far in pairs)
            )
        if not is_list:
            return self._exists_in_table(item)
        member = self._declare(("member", collection.family, None), "(Int Int) Bool")
        return both(self._exists_in_table(item), f"({member} {collection.term} {handle})")

    def field(self, owner: Symbol, step: str) -> Symbol:
        of = owner.type.fields[step]
        if of.column is not None:
            if _is_identity(of):
                return Symbol(owner.term, "false", of)
            return self._symbol(f"{owner.family}:{of.column.key}", owner.term, of)
        return self._symbol(f"{owner.family}/{owner.type.name}.{step}", owner.term, of, owner)

    def _symbol(self, name: str, of_what: str, of: Type, owner: Symbol | None = None) -> Symbol:
        if known := self._fields.get((name, of_what)):
            return known
        sort = "Real" if of.kind == "number" else "Int"
        term = f"({self._declare(name, f'(Int) {sort}')} {of_what})"
        nil = f"({self._declare(f'{name}?', '(Int) Bool')} {of_what})" if of.nullable else "false"
        table = _table(of)
        symbol = self._fields[name, of_what] = Symbol(term, nil, of, table or name, owner)
        if values := of.values or ((False, True) if of.kind == "boolean" else ()):
            present = Symbol(term, "false", of)
            self.state(either(_compare("=", present, self._constant(v)) for v in values))
        elif of.kind == "integer" or table:
            self.integers.append(term)
        if table:
            self._handles.setdefault(table, {})[term] = None
            if owner:
                self._relate(owner, symbol)
        return symbol

    def _relate(self, owner: Symbol, related: Symbol) -> None:
        """A related row matches the join, and a foreign key that is set leads to one."""
        stored = self._exists_in_table(owner)
        self.state(f"(=> {stored} (not {related.nil}) {self.has(related, related.term)})")
        pairs: list[Any] = [
            (a.type.column, b.type.column) for a, b in self._joined(related, related)
        ]
        if pairs and all(_is_enforced(near, far) for near, far in pairs):
            unset = either(near.nil for near, _ in self._joined(related, related))
            self.state(f"(=> {stored} {related.nil} {unset})")

    def _joined(self, relation: Symbol, item: Symbol) -> list[tuple[Symbol, Symbol]]:
        """The columns that are equal. Nothing is said of a join through a third table."""
        if relation.owner is None or len(relation.type.joins) != 1:
            return []
        found = []
        for columns in relation.type.joins[0].pairs:
            near, far = map(self._column, (relation.owner, item), columns)
            if not near or not far or near.type.kind != far.type.kind or near.type.kind == "opaque":
                return []
            found.append((near, far))
        return found

    def _column(self, row: Symbol, column: Any) -> Symbol | None:
        for name, of in row.type.fields.items():
            if of.column is not None and of.column.key == column.key:
                return self.field(row, name)
        return None

    def _exists_in_table(self, row: Symbol) -> str:
        if not _table(row.type):
            return "true"
        stored = f"({self._declare(('stored', row.family, None), '(Int) Bool')} {row.term})"
        key = _key(row.type)
        if not key or _is_identity(row.type.fields[key[0]]):
            return stored
        parts = [self.field(row, name) for name in key]
        by_key = self._declare(("key", row.family, *key), f"({'Real ' * len(parts)}) Int")
        return both(stored, f"(= {row.term} ({by_key} {' '.join(map(_real, parts))}))")

    def _read(self, term: tree.Term, bindings: Bindings) -> Symbol:
        if isinstance(term, tree.Const):
            return self._constant(term.value)
        if isinstance(term, tree.Sum):
            symbols = [self._read(path, bindings) for _, path in term.terms]
            products = (
                f"(* {_real(self._constant(factor))} {_real(symbol)})"
                for (factor, _), symbol in zip(term.terms, symbols, strict=True)
            )
            total = f"(+ {_real(self._constant(term.constant))} {' '.join(products)})"
            return Symbol(total, either(symbol.nil for symbol in symbols), term.type)
        symbol = bindings[term.root]
        for step in term.steps:
            symbol = self.field(symbol, step)
        return _read_as(term.read_as, symbol) if term.read_as else symbol

    def _constant(self, value: Any) -> Symbol:
        if isinstance(value, str):
            value = self._code(value)
        elif isinstance(value, UUID):
            value = value.int
        elif isinstance(value, datetime):
            value = (value - NOON).total_seconds()
        elif isinstance(value, date):
            value = (value - NOON.date()).days
        ratio = value if isinstance(value, int) else Fraction(exact(value))
        size = abs(ratio.numerator)
        whole = ratio.denominator == 1
        term = str(size) if whole else f"(/ {size}.0 {ratio.denominator}.0)"
        of = _INTEGER if whole else _NUMBER
        return Symbol(f"(- {term})" if ratio < 0 else term, "false", of)

    def _code(self, text: str) -> int:
        if text not in self.texts:
            self.texts[text] = len(self.texts)
            for kind, (offset, _) in ID_CODES.items():
                if (spelled := claims.read_as(kind, text)) is not None:
                    self.texts[text] = offset + int(spelled)
            if "text" in self.strings:
                self.state(f"(= {self._spell('text', str(self.texts[text]))} {quoted(text)})")
        return self.texts[text]

    def _declare(self, key: Hashable, signature: str) -> str:
        if key not in self._names:
            self._names[key] = f"f{len(self._names)}"
            self.unsent.append(f"(declare-fun {self._names[key]} {signature})")
        return self._names[key]


def _for_item(body: tree.Expr, variable: str, value: Any) -> tree.Expr:
    """What is left of a body for one item. Most bodies only ask which role the item is."""
    if isinstance(body, tree.OneOf) and body.path.root == variable and not body.path.read_as:
        return value in body.values
    return tree.partial_eval(body, {variable: value})


def _compare(operator: str, left: Symbol, right: Symbol) -> str:
    mixed = (left.type.kind == "number") != (right.type.kind == "number")
    first, second = (_real(side) if mixed else side.term for side in (left, right))
    present = (f"(not {side.nil})" for side in (left, right) if side.nil != "false")
    return both(*present, OPERATORS[operator].smt.format(left=first, right=second))


def _read_as(kind: Kind, symbol: Symbol) -> Symbol:
    code = symbol.term
    if symbol.type.kind in ID_CODES:
        code = f"(+ {code} {ID_CODES[symbol.type.kind][0]})"
    if kind not in ID_CODES:
        return Symbol(code, symbol.nil, Type(kind))
    offset, ids = ID_CODES[kind]
    spells_one = f"(<= {offset + ids[0]} {code} {offset + ids[-1]})"
    return Symbol(f"(- {code} {offset})", either([symbol.nil, f"(not {spells_one})"]), Type(kind))


def _real(symbol: Symbol) -> str:
    return symbol.term if symbol.type.kind == "number" else f"(to_real {symbol.term})"


def _table(of: Type) -> str | None:
    columns = (found.column for found in of.fields.values() if found.column is not None)
    table = next((column.table for column in columns), None)
    return None if table is None else f"table {table.info.get('service', '')}:{table.fullname}"


def _key(row: Type) -> list[str]:
    """The fields that tell a stored row from every other. SQLite lets some keys hold nulls."""
    columns = {name: of.column for name, of in row.fields.items() if of.column is not None}
    key = [name for name, column in columns.items() if column.primary_key]
    if not key or any(row.fields[name].nullable for name in key):
        return []
    return key if len(key) == len(columns[key[0]].table.primary_key) else []


def _is_identity(of: Type) -> bool:
    """Whether a column is its table's whole key, and can itself be the number of its row."""
    assert of.column is not None  # noqa: S101
    is_key = [key.key for key in of.column.table.primary_key] == [of.column.key]
    return is_key and of.kind in ("integer", "text", "uuid") and not (of.nullable or of.values)


def _is_enforced(near: Any, far: Any) -> bool:
    """Whether a foreign key that is set leads to a row. A user's SQLite file may not enforce it."""
    return bool(near.references(far) or near.info.get("dialect") == "postgresql")
