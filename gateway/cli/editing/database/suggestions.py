"""Suggests, in comments, rules along a schema's foreign keys, a named query and a write."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from doorward.gateway.backends.external.pinning.nouns import words
from doorward.gateway.cli.editing.yaml_text import one_line
from doorward.gateway.policy.catalog.database import TablePin
from doorward.gateway.policy.catalog.database_names import (
    Relation,
    field_names,
    relations,
    snake_case,
)
from doorward.gateway.policy.files.fields import normalize_name

_PEOPLE = (
    "user", "customer", "member", "patient", "student", "client", "person", "people", "employee",
    "staff", "author", "account",
)  # fmt: skip
"""What a table of users may be called, the likeliest first."""
_ID_KINDS = ("integer", "text", "char", "citext", "uuid")
_MAX_STEPS = 5
_HEADING = """
# Rules for the database {service}: a table cannot be read until a rule allows it.
# These are guesses from its foreign keys. Read each one before you uncomment it.
"""
_OWNED = "# The rows that lead to the user, whose id is taken to be {user_id}."
_SHARED = "# Every row, for all who hold the role. Narrow it where some may not read all."
_VIEWS = "# Likewise these views. The rules of the tables under a view do not apply."


class Suggestions:
    def __init__(self, tables: Mapping[str, TablePin], role: str, classed: Collection[str]) -> None:
        """`classed` holds columns as fields.yaml names them."""
        self._tables = tables
        self._role = role
        self._classed = classed
        self._fields = {name: field_names(table) for name, table in tables.items()}
        self._parents: dict[str, list[Relation]] = defaultdict(list)
        for relation in sorted(relations(tables), key=self._is_optional):
            if relation.source != relation.target:
                self._parents[relation.source].append(relation)
        self._users = self._table_of_users()
        self._conditions = self._ownership(self._users) if self._users else {}

    def rules(self, service: str, row_types: Collection[str]) -> str:
        """One rule for reading each of these row types."""
        groups: dict[str, list[str]] = {_OWNED: [], _SHARED: [], _VIEWS: []}
        for name in row_types:
            heading = _VIEWS if self._tables[name].is_view else _SHARED
            groups[_OWNED if name in self._conditions else heading].append(self._rule(name, "read"))
        user_id = f"{self._users}.{self._id_field(self._users)}" if self._users else ""
        text = _HEADING.format(service=service) if row_types else ""
        for heading, rules in groups.items():
            if rules:
                text += f"\n{heading.format(user_id=user_id)}\n{''.join(rules)}"
        return text

    def examples(self, prefix: str) -> tuple[list[str], str]:
        """Lines of tools.yaml for a named query and a write, and the rule that the write needs."""
        usable = [name for name in self._tables if any(self._plain_columns(name))]
        if not usable:
            return [], ""
        row_type = min(usable, key=lambda name: (not self._tables[name].key, name != self._users))
        table = self._tables[row_type]
        column = next(self._plain_columns(row_type))
        noun = snake_case(row_type)[:16]
        source = f"{_quoted(table.schema_name)}.{_quoted(table.name)}"
        sql = f"select * from {source} where {_quoted(column)} = :value"  # noqa: S608
        lines = [
            f"# {prefix}find_{noun}:",
            "#   kind: read",
            f"#   sql: {one_line(sql)}",
            "#   parameters: {value: text}",
        ]
        if not table.key:
            return lines, ""
        lines += [
            f"# {prefix}edit_{noun}:",
            "#   kind: write",
            f"#   update: {row_type}",
            f"#   columns: {one_line([column])}",
        ]
        heading = f"\n# For {prefix}edit_{noun}, which policies/tools.yaml suggests.\n"
        return lines, heading + self._rule(row_type, "update")

    def _rule(self, row_type: str, action: str) -> str:
        row = "row" if row_type in self._conditions else "_row"
        condition = self._conditions.get(row_type, f"{json.dumps(self._role)} in actor.roles")
        return f'# allow(actor: Principal, "{action}", {row}: {row_type}) if {condition};\n'

    def _plain_columns(self, row_type: str) -> Iterator[str]:
        """The columns of text that are neither keys nor classed."""
        table = self._tables[row_type]
        keys = {*table.key, *(name for key in table.foreign_keys for name in key.columns)}
        for column in table.columns:
            is_classed = f"{row_type}.{self._fields[row_type][column.name]}" in self._classed
            is_key = column.name in keys or words(column.name)[-1:] == ["id"]
            is_plain = column.kind == "text" and column.name.isprintable()
            if is_plain and not (is_classed or is_key or column.generated):
                yield column.name

    def _table_of_users(self) -> str | None:
        """The likeliest of the tables that are named for people, and have an id."""
        referred_to = {one.target for parents in self._parents.values() for one in parents}
        ranks = {}
        for name in self._tables:
            parts = words(name)
            noun = next((one for one in _PEOPLE if parts and parts[-1].endswith(one)), None)
            if noun and self._id_column(name):
                ranks[name] = (name not in referred_to, len(parts), _PEOPLE.index(noun), name)
        return min(ranks, key=ranks.__getitem__, default=None)

    def _id_column(self, row_type: str) -> str | None:
        """A key of one column. In a table that has no key, a first column that is named an id."""
        table = self._tables[row_type]
        column = table.columns_by_name[table.key[0]] if table.key else table.columns[0]
        is_id = len(table.key) == 1 if table.key else column.name.lower().endswith("id")
        return column.name if is_id and column.kind in _ID_KINDS else None

    def _id_field(self, row_type: str) -> str:
        return self._fields[row_type][str(self._id_column(row_type))]

    def _ownership(self, users: str) -> dict[str, str]:
        """By row type, the condition under which a row leads to the user, by the shortest path."""
        tests: dict[str, list[str]] = {}
        for name in self._tables:
            if column := next(self._user_columns(name, users), None):
                tests[name] = [f"{self._fields[name][column]} = actor.id"]
        for _ in range(_MAX_STEPS):
            reached = dict(tests)
            for name in self._tables.keys() - reached.keys():
                parent = next((one for one in self._parents[name] if one.target in reached), None)
                if parent is None:
                    continue
                tests[name] = [f"{parent.name}.{test}" for test in reached[parent.target]]
                if self._is_optional(parent):
                    tests[name].insert(0, f"{parent.name} != nil")
        conditions = {name: " and ".join(f"row.{test}" for test in tests[name]) for name in tests}
        is_the_user = f"user.{self._id_field(users)} = actor.id"
        for parent in self._parents[users]:  # Such as the user's own address.
            conditions.setdefault(
                parent.target, f"user in row.{parent.reverse_name} and {is_the_user}"
            )
        return conditions

    def _user_columns(self, row_type: str, users: str) -> Iterator[str]:
        """The columns that hold a user's id, by their name or by a foreign key."""
        table = self._tables[row_type]
        user_id = str(self._id_column(users))
        if row_type == users:
            yield user_id
        linked = [
            parent.key.columns[0]
            for parent in self._parents[row_type]
            if parent.target == users and parent.key.target_columns == (user_id,)
        ]
        linked_elsewhere = {name for key in table.foreign_keys for name in key.columns} - {*linked}
        usual = {f"{words(users)[-1]}id", normalize_name(user_id)} - {"id", "uuid", "key", "name"}
        named = [name for name in table.columns_by_name if normalize_name(name) in usual]
        for name in (*named, *linked):
            if name not in linked_elsewhere and table.columns_by_name[name].kind in _ID_KINDS:
                yield name

    def _is_optional(self, relation: Relation) -> bool:
        columns = self._tables[relation.source].columns_by_name
        return any(columns[name].nullable for name in relation.key.columns)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
