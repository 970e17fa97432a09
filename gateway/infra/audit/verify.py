"""Checks the audit trail's chain, alone or against a checkpoint kept somewhere else."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import ColumnElement, Row, Select, func, select, type_coerce
from sqlalchemy.types import NullType

from doorward.gateway.infra.audit.entries import stored_time
from doorward.gateway.infra.audit.trail import GENESIS, HASHED, link
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs

ARCHIVE_ACTION = "audit.archive"
_PAGE = 2000
_LOG = audit_logs.c
_TYPED = select(audit_logs)
# Without their types, so that a damaged value reaches the check and fails there.
_STORED = select(*(type_coerce(_LOG[name], NullType()).label(name) for name in (*HASHED, "hash")))


class BrokenChain(Exception):
    """The chain fails its check. The error's text names the first record that is wrong."""


class ArchivedMeanwhile(SetupError):
    def __init__(self) -> None:
        super().__init__("Records were archived while they were being read. Run this again.")


@dataclass(frozen=True)
class Position:
    """The place in the chain just after a record."""

    seq: int
    hash: str


START = Position(0, GENESIS)


class Checkpoint(BaseModel):
    """A signed position. Only it can show that the end of the chain was cut or rewritten."""

    format: Literal[1] = 1
    seq: int
    hash: str
    signature: str

    @property
    def position(self) -> Position:
        return Position(self.seq, self.hash)

    @staticmethod
    def sign(keys: Keys, position: Position, purpose: str = "checkpoints") -> "Checkpoint":
        signature = keys.digest(purpose, f"{position.seq}:{position.hash}")
        return Checkpoint(seq=position.seq, hash=position.hash, signature=signature)

    def is_signed(self, keys: Keys, purpose: str = "checkpoints") -> bool:
        expected = self.sign(keys, self.position, purpose).signature
        return hmac.compare_digest(self.signature.encode(), expected.encode())

    def require_signed(self, keys: Keys) -> None:
        if not self.is_signed(keys):
            raise BrokenChain("The checkpoint was changed, or signed with another key.")


class Walk:
    """Follows the chain from `start`, and compares it with the `known` positions that it passes."""

    def __init__(self, start: Position, known: Iterable[Position] = ()) -> None:
        self.start = start
        self._known = list(known)
        self._reach(start)

    def step(self, record: Mapping[str, Any]) -> None:
        seq = self.position.seq + 1
        if record["seq"] != seq:
            raise BrokenChain(f"Record {seq} is missing, or out of order.")
        if not follows(self.position.hash, record):
            raise BrokenChain(f"Record {seq} was changed.")
        self._reach(Position(seq, record["hash"]))

    def _reach(self, position: Position) -> None:
        for known in self._known:
            if known.seq == position.seq and known.hash != position.hash:
                raise BrokenChain(f"The chain was rewritten at or before record {known.seq}.")
        self.position = position


def follows(previous: str, record: Mapping[str, Any]) -> bool:
    """Whether the record's hash is that of its fields and of the hash before it."""
    try:
        return bool(record["hash"] == link(previous, record))
    except (AttributeError, TypeError):  # A field holds what no record is written with.
        return False


def require_reached(last_seq: int, known: Iterable[Position]) -> None:
    furthest = max((position.seq for position in known), default=0)
    if furthest > last_seq:
        raise BrokenChain(f"The chain was cut: it had {furthest} records, and has {last_seq}.")


def require_compared(start_seq: int, known: Iterable[Position]) -> None:
    """A check that began after `start_seq` says nothing of a checkpoint before that."""
    for position in known:
        if 0 < position.seq < start_seq:
            raise SetupError(
                f"The checkpoint of record {position.seq} was not compared, because the records "
                f"here start at {start_seq + 1}. Check it with the archive's files, and save a "
                "newer one: `doorward audit verify FILE... --with-database --save-checkpoint PATH`."
            )


async def records(
    database: Database, *conditions: ColumnElement[bool], source: Select[*tuple[Any, ...]] = _TYPED
) -> AsyncIterator[Row[Any]]:
    """Yields the matching records in the chain's order. No connection is held between pages."""
    query = source.where(*conditions).order_by(audit_logs.c.seq).limit(_PAGE)
    page = query
    while True:
        async with database.read() as connection:
            rows = (await connection.execute(page)).all()
        for row in rows:
            yield row
        if len(rows) < _PAGE:
            return
        page = query.where(audit_logs.c.seq > rows[-1].seq)


async def newest_seq(database: Database) -> int:
    return (await database.execute(select(func.max(_LOG.seq)))).scalar() or 0


async def last_archived(database: Database) -> Checkpoint | None:
    """The last record that left for an archive. Raises unless the database goes on from there.

    The caller checks its signature, or that a file holds the record.
    """
    claims = select(_LOG.new_value).where(_LOG.action == ARCHIVE_ACTION)
    latest = claims.order_by(_LOG.seq.desc()).limit(1)
    oldest = select(func.min(_LOG.seq))
    # One statement sees both at one moment, also while an archive is made.
    both = select(latest.scalar_subquery(), oldest.scalar_subquery())
    details, oldest_seq = (await database.execute(both)).one()
    try:
        archived = None if details is None else Checkpoint.model_validate_json(details)
    except ValidationError:
        raise BrokenChain("The record of the last archive was changed.") from None
    expected = archived.seq + 1 if archived else 1
    if oldest_seq is not None and oldest_seq > expected:
        raise BrokenChain(f"Record {expected} is missing.")
    if oldest_seq is not None and oldest_seq < expected:
        raise BrokenChain(f"Record {oldest_seq} was added before the chain's first record.")
    return archived


async def origin(database: Database, keys: Keys, filed: Iterable[Position] = ()) -> Position:
    """Where the database's part of the chain starts.

    Missing records count as archived if that is signed, or if a file ends at or after the last of
    them. `filed` has the ends of such files, which the caller compares with the database.
    """
    archived = await last_archived(database)
    if archived is None:
        return START
    in_a_file = any(end.seq >= archived.seq for end in filed)
    if not (in_a_file or archived.is_signed(keys, ARCHIVE_ACTION)):
        raise BrokenChain(
            f"Records up to {archived.seq} are missing, and this key did not sign their archiving. "
            "If the key was changed, run `doorward audit archive` on the latest archive again."
        )
    return archived.position


async def follow(
    database: Database, walk: Walk, through: int
) -> AsyncIterator[list[dict[str, Any]]]:
    """Takes the walk up to record `through`, and yields each page of records once it is checked."""
    while walk.position.seq < through:
        after = walk.position.seq
        page = _STORED.where(_LOG.seq > after).order_by(_LOG.seq).limit(min(_PAGE, through - after))
        rows = (await database.execute(page)).all()
        if not rows or rows[0].seq != after + 1:
            archived = await last_archived(database)
            if archived and archived.seq > after:
                raise ArchivedMeanwhile
            raise BrokenChain(f"Record {after + 1} is missing.")
        yield await asyncio.to_thread(_check_page, walk, rows)


async def check(database: Database, walk: Walk, through: int) -> Position:
    async for _ in follow(database, walk, through):
        pass
    return walk.position


async def require_held(database: Database, position: Position, start: Position) -> None:
    """Checks that the chain, whose `origin` is `start`, still holds an earlier position."""
    held: str | None = start.hash
    if position.seq != start.seq:
        query = select(_LOG.hash).where(_LOG.seq == position.seq)
        held = (await database.execute(query)).scalar()
    if held is None:
        archived = await last_archived(database)
        if archived and archived.seq >= position.seq:
            raise ArchivedMeanwhile
        require_reached(await newest_seq(database), [position])
        raise BrokenChain(f"Record {position.seq} is missing.")
    if held != position.hash:
        raise BrokenChain(f"The chain was rewritten at or before record {position.seq}.")


async def verify_database(database: Database, start: Position, known: list[Position]) -> Walk:
    """Checks every record in the database, from its `origin`. Raises `BrokenChain`."""
    walk = Walk(start, known)
    head = await check(database, walk, await newest_seq(database))
    require_reached(head.seq, known)
    return walk


def _check_page(walk: Walk, rows: Iterable[Row[Any]]) -> list[dict[str, Any]]:
    page = []
    for row in rows:
        record = dict(zip((*HASHED, "hash"), row, strict=True))
        record["at"] = stored_time(record["at"])
        record["previous"] = walk.position.hash
        walk.step(record)
        page.append(record)
    return page
