from datetime import UTC, datetime

from doorward.gateway.agents import retention
from doorward.gateway.gate.proposals.table import AWAITING_APPROVAL
from doorward.gateway.infra.storage.document_tables import store
from doorward.gateway.infra.storage.tables import proposals
from tests.support import office


async def test_prune_keeps_an_upload_until_its_owners_proposal_has_ended(new_world):
    rule = 'needs_confirmation(_a, call: Call) if call.tool = "careless_write";'
    world = await new_world(pack=office.pack, policy={"policies.polar": lambda text: text + rule})
    database = world.gateway.database
    await world.propose("ann", "careless_write")
    [(owner,)] = await world.sql(f"select owner from {proposals.name}")
    async with database.write() as db:
        for uploader in (owner, "someone else"):
            await store(db, [["The bond."]], org_id="1", owner=uploader, title="Bond")

    async def pruned_after(**changes):
        async with database.write() as db:
            await db.execute(proposals.update().values(**changes))
        return await retention.prune(database, datetime.now(UTC))

    assert await pruned_after(state="pending") == {"unconfirmed uploads": 1}
    assert await pruned_after(state=AWAITING_APPROVAL) == {}
    assert await pruned_after(expires_at=datetime.now(UTC)) == {"unconfirmed uploads": 1}
