"""Copies the trail to a file, going on from the last record that the file holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from doorward.gateway.infra.audit import verify
from doorward.gateway.infra.audit.export_file import ExportFile, Manifest, line_of
from doorward.gateway.infra.audit.verify import BrokenChain, Position, Walk
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database


@contextmanager
def appending(file: ExportFile) -> Iterator[BinaryIO]:
    """Opens the file for one writer at a time. A new one is readable only by its owner."""
    import fcntl  # Windows lacks it, and can still verify.

    if file.path.exists() and not file.path.is_file():
        raise SetupError(f"{file.path} is not a regular file.")
    with open(file.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another command is writing to {file.path}.") from None
        yield stream


async def export_to(
    database: Database, keys: Keys, file: ExportFile, stream: BinaryIO, through: int
) -> Walk:
    """Durably adds the records up to `through` that the file lacks. Returns the walk over them.

    Each record is checked before it is written. `stream` comes from `appending`.
    """
    extent = file.extent()
    origin = await verify.origin(database, keys, [extent.end] if extent else [])
    manifest = Manifest(start=origin, end=origin)
    if extent:
        manifest = file.manifest() or Manifest(start=extent.start, end=extent.end)
        await _require_same_chain(database, file, extent.end, origin)
    walk = Walk(extent.end if extent else origin, [manifest.end])
    file.save_manifest(manifest)  # An export that is interrupted still says where it starts.
    stream.truncate(extent.size if extent else 0)
    if extent and os.pread(stream.fileno(), 1, extent.size - 1) != b"\n":
        stream.write(b"\n")
    async for page in verify.follow(database, walk, through):
        stream.writelines(line_of(record) for record in page)
    stream.flush()
    os.fsync(stream.fileno())
    if walk.position.seq > manifest.end.seq:
        file.save_manifest(Manifest(start=manifest.start, end=walk.position))
    return walk


async def _require_same_chain(
    database: Database, file: ExportFile, end: Position, origin: Position
) -> None:
    if end.seq < origin.seq:
        raise SetupError(
            f"{file.path} ends at record {end.seq}, and those up to {origin.seq} have since been "
            "archived. Keep it with that archive, and go on in a new file."
        )
    try:
        await verify.require_held(database, end, origin)
    except BrokenChain as broken:
        raise BrokenChain(
            f"The database does not hold the last record of {file.path}. {broken} If it is another "
            "database, or was restored from a backup, keep this file and go on in a new one."
        ) from None
