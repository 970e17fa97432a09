"""Checks, without changing it, that a database can take the gateway's tables."""

from sqlalchemy import Connection, NullPool, create_engine, exc, inspect, text

from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage import (
    agent_tables,
    audit_index_tables,
    document_tables,
    opt_outs,
    quotas,
    total_entries,
)
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import metadata
from doorward.tools import Pack

_DECLARE_TABLES = (
    agent_tables,
    audit_index_tables,
    document_tables,
    opt_outs,
    quotas,
    total_entries,
)
"""Importing these modules completes `metadata`."""
_VERSION_TABLE = "doorward_version"
_SETTING = "DOORWARD_DATABASE_URL"
_OWN_DATABASE = "Give the gateway a database of its own"
_OWN_SCHEMA = "a schema of its own with ?options=-csearch_path%3Ddoorward,public"
_NAME_TAKEN = ("42P07", "42710", "42723")  # SQLSTATEs: a table or an index, a type, a function.
_RIGHT_MISSING = ("42501", "25006", "3F000")  # No privilege, read-only, no schema to create in.
_SQLITE_UNUSABLE = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_PERM")
_POSTGRES_RIGHTS = text("""
SELECT current_schema() AS schema,
       trim(split_part(current_setting('search_path'), ',', 1), ' "') AS first_in_path,
       has_schema_privilege(current_schema(), 'CREATE') AS may_create,
       current_setting('transaction_read_only')::boolean AS is_read_only
""")


async def require_room(database: Database, pack: Pack | None = None) -> None:
    """Raises a `SetupError` if a name that the gateway needs is taken, or it may create nothing."""
    if not database.is_sqlite:
        await database.check_settings()
        async with database.read() as db:
            await db.run_sync(_check, pack)
        return
    # The gateway's own connections would switch somebody else's file to WAL.
    engine = create_engine(database.url.set(drivername="sqlite"), poolclass=NullPool)
    try:
        with engine.connect() as connection:
            _check(connection, pack)
    except exc.DBAPIError as error:
        raise as_setup_error(error) or error from None


def as_setup_error(error: Exception) -> SetupError | None:
    """One line for a database's error, if it means a taken name or a missing right."""
    if not isinstance(error, exc.DBAPIError):
        return None
    sqlstate = getattr(error.orig, "sqlstate", None)
    sqlite_name = getattr(error.orig, "sqlite_errorname", "")
    said = str(error.orig).partition("\n")[0].rpartition("'>: ")[2]  # After asyncpg's class.
    if sqlstate in _NAME_TAKEN or (sqlite_name and "already " in said):
        return SetupError(f"Check {_SETTING}: {said}. Rename it, or use another database.")
    if sqlstate in _RIGHT_MISSING or sqlite_name.startswith(_SQLITE_UNUSABLE):
        return SetupError(f"Check {_SETTING}: {said}. The gateway keeps its own tables there.")
    return None


def _check(connection: Connection, pack: Pack | None) -> None:
    inspector = inspect(connection)
    is_sqlite = connection.dialect.name == "sqlite"
    schema = inspector.default_schema_name
    own = {*metadata.tables, _VERSION_TABLE}
    if pack:
        _check_pack(pack, own, schema, is_sqlite=is_sqlite)
    # These are listed first, since another worker may be creating the gateway's tables.
    present = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
    if inspector.has_table(_VERSION_TABLE):
        return
    if not is_sqlite:
        _check_rights(connection)
    if taken := [name for name in present if _folded(name, is_sqlite=is_sqlite) in own]:
        advice = _OWN_DATABASE if is_sqlite else f"{_OWN_DATABASE}, or {_OWN_SCHEMA}"
        raise SetupError(
            f"Check {_SETTING}: it already has {', '.join(taken)}, "
            f"and the gateway needs that name for a table. {advice}."
        )


def _check_pack(pack: Pack, own: set[str], schema: str | None, *, is_sqlite: bool) -> None:
    if pack.migrations and f"{pack.name}_version" == _VERSION_TABLE:
        raise SetupError(f"A pack cannot be named {pack.name}: {_VERSION_TABLE} is the gateway's.")
    for declared in {row.table.metadata for row in pack.database_rows}:
        for table in declared.tables.values():
            if table.schema in (None, schema) and _folded(table.name, is_sqlite=is_sqlite) in own:
                advice = "Rename it"
                if not is_sqlite:
                    advice += f", or name its schema and give the gateway {_OWN_SCHEMA}"
                raise SetupError(
                    f"The {pack.name} pack's table {table.name} has the name of one of the "
                    f"gateway's. {advice}."
                )


def _check_rights(connection: Connection) -> None:
    found = connection.execute(_POSTGRES_RIGHTS).one()
    if found.is_read_only:
        problem = "this connection is read-only"
    elif found.first_in_path.lower() not in ("$user", (found.schema or "").lower()):
        # PostgreSQL would skip it, and create the tables in the next schema.
        problem = f"the schema {found.first_in_path} is missing, or closed to this user"
    elif not found.may_create:
        problem = f"this user may not create tables in the schema {found.schema or 'public'}"
    else:
        return
    raise SetupError(f"Check {_SETTING}: {problem}. The gateway keeps its own tables there.")


def _folded(name: str, *, is_sqlite: bool) -> str:
    return name.lower() if is_sqlite else name
