"""`doorward backup` and `doorward restore`."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from sqlalchemy.exc import DBAPIError

from doorward.gateway.cli.database import stored
from doorward.gateway.infra.backups import postgresql, sqlite
from doorward.gateway.infra.backups.common import BackupError
from doorward.gateway.infra.keys import SECRET_KEY
from doorward.gateway.infra.settings import Settings, SetupError, load_settings
from doorward.gateway.infra.storage.database import Database, open_database
from doorward.gateway.infra.storage.preflight import require_room

_KINDS = {sqlite.MAGIC: "SQLite", postgresql.MAGIC: "PostgreSQL"}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write all stored data to FILE. The gateway can keep running.

    An earlier backup in FILE is replaced once the new one is whole.
    """
    with _explained(f"No backup was written to {file}."):
        database = asyncio.run(_existing(load_settings()))
        if database.is_sqlite:
            sqlite.back_up(_file_of(database), file)
        else:
            postgresql.back_up(database.libpq_url, file)
    click.echo(f"Wrote {file}. It is not encrypted, and holds neither secrets nor policy files.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Replace all stored data with the backup in FILE. Stop the gateway first.

    The data that is replaced is kept as before-restore-TIME, beside a SQLite database or in
    DOORWARD_DATA_DIR. A database that is in use is refused, as is a backup that is damaged, from
    a newer release or for the other kind of database. A failed restore exits 2 and changes
    nothing.
    """
    settings = load_settings()
    pack = settings.load_pack()
    database = open_database(settings)
    with _explained("Nothing was restored."):
        _require_kind(file, "SQLite" if database.is_sqlite else "PostgreSQL")
        if database.is_sqlite:
            kept = sqlite.restore(_file_of(database), file, pack)
        else:
            asyncio.run(_require_room(database))
            settings.make_data_dir()
            kept = postgresql.restore(database.libpq_url, file, pack, settings.data_dir)
    click.echo(f"Restored {file}.")
    if kept:
        click.echo(f"The data that it replaced is in {kept}. Delete that when you are sure.")
    click.echo("Users, roles and suspensions are as they were then. Check `doorward user list`.")
    click.echo(f"With the same {SECRET_KEY}, run `doorward audit verify --checkpoint FILE`.")


async def _existing(settings: Settings) -> Database:
    """The database, closed again, once it is known to hold a gateway's data."""
    async with stored(settings) as (database, _):
        return database


async def _require_room(database: Database) -> None:
    """A restore drops the tables with the gateway's names, so they must be the gateway's."""
    try:
        await require_room(database)
    finally:
        await database.close()


def _file_of(database: Database) -> Path:
    return Path(database.url.database or "").resolve()


def _require_kind(file: Path, wanted: str) -> None:
    with file.open("rb") as stream:
        start = stream.read(16)
    kind = next((name for magic, name in _KINDS.items() if start.startswith(magic)), None)
    if kind is None:
        raise BackupError(f"{file} is not a backup that `doorward backup` writes.")
    if kind != wanted:
        raise BackupError(f"{file} is a backup of {kind}, and this gateway uses {wanted}.")


@contextmanager
def _explained(outcome: str) -> Iterator[None]:
    try:
        yield
    except BackupError as error:
        raise SetupError(f"{outcome} {error}") from None
    except OSError as error:
        path = error.filename2 or error.filename
        where = f", in {Path(path).absolute().parent}" if path else ""
        raise SetupError(f"{outcome} {error.strerror}{where}.") from None
    except DBAPIError as error:
        raise SetupError(f"{outcome} The database cannot be read: {error.orig}.") from None
    except sqlite3.Error as error:
        raise SetupError(f"{outcome} SQLite says: {error}.") from None
