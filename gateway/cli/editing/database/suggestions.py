"""Suggests, in comments, rules along a schema's foreign keys, a named query and a write."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from doorward.gateway.backends.external.pinning.nouns import words
from doorward.gateway.cli.editing.yaml_text import one_line
from doorward.gateway.policy.catalog.database import ColumnPin, TablePin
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
_OWNED = "# The rows that lead to the user, whose id is taken to be {row_type}.{key}.\n"
_SHARED = "# Every row, for all who hold the role. Narrow it where some may not read all.\n"
_RULE = '# allow(actor: Principal, "{action}", {row}: {row_type}) if {condition};\n'


class Suggestions:
    def __init__(self, tables: Mapping[str, TablePin], role: str, classed: Collection[str]) -> None:
        """`classed` holds columns as fields.yaml names them."""
        self._tables = tables
        self._has_role = f"{json.dumps(role)} in actor.roles"
        self._classed = classed
        self._fields = {name: field_names(table) for name, table in tables.items()}
        self._relations = [one for one in relations(tables) if one.source != one.target]
        self._relations.sort(key=self._is_optional)
        self._users = self._table_of_users()
        self._paths = self._paths_to_users()

    def rules(self, service: str, row_types: Collection[str]) -> str:
        """One rule for reading each of these row types."""
        owned = [self._rule(name, "read") for name in row_types if name in self._paths]
        shared = [self._rule(name, "read") for name in row_types if name not in self._paths]
        text = _HEADING.format(service=service) if row_types else ""
        if owned and self._users:
            key = self._fields[self._users][self._tables[self._users].key[0]]
            text += "\n" + _OWNED.format(row_type=self._users, key=key) + "".join(owned)
        if shared:
            text += "\n" + _SHARED + "".join(shared)
        return text

    def examples(self, prefix: str) -> tuple[list[str], str]:
        """Lines of tools.yaml for a named query and a write, and the rule that the write needs."""
        for row_type in sorted(self._tables, key=lambda name: name != self._users):
            table = self._tables[row_type]
            column = next(self._editable(row_type), None)
            if column is None or len(table.key) != 1:
                continue
            noun = snake_case(row_type)[:40]
            source = f"{_quoted(table.schema_name)}.{_quoted(table.name)}"
            sql = f"select * from {source} where {_quoted(column)} = :value"  # noqa: S608
            lines = [
                f"# {prefix}find_{noun}:",
                "#   kind: read",
                f"#   sql: {one_line(sql)}",
                "#   parameters: {value: text}",
                f"# {prefix}edit_{noun}:",
                "#   kind: write",
                f"#   update: {row_type}",
                f"#   columns: {one_line([column])}",
            ]
            heading = f"\n# For {prefix}edit_{noun}, which policies/tools.yaml suggests.\n"
            return lines, heading + self._rule(row_type, "update")
        return [], ""

    def _rule(self, row_type: str, action: str) -> str:
        if row_type not in self._paths:
            return _RULE.format(
                action=action, row="_row", row_type=row_type, condition=self._has_role
            )
        guards, path = self._paths[row_type]
        tests = [*(f"row.{guard} != nil" for guard in guards), f"row.{path} = actor.id"]
        return _RULE.format(
            action=action, row="row", row_type=row_type, condition=" and ".join(tests)
        )

    def _editable(self, row_type: str) -> Iterator[str]:
        table = self._tables[row_type]
        keys = {*table.key, *(name for key in table.foreign_keys for name in key.columns)}
        for column in table.columns:
            is_classed = f"{row_type}.{self._fields[row_type][column.name]}" in self._classed
            is_key = column.name in keys or words(column.name)[-1:] == ["id"]
            is_plain = column.kind == "text" and column.name.isprintable()
            if is_plain and not (is_classed or is_key or column.generated):
                yield column.name

    def _table_of_users(self) -> str | None:
        """Of the tables that are named for people, the one that most others refer to."""
        referrers = Counter(relation.target for relation in self._relations)
        ranks = {}
        for name, table in self._tables.items():
            parts = words(name)
            noun = next((one for one in _PEOPLE if parts and parts[-1].endswith(one)), None)
            key = table.columns_by_name[table.key[0]] if len(table.key) == 1 else None
            if noun and key and key.kind in _ID_KINDS:
                ranks[name] = (not referrers[name], len(parts), _PEOPLE.index(noun), name)
        return min(ranks, key=ranks.__getitem__, default=None)

    def _paths_to_users(self) -> dict[str, tuple[list[str], str]]:
        """By row type, the relations that may be nil and the shortest path to a user's id."""
        if self._users is None:
            return {}
        paths: dict[str, tuple[list[str], str]] = {}
        for name in self._tables:
            if column := next(self._user_columns(name, self._users), None):
                paths[name] = ([], self._fields[name][column.name])
        for _ in range(_MAX_STEPS):
            reached = dict(paths)
            for relation in self._relations:
                if relation.source in paths or relation.target not in reached:
                    continue
                guards, path = reached[relation.target]
                guards = [f"{relation.name}.{guard}" for guard in guards]
                if self._is_optional(relation):
                    guards.insert(0, relation.name)
                paths[relation.source] = (guards, f"{relation.name}.{path}")
        return paths

    def _user_columns(self, row_type: str, users: str) -> Iterator[ColumnPin]:
        """The columns that hold a user's id: by a foreign key, or else by their name."""
        table = self._tables[row_type]
        key = self._tables[users].key
        names = list(key) if row_type == users else []
        for relation in self._relations:
            leads_there = relation.source == row_type and relation.target == users
            if leads_there and relation.key.target_columns == key:
                names += relation.key.columns
        usual = {f"{words(users)[-1]}id", normalize_name(key[0])} - {"id", "uuid", "key", "name"}
        references = {name for one in table.foreign_keys for name in one.columns}
        unlinked = (name for name in table.columns_by_name if name not in references)
        names += [name for name in unlinked if normalize_name(name) in usual]
        columns = (table.columns_by_name[name] for name in names)
        return (column for column in columns if column.kind in _ID_KINDS)

    def _is_optional(self, relation: Relation) -> bool:
        columns = self._tables[relation.source].columns_by_name
        return any(columns[name].nullable for name in relation.key.columns)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
