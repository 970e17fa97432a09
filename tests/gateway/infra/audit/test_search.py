"""The index finds what a reading of every record would find."""

import asyncio
import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text

from doorward.gateway.infra.audit import index, search
from doorward.gateway.infra.audit.filters import Filter
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.storage.console_pool import CONNECTIONS
from doorward.gateway.infra.storage.tables import audit_logs

ENDLESS = "with recursive n(i) as (select 1 union all select i from n) select count(*) from n"
ACTORS = ["con@x", "Con@X", "subcon@x", "émile@x", None]


def trail(rng, now):
    """Workers' clocks differ, so the times are not quite in order."""
    for seq in range(1000, 1300):
        details = rng.choice([{"tool": "get_a"}, {"tool": "Get_b"}, {"tool": "put"}, {}])
        yield {
            "seq": seq,
            "id": str(seq),
            "at": now - timedelta(seconds=(1300 - seq) * 50 + rng.uniform(0, 200)),
            "org_id": rng.choice(["77", "77", "78", None]),
            "actor": rng.choice(ACTORS),
            "action": rng.choice(["tool.call", "tool.send"]),
            "outcome": rng.choice(["allowed", "denied"]),
            "new_value": json.dumps(details, separators=(",", ":")),
            "hash": "",
        }


def matches(row, wanted):
    tool = json.loads(row["new_value"]).get("tool", "").lower()
    return (
        row["org_id"] == "77"
        and wanted.action in (None, row["action"])
        and wanted.outcome in (None, row["outcome"])
        and (not wanted.actor or wanted.actor.lower() == (row["actor"] or "").lower())
        and tool.startswith(wanted.tool or "")
        and (not wanted.since or row["at"] >= wanted.since)
        and (not wanted.until or row["at"] < wanted.until)
        and row["seq"] < (wanted.before or 2000)
    )


async def test_pages_exports_and_charts_agree_with_the_records(office, monkeypatch):
    monkeypatch.setattr(index, "NEAR", 5)
    monkeypatch.setattr(search, "_PAGE", 4)
    monkeypatch.setattr(search, "_EXPORT_PAGE", 15)
    rng = random.Random(1)
    rows = list(trail(rng, datetime.now(UTC)))
    pool = office.gateway.console_pool
    async with office.gateway.database.write() as db:
        await db.execute(audit_logs.insert().values(rows[:250]))
        await db.execute(audit_logs.insert(), rows[250:])

    for _ in range(20):
        given = {
            "action": "tool.call",
            "outcome": "denied",
            "actor": rng.choice(["CON@x", "Émile@x", "con"]),
            "tool": rng.choice(["get_", "put"]),
            "since": rng.choice(rows[:150])["at"],
            "until": rng.choice(rows[100:])["at"],
            "before": rng.randrange(1000, 1300),
        }
        wanted = Filter(**dict(rng.sample(sorted(given.items()), rng.randrange(1, 4))))
        expected = [row["seq"] for row in rows if matches(row, wanted)]
        page = await search.page(pool, 77, wanted)
        assert [one.seq for one in page.items if one.seq >= 1000] == expected[::-1][:4], wanted
        exported = [one.seq async for one in search.every(pool, 77, wanted) if one.seq >= 1000]
        assert exported == expected, wanted

    for hours, actor in ((2, None), (24, "CON@x")):
        buckets = await search.denials(pool, 77, hours, actor)
        for bucket in buckets:
            end = bucket.start + timedelta(hours=hours) / 24
            wanted = Filter(action="tool.call", actor=actor, since=bucket.start, until=end)
            outcomes = [row["outcome"] for row in rows if matches(row, wanted)]
            assert (bucket.calls, bucket.denied) == (len(outcomes), outcomes.count("denied"))
    assert await search.actors(pool, 77, "CON") == ["con@x", "subcon@x"]
    assert await search.actors(pool, 79, "con") == []


async def test_slow_searches_are_stopped_and_hold_none_of_the_gates_connections(
    office, monkeypatch
):
    pool = office.gateway.console_pool
    monkeypatch.setattr(pool, "seconds", 0.2)
    searches = [asyncio.create_task(pool.execute(text(ENDLESS))) for _ in range(40)]
    await asyncio.sleep(0.05)
    assert pool.engine.pool.checkedout() <= CONNECTIONS
    assert await office.sql("select 1") == [(1,)]
    refusals = await asyncio.gather(*searches, return_exceptions=True)
    assert all(isinstance(refusal, Refusal) for refusal in refusals)
    assert {refusal.message.partition(".")[0] for refusal in refusals} == {
        "The console is busy",
        "That search took too long",
    }
    monkeypatch.undo()
    assert (await pool.execute(text("select 1"))).scalar() == 1


def test_a_date_alone_is_that_whole_day():
    wanted = Filter(since="2026-03-01", until="2026-03-01")
    assert wanted.since == datetime(2026, 3, 1, tzinfo=UTC)
    assert wanted.until == datetime(2026, 3, 2, tzinfo=UTC)
    for unreadable in ("2026", "2026-02-30", "yesterday", "2026-03-01T09:00"):
        with pytest.raises(ValueError, match="since"):
            Filter(since=unreadable)
