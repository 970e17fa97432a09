"""Finds the rights that a PostgreSQL role lacks for the writes that are declared."""

from collections.abc import AsyncIterator

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.backends.database.writes.errors import RIGHTS
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool

# A table or a column that is gone gives no row here. It is reported as drift.
_LACKS = text("""
    SELECT 1 FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE n.nspname = :schema AND c.relname = :table AND NOT CASE CAST(:right AS text)
        WHEN 'DELETE' THEN has_table_privilege(c.oid, :right)
        ELSE a.attname <> ALL(:columns) OR has_column_privilege(c.oid, a.attnum, :right) END
    LIMIT 1""")


async def missing_rights(db: AsyncConnection, policy: Policy, service: str) -> AsyncIterator[str]:
    for tool in policy.pack.tools:
        if isinstance(tool, DatabaseTool) and tool.service == service and tool.row:
            pin = tool.row.pin
            right = RIGHTS[tool.operation]
            values = {"schema": pin.schema_name, "table": pin.name, "right": right}
            if await db.scalar(_LACKS, values | {"columns": list(tool.columns)}):
                table = f"{pin.schema_name}.{pin.name}"
                yield f"Its role lacks the {right} right on {table}, which {tool.name} needs."
