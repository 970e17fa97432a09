"""Recognises, in history that a client sends, the replies that came before any untrusted text."""

from collections.abc import Collection

from sqlalchemy import ARRAY, ColumnElement, Text, any_, bindparam, select

from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs
from doorward.gateway.policy.bounded_cache import BoundedCache

_MAX_REMEMBERED = 20_000
_DIGEST = audit_logs.c.clean_reply


class CleanReplies:
    """Keeps such a reply's keyed hash with its turn's record. Any other reply is untrusted."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys
        among: ColumnElement[bool] = _DIGEST.in_(bindparam("digests"))
        if not database.is_sqlite:  # An array keeps the SQL the same, as the fast path needs.
            among = any_(bindparam("digests", type_=ARRAY(Text))) == _DIGEST
        self._recorded = select(_DIGEST).where(among).distinct()
        self._remembered = BoundedCache[str, bool](_MAX_REMEMBERED)

    def mark(self, caller: Caller, reply: str) -> str:
        """Remembers a clean reply, and returns the hash for its turn's record."""
        digest = self._digest(caller, reply)
        self._remembered[digest] = True
        return digest

    async def among(self, caller: Caller, replies: Collection[str]) -> set[str]:
        """Those of the replies that this caller was given as clean ones."""
        digests = {reply: self._digest(caller, reply) for reply in replies}
        clean = {digest for digest in digests.values() if digest in self._remembered}
        if others := set(digests.values()) - clean:
            found = await self._database.execute(self._recorded, {"digests": list(others)})
            clean.update(found.scalars())
        return {reply for reply, digest in digests.items() if digest in clean}

    def _digest(self, caller: Caller, reply: str) -> str:
        return self._keys.digest("replies", f"{caller.owner}\0{reply.strip()}")[:32]
