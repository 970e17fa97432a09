"""policies/fields.yaml: the classes of protected values, and how each is found and masked."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, Field, field_validator
from sqlalchemy import Column, String

from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.files.hosts import HostPattern, covers
from doorward.gateway.policy.files.yaml_reader import Strict, YamlDocument, parse_yaml
from doorward.gateway.policy.problems import PolicyError, Problem, did_you_mean
from doorward.redaction import Kind
from doorward.redaction.detectors.contacts import EMAIL, PHONE
from doorward.redaction.detectors.credentials import SECRET
from doorward.redaction.detectors.detector import Detector
from doorward.redaction.detectors.national_ids import NATIONAL_IDS
from doorward.redaction.detectors.patterns import OwnPattern
from doorward.redaction.detectors.search import Detection
from doorward.tools import Pack

LAST4 = "{last4}"
HIDDEN = "[hidden]"

_NUMBERS = tuple(Kind)
# Of two that find the same text, the earlier one wins: a checksum says more than a phone's shape.
_DETECTORS: dict[str, Detector] = {
    detector.kind: detector for detector in (SECRET, *NATIONAL_IDS.values(), EMAIL, PHONE)
}


def normalize_name(name: str) -> str:
    """`bank_account`, `bankAccount` and `Bank Account` are one field name."""
    return re.sub(r"[\W_]", "", name).casefold()


def columns_named(row: DatabaseRow, names: Collection[str]) -> list[Column[Any]]:
    """The columns of a table that have one of these normalised names."""
    return [
        column
        for column in row.table.c
        if normalize_name(column.name) in names or normalize_name(column.key) in names
    ]


def _known_kind(kind: str) -> str:
    known = [*map(str, _NUMBERS), *_DETECTORS]
    if kind not in known:
        same_id = [name for name in known if name.endswith(f".{kind.lower()}")]
        hint = did_you_mean(same_id[0] if same_id else kind, known)
        raise ValueError(f'no detector "{kind}"{hint or "; there are " + ", ".join(known)}')
    return kind


def _usable_pattern(source: str) -> str:
    OwnPattern(source)
    return source


class FieldClass(Strict):
    columns: tuple[str, ...] = ()
    """Columns, such as `User.ssn`, that are hidden inside the query."""
    names: tuple[str, ...] = ()
    """Fields that are masked in any result."""
    detect: tuple[Annotated[str, AfterValidator(_known_kind)], ...] = ()
    """The detectors that find these values in text, such as `ssn`, `email` or `secret`."""
    patterns: tuple[Annotated[str, AfterValidator(_usable_pattern)], ...] = ()
    """Your own regular expressions, with matches of up to 256 characters."""
    mask: str | None = Field(None, max_length=40)
    """What is shown instead. It may end in `{last4}`. With none, text shows `[hidden]`."""
    model_may_read: bool = False
    """Whether the model reads a value that is revealed to the user. It cannot go with `detect` or
    `patterns`."""
    into_arguments: bool = False
    """Whether a value from a result may be an argument of a later call."""

    @field_validator("mask")
    @classmethod
    def _only_last4(cls, mask: str | None) -> str | None:
        if mask is not None and re.search(r"[{}\d]", mask.removesuffix(LAST4)):
            raise ValueError(f"a mask holds no digits or braces, except {LAST4} at its end")
        return mask

    @cached_property
    def numbers(self) -> tuple[Kind, ...]:
        """The kinds of SSN and bank number that it detects."""
        return tuple(Kind(kind) for kind in self.detect if kind in _NUMBERS)

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of value that it finds in text. Each pattern is a kind."""
        return (*self.detect, *(OwnPattern(source).kind for source in self.patterns))

    def masked(self, last4: str) -> str | None:
        return None if self.mask is None else self.mask.replace(LAST4, last4)


class Untrusted(Strict):
    """Where results hold text that outsiders wrote."""

    all_tools: bool = False
    """Marks every tool that is not in `except_tools`, including those added later."""
    except_tools: tuple[str, ...] = ()
    """The tools that `all_tools` does not mark."""
    # Parsing adds those that `all_tools` marks, and a database's.
    tools: tuple[str, ...] = ()
    """The tools whose whole result is untrusted."""
    fields: tuple[str, ...] = ()
    """Untrusted fields, as `name` in any result or as `tool.name`."""

    @property
    def marks_any(self) -> bool:
        return bool(self.tools or self.fields)

    def fields_of(self, tool: str) -> frozenset[str]:
        parts = (entry.rpartition(".") for entry in self.fields)
        return frozenset(normalize_name(name) for owner, _, name in parts if owner in ("", tool))


class Fields(Strict):
    classes: dict[str, FieldClass]
    """The classes of protected values, by name."""
    untrusted: Untrusted = Untrusted()
    """Where results hold text that outsiders wrote."""
    trusted_hosts: tuple[HostPattern, ...] = ()
    """The hosts that a reply may load from or link to, such as `"*.acme.com"`."""

    def trusts_host(self, host: str) -> bool:
        """Whether a reply may load or link any address on this host, which has no port."""
        return any(covers(pattern, host) for pattern in self.trusted_hosts)

    @cached_property
    def by_column(self) -> dict[str, str]:
        """Maps "Type.column" to its class."""
        return {column: name for name, c in self.classes.items() for column in c.columns}

    @cached_property
    def by_name(self) -> dict[str, str]:
        """Maps a normalised field name to its class."""
        return {
            normalize_name(field): name for name, c in self.classes.items() for field in c.names
        }

    @cached_property
    def with_default(self) -> dict[str, FieldClass]:
        """The classes, with one for secrets if none detects them. No rule can reveal that one."""
        if any(SECRET.kind in field_class.detect for field_class in self.classes.values()):
            return self.classes
        name = SECRET.kind
        while name in self.classes:
            name += "_"
        return {**self.classes, name: FieldClass(detect=(SECRET.kind,), mask=HIDDEN)}

    @cached_property
    def masks_with_digits(self) -> list[tuple[re.Pattern[str], str]]:
        """A pattern for each mask that ends in four digits, and its class. The longest is first."""
        masks = {n: c.mask for n, c in self.classes.items() if c.mask and LAST4 in c.mask}
        stems = {mask.removesuffix(LAST4): name for name, mask in masks.items() if mask != LAST4}
        return [
            (re.compile(re.escape(stem) + r"[0-9]{4}(?![0-9])"), stems[stem])
            for stem in sorted(stems, key=len, reverse=True)
        ]

    @cached_property
    def by_kind(self) -> dict[str, str]:
        """Maps a kind of detected value to its class in `with_default`."""
        return {kind: name for name, c in self.with_default.items() for kind in c.kinds}

    @cached_property
    def detection(self) -> Detection:
        """What finds the values of these classes in text. A class's own pattern comes first."""
        own = [OwnPattern(source) for c in self.classes.values() for source in c.patterns]
        built_in = [detector for kind, detector in _DETECTORS.items() if kind in self.by_kind]
        return Detection([*own, *built_in], self.by_kind)


def parse_fields(name: str, text: str, pack: Pack) -> Fields:
    document = parse_yaml(name, text, Fields)
    problems = [*_check_classes(document), *_check_columns(document, pack)]
    problems += _check_untrusted(document, pack)
    if problems:
        raise PolicyError(problems)
    fields = document.value
    classes = _with_database_columns(fields, pack)
    untrusted = _with_marked_tools(fields.untrusted, pack)
    return Fields(classes=classes, untrusted=untrusted, trusted_hosts=fields.trusted_hosts)


def _with_marked_tools(untrusted: Untrusted, pack: Pack) -> Untrusted:
    by_default = pack.tools_by_name if untrusted.all_tools else _database_readers(pack)
    marked = [tool for tool in by_default if tool not in untrusted.except_tools]
    tools = tuple(dict.fromkeys([*marked, *untrusted.tools]))
    return untrusted.model_copy(update={"tools": tools})


def _database_readers(pack: Pack) -> list[str]:
    """The tools that return what a database stores, which anyone may have written."""
    return [
        tool.name
        for tool in pack.tools
        if isinstance(tool, DatabaseTool) and tool.operation != "describe_tables"
    ]


def _with_database_columns(fields: Fields, pack: Pack) -> dict[str, FieldClass]:
    """Adds to each class the columns that have one of its `names`, and copies of its columns.

    SQL can give a column any name, so a class must hold it at the source.
    """
    rows = [row for row in pack.rows if isinstance(row, DatabaseRow)]
    by_column = dict(fields.by_column)
    for row in rows:
        for column in columns_named(row, fields.by_name):
            name = fields.by_name.get(normalize_name(column.name))
            name = name or fields.by_name[normalize_name(column.key)]
            by_column.setdefault(f"{row.name}.{column.key}", name)
    for row in rows:  # A view may rename a column of a table that is not pinned.
        for pin in row.pin.columns:
            for *_, origin in pin.origins:
                if name := fields.by_name.get(normalize_name(origin)):
                    by_column.setdefault(f"{row.name}.{row.columns[pin.name].key}", name)
    referring = _referring_columns(rows)
    waiting = list(by_column)
    while waiting:
        classed = waiting.pop()
        for entry in referring.get(classed, ()):
            if entry not in by_column:
                by_column[entry] = by_column[classed]
                waiting.append(entry)
    return {
        name: field_class.model_copy(
            update={"columns": tuple(entry for entry in by_column if by_column[entry] == name)}
        )
        for name, field_class in fields.classes.items()
    }


def _referring_columns(rows: list[DatabaseRow]) -> Mapping[str, list[str]]:
    """For each "Type.column", the foreign keys and the views' columns that hold its values."""
    found: dict[str, list[str]] = {}
    by_place = {(row.service, row.pin.schema_name, row.pin.name): row for row in rows}
    for row in rows:
        for pin in row.pin.columns:
            for schema, table, name in pin.origins:
                source = by_place.get((row.service, schema, table))
                if source and name in source.columns:
                    copy = f"{row.name}.{row.columns[pin.name].key}"
                    found.setdefault(f"{source.name}.{source.columns[name].key}", []).append(copy)
        for parent in row.parents.values():
            for near, far in parent.joins[0].pairs:
                found.setdefault(f"{parent.name}.{far.key}", []).append(f"{row.name}.{near.key}")
        for view in row.views:
            for name in row.columns.keys() & view.columns.keys():
                copy = f"{view.name}.{view.columns[name].key}"
                found.setdefault(f"{row.name}.{row.columns[name].key}", []).append(copy)
    return found


def parse_classes(name: str, text: str) -> Fields:
    """Reads the file for masking text alone, which needs no pack."""
    document = parse_yaml(name, text, Fields)
    if problems := list(_check_classes(document)):
        raise PolicyError(problems)
    return document.value


def _check_classes(document: YamlDocument[Fields]) -> Iterator[Problem]:
    owners: dict[tuple[str, str], str] = {}
    for name, field_class in document.value.classes.items():
        if not re.fullmatch(r"[a-z][a-z_]{0,23}", name):
            yield document.problem(("classes", name), "a class's name is up to 24 of a-z and _")
        if field_class.kinds and field_class.model_may_read:
            yield document.problem(
                ("classes", name, "model_may_read"), "the model never reads a detected value"
            )
        for key in ("columns", "names", "detect", "patterns"):
            for index, entry in enumerate(getattr(field_class, key)):
                spelling = entry if key in ("patterns", "columns") else normalize_name(entry)
                owner = owners.setdefault((key, spelling), name)
                if owner != name:
                    where = ("classes", name, key, index)
                    yield document.problem(where, f'"{entry}" is already in the class "{owner}"')
    if missing := [kind for kind in Kind if kind not in document.value.by_kind]:
        yield document.problem(("classes",), f"no class detects {', '.join(missing)}")


def _check_columns(document: YamlDocument[Fields], pack: Pack) -> Iterator[Problem]:
    known = {f"{row.name}.{column.key}": column for row in pack.rows for column in row.table.c}
    pinned = {row.name for row in pack.rows if row.service}
    for name, field_class in document.value.classes.items():
        names = {normalize_name(field) for field in field_class.names}
        for index, entry in enumerate(field_class.columns):
            where = ("classes", name, "columns", index)
            column = known.get(entry)
            if column is None:
                yield document.problem(where, f'no column "{entry}"{did_you_mean(entry, known)}')
            elif entry.partition(".")[0] in pinned:
                continue  # A query's result says which class each of its columns has.
            elif entry.partition(".")[0] in (row.name for row in pack.rows if row.outside):
                yield document.problem(where, f'"{entry}" is in no query: use `names` alone')
            elif column.primary_key:
                yield document.problem(where, f'"{entry}" is a key, which cannot be hidden')
            elif field_class.mask is not None and not isinstance(column.type, String):
                yield document.problem(where, f'"{entry}" is not text, so it needs `mask: null`')
            elif not field_class.model_may_read and normalize_name(column.key) not in names:
                yield document.problem(
                    where, f'add "{column.key}" to `names`, or its value would reach the model'
                )


def _check_untrusted(document: YamlDocument[Fields], pack: Pack) -> Iterator[Problem]:
    """A misspelt name would leave its text trusted. An outside tool's fields are not known."""
    untrusted = document.value.untrusted
    known = pack.tools_by_name
    for key in ("tools", "except_tools"):
        for index, name in enumerate(getattr(untrusted, key)):
            if name not in known:
                message = f'no tool "{name}"{did_you_mean(name, known)}'
                yield document.problem(("untrusted", key, index), message)
    if {*untrusted.except_tools} - {*_database_readers(pack)} and not untrusted.all_tools:
        message = "`except_tools` makes exceptions to `all_tools: true`, which is not set"
        yield document.problem(("untrusted", "except_tools"), message)
    for name in sorted({*untrusted.tools} & {*untrusted.except_tools}):
        yield document.problem(("untrusted", "tools"), f'"{name}" is in `except_tools` too')
    for index, entry in enumerate(untrusted.fields):
        where = ("untrusted", "fields", index)
        owner, _, name = entry.rpartition(".")
        tools = [tool for tool in pack.tools if owner in ("", tool.name)]
        if not tools:
            yield document.problem(where, f'no tool "{owner}"{did_you_mean(owner, known)}')
        elif not any(isinstance(tool, OutsideTool) for tool in tools):
            names = {found for tool in tools for found in field_names(tool.output)}
            if normalize_name(name) not in map(normalize_name, names):
                message = f'no result has a field "{name}"{did_you_mean(name, names)}'
                yield document.problem(where, message)


def field_names(hint: object) -> frozenset[str]:
    """The field names within a type, at any depth."""
    names: set[str] = set()
    seen = []
    waiting = [hint]
    while waiting:
        inner = waiting.pop()
        waiting += get_args(inner)
        if isinstance(inner, type) and issubclass(inner, BaseModel) and inner not in seen:
            seen.append(inner)
            names.update(inner.model_fields)
            waiting += (field.annotation for field in inner.model_fields.values())
    return frozenset(names)
