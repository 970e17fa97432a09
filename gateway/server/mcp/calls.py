"""A tool call over MCP, and the user's yes to it. A model reads every result from here."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from cryptography.fernet import InvalidToken
from mcp import types
from pydantic_core import to_json

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.media import Media
from doorward.gateway.gate.proposals.answers import CANCELLED
from doorward.gateway.gate.proposals.store import PendingAction
from doorward.gateway.gate.proposals.table import AWAITING_APPROVAL
from doorward.gateway.gate.results import Decision
from doorward.gateway.infra.offload import offload
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.errors import describe

Outcome = types.CallToolResult | types.InputRequiredResult

_FOR_THE_USER = types.Annotations(audience=["user"])
_CONFIRM = "confirm"
# A box to tick, since a host may accept an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {_CONFIRM: {"type": "boolean", "title": "Yes, go ahead"}},
    "required": [_CONFIRM],
}


class Calls:
    """Answers `tools/call`. A held call becomes a question, or a link to the chat page."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def answer(
        self, caller: Caller, call: types.CallToolRequestParams, *, can_ask: bool, page: str
    ) -> Outcome:
        gateway = self._gateway
        try:
            if call.request_state is not None:
                return await self._settle(caller, call)
            result = await gateway.gate.call(caller, call.name, (call.arguments or {}).copy)
            decision = result.decision()
            if result.refusal:
                return _refused(result.refusal, decision)
            if result.held is None:
                answer = _result(result.data, decision, media=result.media)
                if result.is_table:
                    table = await offload(result.in_words, result.data)
                    answer.content.append(types.TextContent(text=table, annotations=_FOR_THE_USER))
                return answer
            pending = await gateway.proposals.propose(caller, [result.held])
        except Exception as error:  # noqa: BLE001 - the SDK would log its text
            return _refused(error)
        if pending.state == AWAITING_APPROVAL:
            return _awaiting_approval(pending, decision)
        if can_ask:
            return _question(result.held, self._seal(pending.id, call))
        message = (
            f"Nothing is saved yet. Ask the user to confirm this at {page} within "
            f"{caller.policy.limits.confirm_within_seconds} seconds. Only they can. "
            "Do not call the tool again for it."
        )
        waiting = {"outcome": "pending", "message": message, "preview": result.held.preview}
        return _result(waiting, decision)

    async def _settle(self, caller: Caller, call: types.CallToolRequestParams) -> Outcome:
        """The state only points at a stored proposal, which is judged afresh and runs once."""
        proposal_id = self._unseal(call)
        match (call.input_responses or {}).get(_CONFIRM):
            case types.ElicitResult(action="accept", content={"confirm": True}):
                attempt = await self._gateway.confirmations.confirm(caller, proposal_id)
            case _:
                await self._gateway.proposals.cancel(caller, proposal_id)
                return _result({"outcome": "cancelled", "message": CANCELLED}, is_error=True)
        if attempt.waiting:
            return _awaiting_approval(attempt.waiting)
        confirmed = attempt.answer
        if isinstance(confirmed, Exception):
            return _refused(confirmed)
        self._gateway.snapshots.forget(caller)
        return _result(
            confirmed.result,
            confirmed.calls[0],
            is_error=confirmed.outcome != "allowed",
            media=confirmed.media,
        )

    def _seal(self, proposal_id: str, call: types.CallToolRequestParams) -> str:
        return self._gateway.keys.proposals.encrypt(_digest(call) + proposal_id.encode()).decode()

    def _unseal(self, call: types.CallToolRequestParams) -> str:
        """The proposal's id. It is empty unless the state was sealed for this very call."""
        try:
            opened = self._gateway.keys.proposals.decrypt((call.request_state or "").encode())
        except InvalidToken:
            return ""
        digest = _digest(call)
        return opened.removeprefix(digest).decode() if opened.startswith(digest) else ""


def _digest(call: types.CallToolRequestParams) -> bytes:
    text = json.dumps([call.name, call.arguments or {}], sort_keys=True)
    return hashlib.sha256(text.encode()).digest()


def _question(held: HeldCall, state: str) -> types.InputRequiredResult:
    message = f"Nothing is saved yet.\n\n{held.preview}"
    form = types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
    requests: types.InputRequests = {_CONFIRM: types.ElicitRequest(params=form)}
    return types.InputRequiredResult(input_requests=requests, request_state=state)


def _awaiting_approval(
    pending: PendingAction, decision: Decision | None = None
) -> types.CallToolResult:
    message = (
        "Nothing is saved yet. It runs by itself if a second person approves it. The user sees the "
        f"outcome on the chat page, or at /api/v1/actions/{pending.id}. Do not call the tool again "
        "for it."
    )
    waiting = {"outcome": "pending", "message": message, "preview": pending.preview}
    return _result({**waiting, "id": pending.id, "state": pending.state}, decision)


def _refused(error: Exception, decision: Decision | None = None) -> types.CallToolResult:
    problem = describe(error)[0].model_dump(mode="json", exclude_none=True)
    return _result(problem, decision, is_error=True)


def _block(media: Media) -> types.ContentBlock:
    if media.type == "image":
        return types.ImageContent(data=media.data, mime_type=media.mime_type)
    if media.type == "audio":
        return types.AudioContent(data=media.data, mime_type=media.mime_type)
    # The resource's own address may hold a protected value. The result has it, masked.
    uri = f"urn:sha256:{hashlib.sha256(media.data.encode()).hexdigest()}"
    blob = types.BlobResourceContents(uri=uri, blob=media.data, mime_type=media.mime_type)
    return types.EmbeddedResource(resource=blob)


def _result(
    data: dict[str, Any],
    decision: Decision | None = None,
    *,
    is_error: bool = False,
    media: Sequence[Media] = (),
) -> types.CallToolResult:
    """`McpServer` sends the same JSON as the structured content too."""
    text = to_json(data, inf_nan_mode="null").decode()
    return types.CallToolResult(
        content=[types.TextContent(text=text), *map(_block, media)],
        is_error=is_error,
        _meta={"doorward/decision": decision.model_dump(mode="json")} if decision else None,
    )
