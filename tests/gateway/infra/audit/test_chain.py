import asyncio
import json
import logging
from datetime import timedelta

import pytest
from sqlalchemy.exc import DBAPIError

from doorward.gateway.infra.audit import monitor
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.audit.verify import BrokenChain
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.telemetry.logs import REQUESTS, JsonLines
from tests.support.audit import tamper, verify

KEYS = Keys("k" * 40)


async def test_four_writers_make_one_chain_and_a_checkpoint_exposes_a_cut(office, new_world):
    writers = [office, *[await new_world(like=office) for _ in range(3)]]
    await asyncio.gather(
        *(w.call("ann", tool) for w in writers for tool in ["list_notes", "careless_write"] * 5)
    )
    database = office.gateway.database
    saved = await verify(database, KEYS)
    assert saved.seq == 40
    await tamper(office, "delete from audit_logs where seq > 38")
    assert (await verify(database, KEYS)).seq == 38
    with pytest.raises(BrokenChain, match="cut: it had 40 records, and has 38"):
        await verify(database, KEYS, saved)
    for _ in range(3):
        await office.call("ann", "list_notes")
    with pytest.raises(BrokenChain, match="rewritten at or before record 40"):
        await verify(database, KEYS, saved)
    with pytest.raises(BrokenChain, match="checkpoint was changed"):
        await verify(database, KEYS, saved.model_copy(update={"seq": 38}))


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("update audit_logs set outcome = 'allowed' where seq = 2", "Record 2 was changed"),
        ("update audit_logs set at = '2001-01-01 00:00:00' where seq = 1", "Record 1 was changed"),
        ("delete from audit_logs where seq = 2", "Record 2 is missing"),
    ],
)
async def test_the_trail_is_append_only_and_shows_tampering(office, statement, finding):
    for _ in range(3):
        await office.call("ann", "total_budget")
    with pytest.raises(DBAPIError, match="append-only"):
        await office.sql(statement)
    await tamper(office, statement)
    with pytest.raises(BrokenChain, match=finding):
        await verify(office.gateway.database, KEYS)


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_the_console_checks_a_slice_at_a_time_and_returns_to_old_records(office, monkeypatch):
    monkeypatch.setattr(monitor, "_SLICE", 2)
    monkeypatch.setattr(monitor, "_FRESH", timedelta(0))
    monkeypatch.setattr(monitor, "_FRESH_WHILE_BEHIND", timedelta(0))
    database = office.gateway.database
    await Trail(database).record(*(Record.of_gateway("test", ("row", None), {}) for _ in range(7)))
    chain = monitor.Chain(database, KEYS)
    assert [(await chain.state()).checked_through for _ in range(4)] == [2, 4, 6, 7]
    await tamper(office, "update audit_logs set at = 'never' where seq = 5")
    changed = "Record 5 was changed."
    assert [(await chain.state()).problem for _ in range(3)] == [None, changed, changed]
    await tamper(office, "delete from audit_logs where seq > 4")
    assert "cut: it had 7 records, and has 4" in (await chain.state()).problem


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_decisions_log_line_names_who_asked(office, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger(REQUESTS), "disabled", False)
    with caplog.at_level(logging.INFO, REQUESTS):
        await office.call("ann", "list_notes")
    [logged] = [one for one in caplog.records if one.message == "decision"]
    [record] = await office.sql("select actor, actor_id, org_id from audit_logs")
    line = json.loads(JsonLines().format(logged))
    assert (line["user"], line["user_id"], line["org_id"]) == tuple(record)
    logged.fields["user"] = "a\n\r\u2028\x1b"
    assert JsonLines().format(logged).isprintable()
