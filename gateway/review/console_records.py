"""The audit records of an organisation, as one reader of the console may see them."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel

from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.audit import search, stories
from doorward.gateway.infra.audit.entries import Entry
from doorward.gateway.infra.audit.index import Narrowing
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.policy.files.grants import LABELS
from doorward.gateway.review import hidden_rows
from doorward.gateway.review.record_labels import RecordLabels

_BATCH = 500


class Story(BaseModel):
    items: list[Entry]
    """The oldest first."""
    more: bool
    """Whether some records of a very long story are left out."""


@dataclass(frozen=True)
class ConsoleRecords:
    database: Database
    caller: Caller

    async def with_label(self, text: str) -> Narrowing:
        """The condition for the records of the rows that have this label."""
        labels = self._labels()
        return partial(stories.about_rows, await labels.find(text) if labels else ())

    async def story(self, seq: int) -> Story:
        org_id = self.caller.principal.org_id
        record = await search.one(self.database, org_id, seq)
        if record is None:
            raise Refusal(Reason.NOT_FOUND, "Your organisation has no such record.")
        records = await stories.story(self.database, str(org_id), record)
        await self.prepare(records)
        return Story(items=records, more=len(records) > stories.MAX_STORY)

    async def prepare(self, records: Sequence[Entry]) -> None:
        """Screens each record's cause, and adds its label if the reader is granted labels."""
        for record in records:
            cause = record.details.get("cause")
            if isinstance(cause, str):
                screened = await hidden_rows.screened(self.database, self.caller, cause)
                record.details["cause"] = screened
        if labels := self._labels():
            await labels.add_to(records)

    async def prepared(self, records: AsyncIterator[Entry]) -> AsyncIterator[Entry]:
        """Prepares an export a batch at a time."""
        while batch := await _next_batch(records):
            await self.prepare(batch)
            for record in batch:
                yield record

    def _labels(self) -> RecordLabels | None:
        caller = self.caller
        if decide_permission(caller.policy, caller.principal, LABELS).outcome != "allowed":
            return None
        return RecordLabels(self.database, caller.policy, caller.principal.org_id)


async def _next_batch(records: AsyncIterator[Entry]) -> list[Entry]:
    batch: list[Entry] = []
    while len(batch) < _BATCH and (record := await anext(records, None)):
        batch.append(record)
    return batch
