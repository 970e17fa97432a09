"""Reads the tables and views that a database's role may read. It changes nothing."""

from sqlalchemy import exc

from doorward.gateway.backends.database.connections import ServiceDatabase, Unreachable
from doorward.gateway.backends.database.schema.found import FoundSchema
from doorward.gateway.backends.database.schema.postgres import read_postgres
from doorward.gateway.backends.database.schema.sqlite import read_sqlite
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.catalog.database import DatabasePin, TablePin
from doorward.gateway.policy.catalog.database_names import name_tables

_READERS = {"postgresql": read_postgres, "sqlite": read_sqlite}


async def read_schema(database: ServiceDatabase) -> FoundSchema:
    """Raises a `SetupError`, which quotes no part of a PostgreSQL URL."""
    if database.file and not database.file.is_file():
        raise SetupError(f"Check {database.setting}: there is no file {database.file}.")
    try:
        async with database.reading() as connection:
            found = await connection.run_sync(_READERS[database.dialect])
    except Unreachable as error:
        raise SetupError(f"Check {database.setting}: {error.problem}.") from None
    except exc.DBAPIError as error:
        message = f"Check {database.setting}: its schema cannot be read ({error.orig})."
        raise SetupError(message) from None
    if found.definitions:
        from doorward.gateway.backends.database.schema.lineage import with_origins

        found.tables = with_origins(found)
    places = {(table.schema_name, table.name) for table in found.tables}
    found.tables = [_with_usable_keys(table, places) for table in found.tables]
    return found


async def reflect(url: str) -> DatabasePin:
    """The pin of all that can be pinned in a database."""
    database = ServiceDatabase(url, "the database's URL")
    try:
        found = await read_schema(database)
    finally:
        await database.close()
    return DatabasePin(dialect=found.dialect, tables=name_tables(found.tables))


def _with_usable_keys(table: TablePin, places: set[tuple[str, str]]) -> TablePin:
    """Drops each key that has a column, or leads to a table, which cannot be pinned."""
    columns = table.columns_by_name.keys()
    foreign_keys = {
        key
        for key in table.foreign_keys
        if columns >= set(key.columns) and (key.target_schema, key.target_table) in places
    }
    usable = {
        "key": table.key if columns >= set(table.key) else (),
        "foreign_keys": tuple(sorted(foreign_keys, key=lambda key: tuple(dict(key).values()))),
    }
    return table.model_copy(update=usable)
