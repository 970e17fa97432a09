"""Fills an empty database with a pack's demo data."""

from datetime import UTC, datetime

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from doorward.gateway.backends.documents.chunks import by_page
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage import document_tables
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs, facts, holds_demo_data
from doorward.tools import Pack


async def seed_once(database: Database, pack: Pack) -> None:
    """Seeds the database unless it is seeded already. One that holds real data is refused."""
    if pack.demo is None:
        raise SetupError(f"The pack {pack.name} has no demo data.")
    async with database.write("schema") as connection:
        if await holds_demo_data(connection):
            return
        for table in (audit_logs, *(row.table for row in pack.rows)):
            if await connection.scalar(select(select(table).exists())):
                raise SetupError(
                    "This database holds real data, and the demo lets anyone sign in. "
                    "Give the demo its own DOORWARD_DATA_DIR or DOORWARD_DATABASE_URL."
                )
        now = datetime.now(UTC)
        async with AsyncSession(connection, join_transaction_mode="rollback_only") as session:
            await pack.demo.seed(session, now)
            await session.commit()
        for org, row, title, text in pack.demo.documents:
            await document_tables.store(
                connection, by_page(text), org_id=str(org), owner="", document=str(row), title=title
            )
        await connection.execute(facts.insert().values(name="demo", value=now.isoformat()))
