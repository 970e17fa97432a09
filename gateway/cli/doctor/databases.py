"""Checks each service's database: that it answers, and that its role can only read."""

from collections.abc import AsyncIterator
from typing import Literal

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.backends.database.connections import (
    ServiceDatabase,
    ServiceDatabases,
    Unreachable,
)
from doorward.gateway.backends.database.schema.drift import drift_report
from doorward.gateway.cli.doctor.write_rights import missing_rights
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool

Finding = tuple[Literal["ok", "warn", "FAIL"], str]

_USER_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
_WRITES = "can write to tables"
_POWERS = {
    "is a superuser": "SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(oid, 'MEMBER')",
    "can create roles or databases": (
        "SELECT FROM pg_roles WHERE (rolcreaterole OR rolcreatedb) AND pg_has_role(oid, 'MEMBER')"
    ),
    "can reach the server's files": (
        "SELECT FROM pg_roles WHERE rolname ~ '^pg_.*_server_' AND pg_has_role(oid, 'MEMBER')"
    ),
    _WRITES: f"""
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE {_USER_SCHEMA} AND c.relkind IN ('r', 'p', 'v', 'f') AND (
            has_table_privilege(c.oid, 'DELETE, TRUNCATE, TRIGGER')
            OR has_any_column_privilege(c.oid, 'INSERT, UPDATE')
            OR pg_has_role(c.relowner, 'MEMBER'))""",
    "can create tables": f"""
        SELECT FROM pg_namespace n WHERE {_USER_SCHEMA} AND (has_schema_privilege(n.oid, 'CREATE')
            OR has_database_privilege(current_database(), 'CREATE'))""",
}
_GATEWAY_TABLE = {
    "postgresql": "SELECT FROM pg_class WHERE relname = 'doorward_version'",
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'doorward_version'",
}


async def findings(settings: Settings, policy: Policy) -> AsyncIterator[Finding]:
    databases = ServiceDatabases(settings)
    try:
        databases.check(policy)
        for service in policy.databases:
            for state, text in await _examine(settings, policy, service, databases.get(service)):
                yield state, f"{service}: {text}"
    except SetupError as error:
        yield "FAIL", str(error)
    finally:
        await databases.aclose()


async def _examine(
    settings: Settings, policy: Policy, service: str, database: ServiceDatabase
) -> list[Finding]:
    has_writes = any(
        isinstance(tool, DatabaseTool) and tool.service == service and tool.writes
        for tool in policy.pack.tools
    )
    powers = []
    found: list[Finding] = []
    try:
        async with database.reading() as db:
            is_own = await _finds(db, _GATEWAY_TABLE[database.dialect])
            if database.dialect == "postgresql":
                powers = [power for power, query in _POWERS.items() if await _finds(db, query)]
                found += [("FAIL", text) async for text in missing_rights(db, policy, service)]
    except Unreachable as error:
        return [("FAIL", f"Check {database.setting}: {error.problem}.")]
    if is_own or settings.variables[database.setting] == settings.database_url:
        text = (
            f"{database.setting} is the gateway's own database, where a rule could open the audit "
            "trail to queries. Give the gateway a database of its own."
        )
        found.append(("warn", text))
    if drift := await drift_report(database, policy.databases[service].pin):
        found.append(("warn", drift))
    if has_writes:
        if needless := [power for power in powers if power != _WRITES]:
            text = (
                f"Its role can do more than its tools need: it {', '.join(needless)}. "
                f"Put a role that can only read and change rows in {database.setting}."
            )
            found.append(("warn", text))
    elif powers:
        text = (
            f"Its role can do more than read: it {', '.join(powers)}. "
            f"Put a role that has only SELECT in {database.setting}."
        )
        found.append(("warn", text))
    return found or [("ok", "It answers." if has_writes else "It answers, and is only read.")]


async def _finds(db: AsyncConnection, query: str) -> bool:
    return bool((await db.exec_driver_sql(f"SELECT EXISTS ({query})")).scalar())
