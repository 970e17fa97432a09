"""Backups of SQLite. Pages are copied through SQLite both ways, so its WAL and locks are obeyed.

A backup is an ordinary database in one file. Two fields of its header say that it is a backup, and
hold a checksum of the rest, since SQLite's own check cannot see a changed value.
"""

import shutil
import sqlite3
import zlib
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from doorward.gateway.infra.backups.common import (
    BackupError,
    damaged,
    in_use,
    place_for_replaced,
    require_known_release,
)
from doorward.gateway.infra.files import replacing
from doorward.tools import Pack

MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"DWBK")
_HEADER_BYTES = 100
_WAIT_SECONDS = 10


def back_up(database: Path, file: Path) -> None:
    if file.exists() and (file.samefile(database) or _beside(file, "-wal").exists()):
        raise BackupError(f"{file} is a database that is in use. Name another file.")
    if file.resolve() in (_beside(database, end) for end in ("-wal", "-shm", "-journal")):
        raise BackupError(f"{file} is a part of the database. Name another file.")
    if file.is_file() and file.stat().st_size and not _is_doorward_database(file):
        raise BackupError(f"{file} is not an earlier backup. Remove it, or name another file.")
    with replacing(file, 0o600) as draft, closing(_open(database, _WAIT_SECONDS)) as live:
        _copy(live, draft)
        with closing(_open(draft)) as copy:
            _require_sound(copy, database)
            copy.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        checksum = _checksum(draft)
        with closing(_open(draft)) as copy:
            copy.execute(f"PRAGMA user_version = {checksum}")


def restore(database: Path, file: Path, pack: Pack) -> Path | None:
    """Restores a backup. Returns the file that keeps the replaced data, if any."""
    if database.exists() and file.samefile(database):
        raise BackupError(f"{file} is the database itself.")
    with TemporaryDirectory(prefix=".doorward-", dir=database.parent) as folder:
        staged = Path(folder, "backup.db")
        shutil.copyfile(file, staged)
        # A plain copy of a database has commits in its WAL. One beside a backup is stale.
        if _is_in_wal_mode(staged) and _beside(file, "-wal").is_file():
            shutil.copyfile(_beside(file, "-wal"), _beside(staged, "-wal"))
        _validate(staged, file, pack)
        with closing(_open(staged)) as source:
            return _replace(database, source)


def _validate(staged: Path, file: Path, pack: Pack) -> None:
    checksum = _checksum(staged)
    try:
        with closing(_open(staged)) as copy:
            # A file in WAL mode has been used since its backup, so its checksum is out of date.
            unused = _pragma(copy, "journal_mode") != "wal"
            sealed = unused and _pragma(copy, "application_id") == _APPLICATION_ID
            if sealed and _pragma(copy, "user_version") != checksum:
                raise damaged(file, "it was changed or cut since it was written")
            _require_sound(copy, file)
            require_known_release(file, pack, partial(_versions, copy))
            copy.execute("PRAGMA application_id = 0")
            copy.execute("PRAGMA user_version = 0")
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise damaged(file, error) from None


def _replace(database: Path, source: sqlite3.Connection) -> Path | None:
    """Copies `source` into the database, in one transaction and under an exclusive lock."""
    kept = place_for_replaced(database.parent, ".db")
    live = _lock(database) if database.exists() and database.stat().st_size else None
    if live:
        with closing(live):
            with replacing(kept, 0o600) as draft:
                _copy(live, draft)
            source.backup(live)
        return kept
    with replacing(database, 0o600) as draft:
        _copy(source, draft)
        moved = _move_aside(database, kept)
    return kept if moved else None


def _lock(database: Path) -> sqlite3.Connection | None:
    """Locks the database exclusively, and folds its WAL in. Returns None if it is unreadable.

    Every open connection to a database in WAL mode holds a shared lock, and a gateway always has
    one. A killed gateway holds none.
    """
    live = _open(database)
    try:
        live.execute("PRAGMA locking_mode = EXCLUSIVE")
        live.execute("PRAGMA journal_mode = DELETE")
        live.execute("BEGIN EXCLUSIVE")
        live.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        live.close()
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise in_use() from None
        if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise
        return None
    return live


def _move_aside(database: Path, kept: Path) -> bool:
    """Moves away what is left of a database. Its WAL would corrupt the next one of that name."""
    parts = [end for end in ("", "-wal", "-journal") if _beside(database, end).exists()]
    for end in parts:
        _beside(database, end).rename(_beside(kept, end))
    _beside(database, "-shm").unlink(missing_ok=True)
    return "" in parts


def _copy(source: sqlite3.Connection, file: Path) -> None:
    """Copies one snapshot into a file that needs no other beside it."""
    with closing(_open(file)) as copy:
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")
        source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


def _require_sound(connection: sqlite3.Connection, file: Path) -> None:
    finding = _pragma(connection, "integrity_check(1)")
    if finding != "ok":
        raise damaged(file, str(finding).splitlines()[-1])


def _is_in_wal_mode(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(_HEADER_BYTES)[18:20] == b"\2\2"


def _is_doorward_database(file: Path) -> bool:
    try:
        uri = f"{file.resolve().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            return bool(_versions(connection, "doorward_version"))
    except sqlite3.DatabaseError:
        return False


def _versions(connection: sqlite3.Connection, table: str) -> list[str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
        return []
    return [row[0] for row in connection.execute(f'SELECT version_num FROM "{table}"')]  # noqa: S608


def _checksum(file: Path) -> int:
    """CRC-32 of all but the header, cut to the 31 bits that fit the header's signed field."""
    checksum = 0
    with file.open("rb") as stream:
        stream.seek(_HEADER_BYTES)
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum & 0x7FFF_FFFF


def _pragma(connection: sqlite3.Connection, name: str) -> object:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _open(file: Path, wait: float = 0) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=wait, isolation_level=None)


def _beside(file: Path, end: str) -> Path:
    return Path(f"{file.resolve()}{end}")
