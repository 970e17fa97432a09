import json
from importlib import import_module

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

MIGRATION = "doorward.gateway.infra.storage.migrations.versions.0016_labels_and_links"


def test_stored_records_gain_their_links_and_a_damaged_one_stops_nothing():
    stored = [
        (1, "held", "Task", "12", "{}"),
        (2, "asked", "proposal", "p", json.dumps({"decision_ids": ["held"]})),
        (3, "damaged", None, None, '{"confirms"'),
        (4, "ran", "Task", "12", json.dumps({"confirms": "held", "run": "r"})),
    ]
    engine = sa.create_engine("sqlite://", poolclass=sa.NullPool)
    with engine.begin() as db:
        run = db.exec_driver_sql
        run("create table audit_logs (seq, id, resource_type, resource_id, new_value)")
        run("insert into audit_logs values (?, ?, ?, ?, ?)", stored)
        with Operations.context(MigrationContext.configure(db)):
            import_module(MIGRATION).upgrade()
        links = set(run("select key, record_id from doorward_audit_links"))
    assert links == {("held", "asked"), ("p", "asked"), ("held", "ran"), ("r", "ran")}
