"""Sends a turn to a client, in any protocol whose client keeps the conversation."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Protocol
from urllib.parse import quote

from fastapi import Request, Response
from pydantic import BaseModel

from doorward.gateway.chat.confirmation import PENDING_HEADER
from doorward.gateway.chat.events import Answer, Cut, Event, ToolNotice
from doorward.gateway.chat.turn import ClientTurn
from doorward.gateway.gate.proposals.store import PendingAction
from doorward.gateway.gate.results import Decision
from doorward.gateway.server.api.sse import answer_of, stream_of
from doorward.gateway.server.errors import Error, as_json, error_response

_LONGEST_HEADER = 1000


class Account(BaseModel):
    """What the gateway adds to an answer, in its `doorward` field."""

    calls: list[Decision]
    pending_action: PendingAction | None
    ignored: list[str]
    """The parts and fields of the request that the model was not sent."""
    notice: str | None
    """Where the reply must be JSON: all else that the gateway or the model said in the turn."""
    cut: list[Cut]
    """What the model was sent only in part."""
    tools: list[ToolNotice]


def account(answer: Answer, ignored: Sequence[str]) -> Account:
    return Account(
        calls=answer.calls,
        pending_action=answer.pending_action,
        ignored=[*ignored, *answer.unsent],
        notice=answer.notice,
        cut=answer.cut,
        tools=answer.tools,
    )


class Encoder(Protocol):
    """Encodes the answer to one request."""

    def whole(self, answer: Answer) -> BaseModel: ...

    def chunks(self, event: Event | Error) -> str:
        """One event of the turn as server-sent events."""


async def send_turn(
    request: Request, turn: ClientTurn, encoder: Encoder, *, stream: bool
) -> Response:
    """Runs the turn, and answers with its events or with its error."""
    ignored = turn.ignored
    try:
        if stream:
            response = await stream_of(request, turn.events, encoder.chunks)
        else:
            answer = await answer_of(request, turn.events)
            response = as_json(encoder.whole(answer))
            ignored = [*ignored, *answer.unsent]
            if answer.pending_action:
                response.headers[PENDING_HEADER] = answer.pending_action.id
    except Exception as error:  # noqa: BLE001
        response = error_response(request, error)
        # The SDKs would repeat the turn, with its calls and its charge, and say nothing of it.
        response.headers["x-should-retry"] = "false"
    if ignored:
        response.headers["X-Doorward-Ignored"] = ", ".join(ignored)
    if turn.tools:
        listed = ", ".join(f"{quote(tool.name)}={tool.status}" for tool in turn.tools[:100])
        response.headers["X-Doorward-Tools"] = shorten(listed, _LONGEST_HEADER, placeholder=" ...")
    return response
