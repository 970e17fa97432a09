"""Brings a database's tables up to date."""

import ast
import os
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.preflight import as_setup_error, require_room
from doorward.tools import Pack

_SCRIPTS = Path(__file__).with_name("migrations")
_APPEND_NOTHING = "INSERT INTO audit_logs SELECT * FROM audit_logs WHERE false"
"""This fails for a role that can only read, even when there is nothing to migrate."""


async def migrate(database: Database, pack: Pack) -> None:
    """Runs the gateway's and the pack's migrations in one transaction, one worker at a time."""
    await require_room(database, pack)
    try:
        async with database.write("schema") as connection:
            for name, versions in _folders(pack).items():
                if not await connection.run_sync(_is_current, name, versions):
                    await connection.run_sync(_upgrade, name, versions)
            await connection.exec_driver_sql(_APPEND_NOTHING)
    except DBAPIError as error:
        raise as_setup_error(error) or error from None


def histories(pack: Pack) -> dict[str, set[str]]:
    """For each version table, the versions that this release can open."""
    from alembic.script import ScriptDirectory

    known = {}
    for name, versions in _folders(pack).items():
        scripts = ScriptDirectory(_SCRIPTS, version_locations=[versions])
        known[f"{name}_version"] = {script.revision for script in scripts.walk_revisions()}
    return known


def _folders(pack: Pack) -> dict[str, Path]:
    own = {"doorward": _SCRIPTS / "versions"}
    return own | {pack.name: pack.migrations} if pack.migrations else own


def _is_current(connection: Connection, name: str, versions: Path) -> bool:
    """Whether the tables are plainly at the last version, so that Alembic need not be loaded."""
    version_table = f"{name}_version"
    if not inspect(connection).has_table(version_table):
        return False
    scripts = [_constants(path) for path in versions.glob("*.py") if path.stem != "__init__"]
    parents = {script.get("down_revision") for script in scripts}
    revisions = [script.get("revision") for script in scripts]
    if not revisions or None in revisions:
        return False
    heads = [revision for revision in revisions if revision not in parents]
    stored = connection.execute(select(table(version_table, column("version_num"))))
    return heads == stored.scalars().all()


def _constants(script: Path) -> dict[str, object]:
    """The constants that a script assigns. Running it, as Alembic does, would import Alembic."""
    found: dict[str, object] = {}
    for statement in ast.parse(script.read_bytes(), script).body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(value)):
                found[name] = value
            case ast.AnnAssign(ast.Name(name), _, ast.Constant(value)):
                found[name] = value
    return found


def _upgrade(connection: Connection, name: str, versions: Path) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection, "version_table": f"{name}_version"})
    config.set_main_option("path_separator", "newline")
    for option, path in (("script_location", _SCRIPTS), ("version_locations", versions)):
        config.set_main_option(option, os.fspath(path).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise SetupError(f"The {name} tables come from a newer release: {error}") from None
