"""The names by which policy knows a database's tables, columns and foreign keys.

docs/reference/database.md lists the usual cases. These are the rarer ones:

- `sales.order` beside `public.order` is `SalesOrder`. The lock file has each name.
- The columns "Unit Price", `in` and `2fa` are `Unit_Price`, `in_` and `column_2fa`.
- If the key `note.customer` has its relation's name, the relation is `note.customer_row`.
- The key `(org_id, owner_id)` to `(org_id, id)` is `row.owner`. Any other composite key is named
  for the table that it refers to.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from doorward.gateway.policy.catalog.database import ForeignKeyPin, TablePin

POLAR_TYPES = frozenset({
    "Actor", "Boolean", "Call", "Datetime", "Dictionary", "Float", "Integer", "List", "Principal",
    "Resource", "Row", "String", "Timedelta",
})  # fmt: skip
POLAR_WORDS = frozenset({
    "and", "cut", "debug", "false", "forall", "if", "in", "inf", "isa", "matches", "mod", "nan",
    "new", "nil", "not", "or", "print", "rem", "true",
})  # fmt: skip
_DEFAULT_SCHEMAS = ("public", "main")
_KEY_WORDS = ("id", "uuid", "key", "fk")


class Relation(NamedTuple):
    """A foreign key between two pinned tables, with its name on each side."""

    source: str
    """The row type that has the foreign key."""
    target: str
    key: ForeignKeyPin
    name: str
    """What the source calls the target: `customer`."""
    reverse_name: str
    """What the target calls its sources: `invoices`."""


def name_tables(
    tables: Iterable[TablePin],
    *,
    service: str = "",
    taken: Collection[str] = (),
    earlier: Mapping[str, TablePin] | None = None,
) -> dict[str, TablePin]:
    """Gives each table the name of its row type: `invoice_line` is `InvoiceLine`.

    A table keeps the name that it has in the `earlier` pin. `taken` holds the folder's other row
    types. Where names clash, the schema or the service goes in front, or `Row` behind.
    """
    kept = {(table.schema_name, table.name): name for name, table in (earlier or {}).items()}
    used = {*POLAR_TYPES, *taken, *kept.values()}
    ordered = sorted(tables, key=lambda t: (not _in_default_schema(t), t.schema_name, t.name))
    spellings = Counter(_camel_case(table.name) for table in ordered)
    # A table whose name is its own goes first, so that no prefixed name takes it.
    ordered.sort(key=lambda table: spellings[_camel_case(table.name)] > 1)
    named = {}
    for table in ordered:
        name = kept.get((table.schema_name, table.name))
        if name is None:
            plain = _camel_case(table.name)
            choices = [plain, f"{plain}Row"]
            if not _in_default_schema(table):
                qualified = _camel_case(f"{table.schema_name} {table.name}")
                choices = [qualified] if spellings[plain] > 1 else [plain, qualified]
            elif plain in taken:
                choices = [_camel_case(f"{service} {table.name}")]
            elif plain not in POLAR_TYPES:
                choices = [plain]
            name = _claim(choices, used)
        named[name] = table
    return dict(sorted(named.items()))


def field_names(table: TablePin) -> dict[str, str]:
    """Gives each column's name in rules and in fields.yaml: its own, if a rule can spell that."""
    wanted = {column.name: _field_name(column.name) for column in table.columns}
    used = set[str]()
    for column in sorted(wanted, key=lambda column: (wanted[column] != column, column)):
        wanted[column] = _claim([wanted[column]], used)
    return wanted


def relations(tables: Mapping[str, TablePin]) -> list[Relation]:
    """Names each foreign key whose columns are pinned on both sides. No column loses its name."""
    row_types = {(table.schema_name, table.name): name for name, table in tables.items()}
    used = {name: {*POLAR_WORDS, *field_names(table).values()} for name, table in tables.items()}
    forward = []
    for source, table in tables.items():
        for key in sorted(set(table.foreign_keys), key=lambda key: tuple(dict(key).values())):
            target = row_types.get((key.target_schema, key.target_table))
            if target is None or not _is_pinned(key, table, tables[target]):
                continue
            name = _claim(_forward_names(key, tables[target]), used[source])
            forward.append((source, target, key, name))
    between = Counter((source, target) for source, target, _, _ in forward)
    found = []
    for source, target, key, name in forward:
        many = _plural(snake_case(tables[source].name))
        by = name.removesuffix("_row").removesuffix(
            f"_{_singular(snake_case(tables[target].name))}"
        )
        choices = [f"{many}_by_{by}"]
        if source != target and between[source, target] == 1:
            choices.insert(0, many)
        reverse_name = _claim(choices, used[target])
        found.append(
            Relation(source=source, target=target, key=key, name=name, reverse_name=reverse_name)
        )
    return found


def snake_case(name: str) -> str:
    return _field_name("_".join(_words(name)).lower())


def _is_pinned(key: ForeignKeyPin, source: TablePin, target: TablePin) -> bool:
    return (
        len(key.columns) == len(key.target_columns)
        and source.columns_by_name.keys() >= set(key.columns)
        and target.columns_by_name.keys() >= set(key.target_columns)
    )


def _forward_names(key: ForeignKeyPin, target: TablePin) -> list[str]:
    """`customer_id` gives `customer`, and `reports_to` gives `reports_to_employee`.

    A composite key is named for its one column that the target calls otherwise, if it has one.
    """
    noun = _singular(snake_case(target.name))
    columns = key.columns
    if len(columns) > 1:
        columns = tuple(column for column in columns if column not in key.target_columns)
    if len(columns) != 1:
        return [noun, f"{noun}_row"]
    column = snake_case(columns[0])
    stem, _, last_word = column.rpartition("_")
    if stem and last_word in _KEY_WORDS:
        return [stem, f"{stem}_row"]
    if column in _KEY_WORDS or column.removesuffix("id") == noun or column.startswith(f"{noun}_"):
        return [noun, f"{noun}_row"]
    return [f"{column}_{noun}"]


def noun_of(row_type: str) -> str:
    """What a message calls one row. The singular of a plural is a guess, so it adds "row"."""
    words = snake_case(row_type).replace("_", " ").strip()
    return words if _singular(words) == words else f"{words} row"


def _plural(noun: str) -> str:
    if re.search(r"(ss|us|x|ch|sh)$", noun):
        return f"{noun}es"
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return noun if noun.endswith("s") else f"{noun}s"


def _singular(noun: str) -> str:
    if noun.endswith("ies"):
        return f"{noun[:-3]}y"
    return re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<=[^sui])s$", "", noun)


def _claim(choices: list[str], used: set[str]) -> str:
    """Takes the first choice that is free, or else numbers the last."""
    name = next((choice for choice in choices if choice not in used), choices[-1])
    number = 1
    while name in used:
        number += 1
        name = f"{choices[-1]}_{number}"
    used.add(name)
    return name


def _in_default_schema(table: TablePin) -> bool:
    return table.schema_name in _DEFAULT_SCHEMAS


def _camel_case(name: str) -> str:
    camel = "".join(word.capitalize() for word in _words(name))
    return camel if camel[:1].isalpha() else f"Table{camel}"


def _field_name(name: str) -> str:
    spelt = re.sub(r"\W+", "_", unicodedata.normalize("NFC", name))
    if spelt != name or spelt.startswith("__"):
        spelt = spelt.strip("_")
    if not re.match(r"_?[^\W\d_]", spelt):
        return f"column_{spelt}".rstrip("_")
    return f"{spelt}_" if spelt in POLAR_WORDS else spelt


def _words(name: str) -> list[str]:
    """Splits at punctuation, and where a capital begins a word, as in `HTTPLog` or `SupportRep`."""
    spaced = re.sub(
        r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFC", name)
    )
    return re.findall(r"[^\W_]+", spaced)
