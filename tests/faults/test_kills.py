import asyncio
import os
import re
import signal
import sys
import time
from random import Random

import httpx

from tests.faults.processes import remote
from tests.support import office

WRITES, AT_ONCE = 200, 20
RESPAWNING = (sys.executable, "-m", "tests.faults.respawning")


async def confirmed(server, proposal):
    try:
        response = await server.settle(*proposal)
    except httpx.TransportError:
        return False
    assert response.status_code == 200, response.text
    return True


async def written(server):
    """The texts of the notes that were added, each with one record and a closed proposal."""
    notes = dict(await server.sql("select id, text from notes where id > 4"))
    records = [r for r in await server.audit("tool.call") if r["reason"] == "confirmed"]
    changed = [int(re.search(r"\d+", row)[0]) for record in records for row in record["changed"]]
    assert sorted(changed) == sorted(notes)
    assert await server.sql("select count(*) from doorward_proposals where state = 'done'") == [
        (len(notes),)
    ]
    assert len(set(notes.values())) == len(notes)
    return set(notes.values())


async def test_a_kill_at_any_moment_loses_no_confirmed_write_and_repeats_none(
    seeded, scripted_model, tmp_path
):
    random, cut_off = Random(0), 0
    async with remote(
        tmp_path, scripted_model, await seeded(office.pack), command=RESPAWNING
    ) as server:
        await server.ready()
        # A folder for each write, or one confirmation would make the next proposal stale.
        await add_folders(server)
        for first in range(0, WRITES, AT_ONCE):
            proposals = {}
            for number in range(first, first + AT_ONCE):
                user, text = ("ann", "rex")[number % 2], f"Note {number:03}"
                asked = {"folder_id": f"Folder {number:03}", "text": text}
                proposals[text] = user, await server.propose(user, "add_note", **asked)

            tries = [asyncio.create_task(confirmed(server, p)) for p in proposals.values()]
            began, answered = time.monotonic(), asyncio.as_completed(tries)
            for _ in range(count := random.randrange(1, AT_ONCE // 2)):
                await next(answered)
            # The pace is measured, so the kill falls inside a write on a machine of any speed.
            await asyncio.sleep(random.random() * (time.monotonic() - began) / (count + 3))
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
            outcomes = dict(zip(proposals, await asyncio.gather(*tries), strict=True))
            acknowledged = {text for text, done in outcomes.items() if done}
            cut_off += AT_ONCE - len(acknowledged)
            await server.ready()
            assert acknowledged <= await written(server)

            for text in proposals.keys() - acknowledged:  # As a client would.
                assert await confirmed(server, proposals[text])
        assert await written(server) == {f"Note {number:03}" for number in range(WRITES)}
        assert await server.chain_length() >= 2 * WRITES
    assert cut_off > 0


async def add_folders(server):
    owners = [{"org_id": 1, "owner_id": 1}, {"org_id": 2, "owner_id": 4}]
    folders = [owners[n % 2] | {"title": f"Folder {n:03}"} for n in range(WRITES)]
    async with server.gateway.database.write() as db:
        await db.execute(office.Folder.__table__.insert(), folders)
