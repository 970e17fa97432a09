"""Guesses from a column's name whether its values need protecting, and says so in fields.yaml."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from doorward.gateway.cli.editing.yaml_text import one_line, with_entries, without_entries
from doorward.gateway.gate.text.identifiers import split_identifier
from doorward.gateway.policy.catalog.database import ColumnPin, TablePin
from doorward.gateway.policy.catalog.database_names import field_names
from doorward.gateway.policy.files.fields import HIDDEN, Fields, normalize_name, parse_classes
from doorward.gateway.policy.files.folder import FIELDS

_NUMBER = "(number|num|no|nr|nbr)"
_FORM = f"{_NUMBER}|hash|hashed|digest|salt|encrypted|enc|cipher|ciphertext|value|raw|plain|sha|md"
_NEVER = ("boolean", "enum", "time", "timestamp", "timestamptz")
_QUANTITIES = ("integer", "float", "decimal")


@dataclass(frozen=True)
class _Guess:
    """A class, and how its columns' names end."""

    field_class: str
    ending: str
    """A pattern, in which a space may also be left out. A word of `_FORM` may follow it."""
    unless_kinds: Sequence[str] = (*_NEVER, "date")
    is_sure: bool = True
    """A class that is not sure is only suggested."""

    def fits(self, column: ColumnPin, names: Sequence[str]) -> bool:
        pattern = rf"\b({self.ending.replace(' ', ' ?')})( ?({_FORM}))*$"
        return column.kind not in self.unless_kinds and any(re.search(pattern, n) for n in names)


_GUESSES = (
    _Guess("ssn", r"\w*(?<!i)ssn|itin|\w*social security|soc sec"),
    _Guess(
        "tax_id",
        rf"\w*tax (payer )?(id|identifier|identification|(file )?{_NUMBER})|tin|ein|fein|nino|cpf"
        rf"|national (id|identity|insurance)|passport|drivers? licen[cs]e|vat (id|{_NUMBER})",
    ),
    _Guess(
        "bank",
        rf"\w*(iban|bank (account|acct)|(account|acct|routing|card) {_NUMBER})|cc {_NUMBER}"
        r"|\w*(credit|debit|payment) card|sort code|pan|cvv|cvc|card security code",
    ),
    _Guess("credential", "pin( code)?|passcode"),
    _Guess(
        "credential",
        r"\w*(password|passwd|pwd|passphrase|token|secret)|credentials?|salt|^(user )?pass|pw|otp"
        r"|(recovery|backup|scratch) (codes?|hash)|authorization header|header authorization"
        r"|(api|private|secret|access|signing|encryption|session|auth) key",
        unless_kinds=(*_NEVER, "date", *_QUANTITIES),
    ),
    _Guess("contact_details", r"\w*e mail( address)?|\w*phone|mobile|fax", is_sure=False),
    _Guess(
        "birth_date",
        "birth date|date of birth|birthday|dob|born on",
        unless_kinds=("boolean",),
        is_sure=False,
    ),
    _Guess("pay", r"\w*salary( amount)?|wage|compensation|hourly rate|pay rate", is_sure=False),
)


@dataclass(frozen=True)
class Classing:
    """Columns, as `Customer.ssn`, by class."""

    classed: dict[str, list[str]]
    suggested: dict[str, list[str]]


def guess_classes(
    text: str, tables: Mapping[str, TablePin], earlier: Mapping[str, TablePin]
) -> Classing:
    """Looks at the columns that the `earlier` pin lacks. `text` is that of fields.yaml."""
    fields = parse_classes(FIELDS, text)
    known = {*_columns(earlier), *fields.by_column}
    classing = Classing(classed={}, suggested={})
    for row_type, table in tables.items():
        references = {name for key in table.foreign_keys for name in key.columns}
        for name, field in field_names(table).items():
            entry = f"{row_type}.{field}"
            column = table.columns_by_name[name]
            is_surrogate = column.kind == "integer" and name in references
            if entry in known or is_surrogate:
                continue
            if guess := _guess(fields, table, column):
                columns = classing.classed if guess.is_sure else classing.suggested
                columns.setdefault(guess.field_class, []).append(entry)
    return classing


def with_classes(text: str, classing: Classing) -> str:
    """The text of fields.yaml with the classed columns, and the suggested ones in comments."""
    for name, columns in classing.classed.items():
        if name not in parse_classes(FIELDS, text).classes:
            text = with_entries(text, ("classes", name), [f"mask: {one_line(HIDDEN)}"])
        lines = [f"- {column}" for column in columns]
        text = with_entries(text, ("classes", name, "columns"), lines)
    comments = [
        f"# {name}: {{columns: [{', '.join(columns)}], mask: {one_line(HIDDEN)}}}"
        for name, columns in classing.suggested.items()
        if not re.search(rf"^\s*{name}:|# {name}: {{columns", text, re.MULTILINE)
    ]
    return with_entries(text, ("classes",), comments)


def without_gone_columns(
    text: str, tables: Mapping[str, TablePin], earlier: Mapping[str, TablePin]
) -> tuple[str, list[str]]:
    """The text of fields.yaml without the columns that are no longer pinned, and those columns."""
    classed = parse_classes(FIELDS, text).by_column.keys()
    gone = sorted(classed & {*_columns(earlier)} - {*_columns(tables)})
    text = without_entries(text, lambda place, value: place[2:3] == ("columns",) and value in gone)
    return text, gone


def _columns(tables: Mapping[str, TablePin]) -> Iterator[str]:
    for row_type, table in tables.items():
        yield from (f"{row_type}.{field}" for field in field_names(table).values())


def _guess(fields: Fields, table: TablePin, column: ColumnPin) -> _Guess | None:
    """The folder's own `names` come first. `credit_card.number` is read as one name."""
    if field_class := fields.by_name.get(normalize_name(column.name)):
        return _Guess(field_class, column.name)
    name = " ".join(split_identifier(column.name))
    names = [name]
    if re.fullmatch(f"{_NUMBER}|key|hash|digest", name):
        table_name = " ".join(split_identifier(table.name)).removesuffix("s")
        names.append(f"{table_name} {name}")
    return next((guess for guess in _GUESSES if guess.fits(column, names)), None)
