"""Turns an uploaded file into passages, and calls the tool that adds it. No file is stored."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import exists, func, select

from doorward.gateway.backends.documents import chunks, extract_text
from doorward.gateway.backends.documents.indexer import DocumentIndexer
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.proposals.table import IS_AWAITING_APPROVAL
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.document_tables import store, uploads
from doorward.gateway.infra.storage.tables import proposals

_MAX_PROCESSING = 2
"""Files that one worker reads and embeds at a time."""
_MAX_RECEIVING = 4
"""Files of one user that a worker holds in memory."""
_MAX_UNCONFIRMED = 20
_UNATTACHED = uploads.c.document.is_(None)
_MAY_AWAIT_APPROVAL = exists().where(proposals.c.owner == uploads.c.owner, IS_AWAITING_APPROVAL)
"""An approval may take days. A proposal is encrypted, so all of its owner's uploads are kept."""


class Uploads:
    def __init__(self, database: Database, indexer: DocumentIndexer, gate: Gate) -> None:
        self._database = database
        self._indexer = indexer
        self._gate = gate
        self._processing = asyncio.Semaphore(_MAX_PROCESSING)
        self._receiving: Counter[str] = Counter()

    async def receive(
        self, caller: Caller, query: Mapping[str, str], body: Callable[[], Awaitable[bytes]]
    ) -> CallResult:
        """Stores an uploaded file's passages, and calls the tool that adds it.

        Nothing is read for someone who lacks the tool, or embedded for a refused call.
        """
        library = caller.policy.library
        if library is None:
            raise Refusal(Reason.NOT_FOUND, "This pack and policy keep no documents.")
        if library.add not in caller.admitted_tools():
            # The gate refuses the call, and records that.
            return await self._gate.call(caller, library.add.name, dict)
        if self._receiving[caller.owner] >= _MAX_RECEIVING:
            raise Refusal(Reason.RATE_LIMITED, f"Send at most {_MAX_RECEIVING} files at a time.")
        self._receiving[caller.owner] += 1
        try:
            await self._indexer.open()
            return await self._add(caller, library.add.name, query, await body())
        finally:
            self._receiving -= Counter([caller.owner])

    async def _add(
        self, caller: Caller, tool: str, query: Mapping[str, str], data: bytes
    ) -> CallResult:
        masker = Masker(caller.policy.fields)
        title = masker.text(" ".join(query.get("title", "").split()))
        async with self._processing:
            text = await extract_text.text_of(data)
            cut = partial(chunks.by_page, text, masker.finding, masker.fields.detection)
            pages = await offload(cut, text)
            key = await self._store(caller, title[:200], pages)
            arguments = {**query, "title": title, "upload_id": key}
            result = await self._gate.call(caller, tool, arguments.copy)
            if result.refusal:
                async with self._database.write() as db:
                    await db.execute(uploads.delete().where(uploads.c.id == key, _UNATTACHED))
            else:
                await self._indexer.embed(uploads.c.id == key)
        return result

    async def _store(self, caller: Caller, title: str, pages: list[list[str]]) -> str:
        """Stores the passages, and deletes the uploads whose proposals have lapsed."""
        org = str(caller.principal.org_id)
        wait = caller.policy.limits.confirm_within_seconds
        unattached = (uploads.c.org_id == org) & _UNATTACHED
        lapsed = uploads.c.created_at < datetime.now(UTC) - timedelta(minutes=10, seconds=wait)
        async with self._database.write(caller.lock) as db:
            await db.execute(uploads.delete().where(unattached, lapsed, ~_MAY_AWAIT_APPROVAL))
            mine = select(func.count()).where(unattached, uploads.c.owner == caller.owner)
            if (await db.scalar(mine) or 0) >= _MAX_UNCONFIRMED:
                message = f"{_MAX_UNCONFIRMED} uploads of yours are unconfirmed. Try again later."
                raise Refusal(Reason.RATE_LIMITED, message)
            return await store(db, pages, org_id=org, owner=caller.owner, title=title)
