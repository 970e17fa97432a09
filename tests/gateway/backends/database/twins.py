"""Generates a row policy, and two databases that look the same under it.

Each rule is also a Python function, so what is hidden does not rest on the gateway's word.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

USER = "ann"
TABLES = ("team", "account", "entry", "visit")
_SHARED = """owner text not null, amount bigint not null, label text, day date not null,
    ssn text, salary integer"""
SCHEMA = f"""
create table team (id integer primary key, parent_id integer, {_SHARED});
create table account (id integer primary key, parent_id integer references team (id), {_SHARED});
create table entry (
    id integer not null, parent_id integer not null references account (id), {_SHARED},
    primary key (parent_id, id)
);
create table visit (id integer, parent_id integer references account (id), {_SHARED});
create index account_label on account (label);
create index entry_amount on entry (amount);
"""
PARENTS = {"account": "team", "entry": "account", "visit": "account"}

_PLURALS = {"account": "accounts", "entry": "entries", "visit": "visits"}
_ROWS_IN_A_TABLE = 8
_CHANGES = 400
# Values on which a cast, a division, a sum or `abs` fails.
_POISON = {
    "amount": (0, -(2**63), 2**63 - 1),
    "label": ("secret", "", "{", None),
    "day": ("0001-01-01", "9999-12-31"),
    "owner": ("ann", "bob", "eve"),
    "parent_id": (1, 2, 3),
}


@dataclass(frozen=True)
class Rule:
    polar: str
    holds: Callable
    """It takes the row and the whole database."""


@dataclass(frozen=True)
class RowPolicy:
    allows: dict
    forbids: dict

    def polar(self, role):
        lines = []
        for effect, rules in (("allow", self.allows), ("forbid", self.forbids)):
            for table, rule in rules.items():
                head = f'{effect}(actor: Principal, "read", row: {table.title()})'
                lines.append(f'{head} if "{role}" in actor.roles and ({rule.polar});\n')
        return "".join(lines)

    def shows(self, table, row, database):
        if table in self.forbids and self.forbids[table].holds(row, database):
            return False
        return self.allows[table].holds(row, database)

    def view(self, database):
        """All that the user may learn. The SSN's mask shows its last four digits."""
        return {
            table: [
                row | {"ssn": row["ssn"] and row["ssn"][-4:], "salary": None}
                for row in rows
                if self.shows(table, row, database)
            ]
            for table, rows in database.items()
        }


def draw_policy(seeded):
    allows = {}
    for table in TABLES:
        rule = _rule(seeded, table)
        if seeded.random() < 0.3:
            rule = _either(rule, _on_a_column(seeded, "row"))
        allows[table] = rule
    forbidden = seeded.choice(TABLES)
    number = seeded.randint(1, _ROWS_IN_A_TABLE)
    forbid = Rule(f"row.id = {number}", lambda row, _: row["id"] == number)
    return RowPolicy(allows=allows, forbids={forbidden: forbid})


def _either(first, second):
    return Rule(
        f"({first.polar}) or ({second.polar})",
        lambda *given: first.holds(*given) or second.holds(*given),
    )


def _on_a_column(seeded, path):
    number = seeded.randint(3, 6)
    rules = (
        Rule(f"{path}.owner = actor.id", lambda row, _: row["owner"] == USER),
        Rule(f'{path}.owner in ["ann", "eve"]', lambda row, _: row["owner"] != "bob"),
        Rule(f"{path}.amount + 1 > {number}", lambda row, _: row["amount"] + 1 > number),
        Rule(f'{path}.day < "2025-01-0{number}"', lambda row, _: row["day"] < f"2025-01-0{number}"),
    )
    return seeded.choice(rules)


def _rule(seeded, table):
    """Most rules follow a key, since a planner runs the caller's conditions before those."""
    if seeded.random() < 0.2:
        return _on_a_column(seeded, "row")
    children = [child for child, parent in PARENTS.items() if parent == table]
    if table in PARENTS and (not children or seeded.random() < 0.6):
        parent = PARENTS[table]
        path = "row.parent"
        on_parent = _on_a_column(seeded, path)
        guard = "" if table == "entry" else f"{path} != nil and "
        return Rule(
            guard + on_parent.polar,
            lambda row, database: any(
                other["id"] == row["parent_id"] and on_parent.holds(other, database)
                for other in database[parent]
            ),
        )
    child = seeded.choice(children)
    on_child = _on_a_column(seeded, "child")
    return Rule(
        f"child in row.{_PLURALS[child]} and {on_child.polar}",
        lambda row, database: any(
            other["parent_id"] == row["id"] and on_child.holds(other, database)
            for other in database[child]
        ),
    )


def draw_twins(seeded, policy):
    """The first has harmless values. The second differs wherever the policy's view allows it."""
    first = {table: [_row(seeded, n + 1) for n in range(_ROWS_IN_A_TABLE)] for table in TABLES}
    view = policy.view(first)
    second = deepcopy(first)
    for number in range(_CHANGES):
        table = seeded.choice(TABLES)
        before = second[table]
        second[table] = _changed(seeded, table, before, new_id=_ROWS_IN_A_TABLE + 1 + number)
        if policy.view(second) != view:
            second[table] = before
    for rows in second.values():
        for row in rows:
            row["ssn"] = row["ssn"] and f"{seeded.randint(700, 799)}-55{row['ssn'][-5:]}"
            row["salary"] = seeded.choice((0, None, 2**31 - 1))
    return first, second


def _row(seeded, number):
    return {
        "id": number,
        "parent_id": seeded.randint(1, _ROWS_IN_A_TABLE),
        "owner": seeded.choice(("ann", "ann", "bob", "eve")),
        "amount": seeded.randint(1, 9),
        "label": seeded.choice(("1", "2", "3", "10", None)),
        "day": f"2025-01-0{seeded.randint(1, 7)}",
        "ssn": seeded.choice((f"536-90-{4400 + number}", None)),
        "salary": seeded.randint(1, 9),
    }


def _changed(seeded, table, rows, new_id):
    """The rows, with one added, removed or poisoned."""
    rows = list(rows)
    at = seeded.randrange(len(rows))
    kind = seeded.random()
    if kind < 0.05:
        rows.append(rows[at] | {"id": new_id})
    elif kind < 0.08 and table not in PARENTS.values() and len(rows) > 1:
        del rows[at]
    else:
        column = seeded.choice(list(_POISON))
        rows[at] = rows[at] | {column: seeded.choice(_POISON[column])}
    return rows


def script(database):
    """SQL that replaces every row."""
    statements = [f"delete from {table};" for table in reversed(TABLES)]
    for table, rows in database.items():
        values = ", ".join(f"({', '.join(map(_literal, row.values()))})" for row in rows)
        statements.append(f"insert into {table} values {values};")
    return f"begin; {' '.join(statements)} commit;"


def _literal(value):
    return "null" if value is None else repr(value)
