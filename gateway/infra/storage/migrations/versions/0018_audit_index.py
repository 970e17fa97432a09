# ruff: noqa: S608 - every part of this SQL is a constant of this file
"""The console's index of the audit trail, and the triggers that keep it."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_KEY = "org_id, actor, topic, action, outcome"
_NEW_ROW = (
    "(SELECT new.seq AS seq, new.at AS at, new.org_id AS org_id, new.actor AS actor, "
    "new.action AS action, new.outcome AS outcome, new.new_value AS new_value)"
)


def upgrade() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    _create_tables()
    for name, where in (("resource", "resource_id IS NOT NULL"), ("held", "outcome = 'pending'")):
        op.create_index(
            f"ix_audit_logs_{name}",
            "audit_logs",
            ["resource_type", "resource_id", "seq"],
            postgresql_where=sa.text(where),
            sqlite_where=sa.text(where),
        )
    for statement in _add("audit_logs", on_sqlite):
        op.get_bind().exec_driver_sql(statement)
    for statement in _sqlite_triggers() if on_sqlite else _postgresql_triggers():
        op.get_bind().exec_driver_sql(statement)


def _create_tables() -> None:
    op.create_table(
        "doorward_audit_series",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in _KEY.split(", ")),
        sa.Index("ix_doorward_audit_series_actor", *_KEY.split(", "), unique=True),
        sa.Index("ix_doorward_audit_series_action", "org_id", "action", "outcome", "topic"),
    )
    op.create_table(
        "doorward_audit_members",
        sa.Column("series_id", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    counts = ("calls", "denied", "first_seq", "last_seq")
    op.create_table(
        "doorward_audit_periods",
        sa.Column("org_id", sa.Text, primary_key=True),
        sa.Column("actor", sa.Text, primary_key=True),
        sa.Column("seconds", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counts),
        sqlite_with_rowid=False,
    )


def _sqlite_triggers() -> list[str]:
    add = "; ".join(_add(_NEW_ROW, on_sqlite=True))
    remove = _remove(_NEW_ROW.replace("new.", "old."), on_sqlite=True)
    return [
        f"CREATE TRIGGER audit_index_add AFTER INSERT ON audit_logs BEGIN {add}; END",
        f"CREATE TRIGGER audit_index_remove AFTER DELETE ON audit_logs BEGIN {remove}; END",
    ]


def _postgresql_triggers() -> list[str]:
    """They run once for a statement, so that a bulk load updates each period once."""
    statements = []
    for name, event, rows, body in (
        ("audit_index_add", "INSERT", "NEW", "; ".join(_add("changed", on_sqlite=False))),
        ("audit_index_remove", "DELETE", "OLD", _remove("changed", on_sqlite=False)),
    ):
        statements += [
            # A plan is kept for the session, and may have been made while the tables were empty.
            f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
            f"SET enable_seqscan = off SET jit = off AS $$ BEGIN {body}; RETURN NULL; END $$",
            f"CREATE TRIGGER {name} AFTER {event} ON audit_logs "
            f"REFERENCING {rows} TABLE AS changed EXECUTE FUNCTION {name}()",
        ]
    return statements


def _keyed(source: str, on_sqlite: bool) -> str:
    """The records with their keys. Details are read as text, so that damage raises no error."""
    find = "instr" if on_sqlite else "strpos"
    topics = ""
    for name in ("tool", "class"):
        opening = f'{{"{name}":"'
        rest = f"substr(new_value, {len(opening) + 1}, 200)"
        topics += f"""WHEN substr(new_value, 1, {len(opening)}) = '{opening}'
            THEN '{name}:' || lower(substr({rest}, 1, {find}({rest} || '"', '"') - 1)) """
    unix = "strftime('%s', substr(at, 1, 19))" if on_sqlite else "floor(extract(epoch FROM at))"
    return f"""(
        SELECT seq, coalesce(org_id, '') AS org_id, action, outcome,
            lower(substr(coalesce(actor, ''), 1, 320)) AS actor,
            CASE {topics} ELSE '' END AS topic, coalesce(CAST({unix} AS bigint), 0) AS unix
        FROM {source} AS given
    ) AS record"""


def _membership(source: str, on_sqlite: bool) -> str:
    same = " AND ".join(f"s.{name} = record.{name}" for name in _KEY.split(", "))
    series_id = f"(SELECT id FROM doorward_audit_series AS s WHERE {same})"
    return f"SELECT {series_id}, seq FROM {_keyed(source, on_sqlite)}"


def _add(source: str, on_sqlite: bool) -> list[str]:
    records = _keyed(source, on_sqlite)
    least, greatest = ("min", "max") if on_sqlite else ("least", "greatest")
    is_call = "CAST(action = 'tool.call' AS integer)"
    is_denied = "CAST(action = 'tool.call' AND outcome = 'denied' AS integer)"
    counts = f"{is_call}, {is_denied}, seq, seq"
    kept = "doorward_audit_periods"
    distinct = ""
    grouping = ""
    if not on_sqlite:  # PostgreSQL lets a statement update a row only once.
        counts = f"sum({is_call}), sum({is_denied}), min(seq), max(seq)"
        distinct = "DISTINCT"
        grouping = "GROUP BY 1, 2, 3, 4"
    return [
        f"""INSERT INTO doorward_audit_series ({_KEY})
        SELECT {distinct} {_KEY} FROM {records} WHERE true ON CONFLICT DO NOTHING""",
        f"""INSERT INTO doorward_audit_members {_membership(source, on_sqlite)}
        WHERE true ON CONFLICT DO NOTHING""",
        f"""INSERT INTO doorward_audit_periods
        SELECT org_id, CASE WHEN own THEN actor ELSE '' END, seconds, unix - unix % seconds,
            {counts}
        FROM {records}, (
            SELECT 150 AS seconds, false AS own UNION ALL SELECT 3600, false
            UNION ALL SELECT 150, true UNION ALL SELECT 3600, true
        ) AS kind
        WHERE NOT own OR (actor <> '' AND action = 'tool.call') {grouping}
        ON CONFLICT (org_id, actor, seconds, start) DO UPDATE SET
            calls = {kept}.calls + excluded.calls,
            denied = {kept}.denied + excluded.denied,
            first_seq = {least}({kept}.first_seq, excluded.first_seq),
            last_seq = {greatest}({kept}.last_seq, excluded.last_seq)""",
    ]


def _remove(source: str, on_sqlite: bool) -> str:
    """The counts of archived records stay."""
    gone = _membership(source, on_sqlite)
    if on_sqlite:
        return f"DELETE FROM doorward_audit_members WHERE (series_id, seq) = ({gone})"
    return f"DELETE FROM doorward_audit_members WHERE (series_id, seq) IN ({gone})"
