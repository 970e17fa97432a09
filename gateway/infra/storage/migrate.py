"""Brings a database's tables up to date."""

import os
import re
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.preflight import as_setup_error, require_room
from doorward.tools import Pack

_SCRIPTS = Path(__file__).with_name("migrations")
_REVISION = re.compile(rb"""^revision\b[^=\n]*= *["'](\w+)["']\s*$""", re.MULTILINE)
_PARENT = re.compile(rb"""^down_revision\b[^=\n]*= *["'](\w+)["']\s*$""", re.MULTILINE)
_APPEND_NOTHING = "INSERT INTO audit_logs SELECT * FROM audit_logs WHERE false"
"""This fails for a role that can only read, even when there is nothing to migrate."""


async def migrate(database: Database, pack: Pack) -> None:
    """Run the gateway's and the pack's migrations in one transaction, one worker at a time."""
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
    scripts = [path.read_bytes() for path in versions.glob("*.py") if path.stem != "__init__"]
    revisions = [_REVISION.findall(script) for script in scripts]
    if not scripts or any(len(found) != 1 for found in revisions):
        return False
    parents = {parent for script in scripts for parent in _PARENT.findall(script)}
    heads = [revision.decode() for (revision,) in revisions if revision not in parents]
    stored = connection.execute(select(table(version_table, column("version_num"))))
    return heads == stored.scalars().all()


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
