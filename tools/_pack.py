"""A pack: everything that the gateway is told about one domain."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, cast

from sqlalchemy import Column, Select, SQLColumnExpression, Table
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import class_mapper

from doorward.tools._agency import Actor, Agency
from doorward.tools._context import Reader
from doorward.tools._library import Library
from doorward.tools._principal import Id, Principal
from doorward.tools._tool import A, R, Tool


@dataclass(frozen=True, eq=False)
class RowType:
    """A mapped class with a one-column primary key. Policy knows it by the class's name."""

    model: type
    noun: str
    """What people call one: "change order"."""
    names: Select[Any, Any] | Select[Any, Any, Any] | None = None
    """Needed when an argument refers to this type. It selects the id, a label for people, and
    optionally more text to search; a name matches a row when each of its words is in those texts.
    It runs in the caller's scope, so join with outer joins and coalesce what may be hidden."""
    external_id: str | None = None
    """The column that holds an id from another system, which resolves too. With it and an
    `org_id` column, `doorward import` takes the table."""
    vet: Callable[[dict[str, Any]], Iterable[tuple[str, str]]] | None = None
    """Validates each imported row as it would be stored, and may tidy or fill in its values. It
    yields a column and a message for each wrong value, and never quotes the value. Any value may
    be None. Of a reference to another row, it may only test whether it is None."""
    outside: bool = False
    """Whether a policy folder declares it, for rows in an outside service. No pack sets this."""
    service: str | None = None
    """The `via: database` service that has its table, which may have any key or none. No pack
    sets this."""
    details: Sequence[SQLColumnExpression[Any]] = ()
    """Its own columns that tell rows apart, shown when a name matches several. Whoever may read a
    row sees them, so leave out text that an outsider can write."""

    @property
    def name(self) -> str:
        return self.model.__name__

    @cached_property
    def table(self) -> Table:
        return cast(Table, class_mapper(self.model).local_table)

    @cached_property
    def key(self) -> Column[Any]:
        (column,) = self.table.primary_key
        return column


@dataclass(frozen=True, eq=False)
class Glance(Generic[A, R]):
    """One line of the snapshot in the model's prompt, for principals who are granted `tool`.

    The gateway calls the tool through the gate, and hands its masked result to `line` and `alert`.
    Either may return None, to say nothing. Alerts greet the user when the chat opens.
    """

    tool: Tool[A, R]
    arguments: Mapping[str, object]
    line: Callable[[R], str | None]
    alert: Callable[[R], str | None] | None = None
    watch: Callable[[Any], Select[*tuple[Any, ...]]] | None = None
    """Given the principal, a cheap query whose result changes when the alert does. An open chat
    polls it in the caller's scope, and the gateway calls the tools again only after a change."""
    clear: Tool[Any, Any] | None = None
    """A tool that needs no argument, and marks as read what the alert is about."""


@dataclass(frozen=True)
class Example:
    """Something that a role might ask, and the typed command that does the same with no model."""

    role: str
    sentence: str
    command: str


@dataclass(frozen=True)
class Demo:
    """The sample data of a pack."""

    seed: Callable[[AsyncSession, datetime], Awaitable[None]]
    """Fills empty tables with rows dated around the given time. The gateway commits."""
    users: Sequence[str]
    """What each demo user signs in as."""
    examples: Sequence[Example] = ()
    documents: Sequence[tuple[Id, Id, str, str]] = ()
    """For each seeded row of the library: its organisation, its id, its title and its text, with
    a form feed between pages."""


@dataclass(frozen=True, eq=False, kw_only=True)
class People:
    """The mapped classes that `doorward org`, `doorward user` and `doorward import` fill.

    Each has a generated `id`, and any column that is not named here needs a default.
    """

    organisation: type
    """With `name` and `timezone`."""
    user: type
    """With `org_id`, `name`, `suspended`, and a lower-case `email` that tokens name."""
    role: type
    """With `org_id`, `user_id` and `role`: a row for each role that a user holds."""

    def __post_init__(self) -> None:
        for model, needed in (
            (self.organisation, {"id", "name", "timezone"}),
            (self.user, {"id", "org_id", "name", "suspended", "email"}),
            (self.role, {"id", "org_id", "user_id", "role"}),
        ):
            missing = needed - set(class_mapper(model).local_table.c.keys())
            if missing:
                raise TypeError(f"{model.__name__} needs {', '.join(sorted(missing))}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Pack:
    """One domain's roles, row types and tools."""

    name: str
    """A short identifier, which also names the table that holds the pack's schema version."""
    prompt: str
    """The opening of the system prompt: who the assistant is, and how it speaks."""
    roles: Sequence[str]
    """The roles that a principal can be assigned."""
    principal_type: type[Principal]
    find_principal: Callable[[Reader, str], Awaitable[Principal | None]]
    """Looks up whom a token names, on every request. None for an unknown or suspended user."""
    rows: Sequence[RowType]
    tools: Sequence[Tool[Any, Any]]
    migrations: Path | None
    """A folder of Alembic revision files."""
    snapshot: Sequence[Glance[Any, Any]] = ()
    """In order of importance: lines past the snapshot's budget are left out."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """Lower-case words that mean the same in a name, such as {"avenue": "ave"}."""
    demo: Demo | None = None
    people: People | None = None
    library: Library | None = None
    agency: Agency | None = None

    def __post_init__(self) -> None:
        if self.agency and not issubclass(self.principal_type, Actor):
            raise TypeError(f"{self.name}: with an agency, its principal_type must be an Actor")
        if len(self.tools_by_name) != len(self.tools):
            raise TypeError(f"{self.name}: two tools share a name")
        if self.people and self.people.user not in self.rows_by_model:
            raise TypeError(f"{self.name}: {self.people.user.__name__} needs a RowType")
        if self.library:
            self._check_library(self.library)
        for declared in self.tools:
            for argument, ref in declared.refs.items():
                row = self.rows_by_model.get(ref.model)
                if row is None or row.names is None:
                    raise TypeError(f"{declared.name}.{argument} needs a RowType with `names`")

    def _check_library(self, library: Library) -> None:
        if self.agency and self.agency.library not in (None, library):
            raise TypeError(f"{self.name}: it has a library, and its agency has another")
        if library.document not in self.rows_by_model:
            raise TypeError(f"{self.name}: {library.document.__name__} needs a RowType")
        for declared in (library.add, library.search):
            if declared not in self.tools:
                raise TypeError(f"{self.name}: list the library's {declared.name} in `tools`")

    @property
    def is_empty(self) -> bool:
        """Whether there is no pack: the policy folder declares the roles, and tokens carry them."""
        return self.name == "none"

    @cached_property
    def tools_by_name(self) -> Mapping[str, Tool[Any, Any]]:
        return {declared.name: declared for declared in self.tools}

    @cached_property
    def aliases(self) -> Mapping[str, str]:
        """Each alias, and its tool's name. An alias that is also a tool's name is left out."""
        return {
            alias: declared.name
            for declared in self.tools
            for alias in declared.aliases
            if alias not in self.tools_by_name
        }

    @cached_property
    def rows_by_model(self) -> Mapping[type, RowType]:
        return {row.model: row for row in self.rows}

    @cached_property
    def database_rows(self) -> Sequence[RowType]:
        """The row types that have a table in the gateway's database."""
        return tuple(row for row in self.rows if not (row.outside or row.service))

    @cached_property
    def actions(self) -> frozenset[str]:
        """The four actions that every row has, and those that tools declare."""
        return frozenset({"read", "create", "update", "delete", *(t.action for t in self.tools)})
