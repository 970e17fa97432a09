"""What backups of SQLite and of PostgreSQL share."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path

from doorward.gateway.infra.storage.migrate import histories
from doorward.tools import Pack


class BackupError(Exception):
    """A backup or a restore cannot be done, and nothing was changed."""


def in_use() -> BackupError:
    return BackupError("A running gateway or another program has the database open. Stop it first.")


def damaged(file: Path, how: object) -> BackupError:
    return BackupError(f"{file} is damaged: {how}.")


def require_known_release(
    file: Path, pack: Pack, versions_in: Callable[[str], Collection[str]]
) -> None:
    """Refuses a backup that this release could not open. `versions_in` reads a version table."""
    if not versions_in("doorward_version"):
        raise BackupError(f"{file} is not a backup of Doorward's database.")
    for table, known in histories(pack).items():
        if not known.issuperset(versions_in(table)):
            raise BackupError(f"{file} comes from a newer release. Restore it with that one.")


def place_for_replaced(folder: Path, suffix: str) -> Path:
    """The file in which a restore keeps the data that it replaces."""
    return folder / f"before-restore-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}{suffix}"
