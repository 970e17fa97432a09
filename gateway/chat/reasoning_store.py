"""Keeps a provider's reasoning fields while a client runs their call, or a user confirms it.

Clients send back only a call's id, so the fields wait in the database, encrypted. A handed call's
id says whether it has any, so that a round trip without them costs no query.
The turn's `carried_calls` wait in the same way, since a client does not send them back either.
"""

import json
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sqlalchemy import select

from doorward.gateway.backends.external.client_tools import HandedCall, hand
from doorward.gateway.chat import carried_calls
from doorward.gateway.chat.question import ClientStep, Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.held_call import HeldCall, call_digest
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import reasoning

_KEPT_SECONDS = 86_400
_MAX_LOADED = 200
"""One request loads the fields of this many calls, the latest."""
_CARRIED = "carried:"
"""Before a handed call's id, it makes the key of the calls that the gateway answered."""


class ReasoningStore:
    """A call's key is its id if it was handed to a client, and its digest if it is held."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys

    async def load(self, transcript: Transcript, question: Question, held: Sequence[str]) -> None:
        """Gives a turn the fields of the calls that it replays. `held` has its task's digests.

        Signed reasoning cannot be rewritten, and it names placeholders. So a turn that goes on
        after a round trip takes back its seed, and makes the same placeholders again.
        """
        earlier = [entry for entry in question.history if isinstance(entry, ClientStep)]
        of_this_turn = _with_reasoning(question.client_steps)
        keys = [*_with_reasoning(earlier), *held, *of_this_turn][-_MAX_LOADED:]
        keys += [_CARRIED + key for key in of_this_turn]
        for key, kept in (await self._read(transcript.caller, keys)).items():
            call_key = key.removeprefix(_CARRIED)
            if key == call_key:
                transcript.stored_reasoning[key] = kept["fields"]
            else:
                restore = partial(carried_calls.restored, transcript.caller, kept["fields"])
                transcript.carried[call_key] = await offload(restore, kept)
            if call_key in of_this_turn:
                transcript.placeholders.seed = kept["seed"]

    async def save_held(self, transcript: Transcript) -> None:
        fields = {
            self._digest(result.held): transcript.new_reasoning[result.id]
            for result in transcript.results
            if result.held and result.id in transcript.new_reasoning
        }
        await self._write(transcript, fields)

    async def hand(self, transcript: Transcript, reference: str | None) -> list[HandedCall]:
        """Gives each call that the client is to run an id, and keeps its fields under that."""
        handed: list[HandedCall] = []
        fields_by_id: dict[str, object] = {}
        for result in transcript.handed:
            fields = transcript.new_reasoning.get(result.id)
            if confirmed := result.request.confirms:
                found = await self._read(transcript.caller, [self._digest(confirmed)])
                fields = next((kept["fields"] for kept in found.values()), None)
            carries = not handed and any(transcript.to_carry)
            call = hand(
                self._keys,
                result,
                seen_untrusted=transcript.ledger.seen_untrusted,
                reference=reference,
                has_reasoning=fields is not None or carries,
            )
            handed.append(call)
            if fields is not None:
                fields_by_id[call.id] = fields
            if carries:
                replies = transcript.to_carry
                keep = partial(
                    carried_calls.to_keep, transcript.caller, transcript.placeholders, replies
                )
                fields_by_id[_CARRIED + call.id] = await offload(keep, replies)
        await self._write(transcript, fields_by_id)
        return handed

    async def _read(self, caller: Caller, keys: Sequence[str]) -> dict[str, Any]:
        if not keys:
            return {}
        keys_by_row = {self._row_id(caller, key): key for key in keys}
        query = select(reasoning.c.id, reasoning.c.sealed).where(
            reasoning.c.id.in_(keys_by_row), reasoning.c.expires_at > int(time.time())
        )
        sealed = {keys_by_row[row.id]: row.sealed for row in await self._database.execute(query)}
        return await offload(partial(self._opened, sealed), sealed)

    async def _write(self, transcript: Transcript, fields_by_key: Mapping[str, object]) -> None:
        """It also deletes what has expired."""
        if not fields_by_key:
            return
        now = int(time.time())
        rows = []
        for key, fields in fields_by_key.items():
            kept = json.dumps({"fields": fields, "seed": transcript.placeholders.seed})
            sealed = await offload(partial(self._keys.reasoning.encrypt, kept.encode()), kept)
            row_id = self._row_id(transcript.caller, key)
            rows.append(
                {"id": row_id, "sealed": sealed.decode(), "expires_at": now + _KEPT_SECONDS}
            )
        is_replaced = reasoning.c.id.in_([row["id"] for row in rows])
        async with self._database.write(lock=f"reasoning {transcript.caller.owner}") as db:
            await db.execute(reasoning.delete().where(is_replaced | (reasoning.c.expires_at < now)))
            await db.execute(reasoning.insert(), rows)

    def _opened(self, sealed: Mapping[str, str]) -> dict[str, Any]:
        return {key: json.loads(self._keys.reasoning.decrypt(text)) for key, text in sealed.items()}

    def _digest(self, held: HeldCall) -> str:
        return call_digest(self._keys, held.tool, held.arguments)

    def _row_id(self, caller: Caller, key: str) -> str:
        return self._keys.digest("reasoning rows", f"{caller.owner}\0{key}")


def _with_reasoning(steps: Sequence[ClientStep]) -> list[str]:
    return [result.id for step in steps for result in step.results if result.has_reasoning]
