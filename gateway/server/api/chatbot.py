"""The native chat route, and stored conversations."""

from dataclasses import replace
from typing import Annotated, Self

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from doorward.gateway.chat.conversations import Conversation, Heading
from doorward.gateway.chat.events import Answer, Delta, Event
from doorward.gateway.chat.greeting import Greeting, greet
from doorward.gateway.chat.messages import AssistantMessage, UserMessage
from doorward.gateway.chat.question import MAX_HISTORY, MAX_MESSAGE, HistoryEntry, Question
from doorward.gateway.gate.proposals.store import PendingAction
from doorward.gateway.gate.references import REFERENCE
from doorward.gateway.gate.results import Decision
from doorward.gateway.infra.errors import conflict
from doorward.gateway.server.api.request_schemas import NOT_BLANK
from doorward.gateway.server.api.sse import answer_of, stream_of
from doorward.gateway.server.dependencies import (
    ApiCaller,
    ChatCaller,
    Cursor,
    GatewayDep,
    read_model,
    takes,
)
from doorward.gateway.server.errors import Error, as_json
from doorward.tools import Page, given, schema_rules

router = APIRouter(prefix="/api/v1", tags=["chat"])

_Text = Annotated[
    str, Field(min_length=1, max_length=MAX_MESSAGE, json_schema_extra={"pattern": NOT_BLANK})
]
_Id = Annotated[str, Field(max_length=200)]
_EVENTS = {Delta: "delta", Decision: "call", Answer: "done", Error: "error"}


class HistoryMessage(BaseModel):
    role: str
    content: str | None = None


class Selection(BaseModel):
    id: _Id
    """An empty id says that the client shows no proposal, so that a yes settles none."""


class MessageRequest(BaseModel):
    """Give `message`, or its other name, `content`."""

    model_config = ConfigDict(extra="forbid") | schema_rules(
        {"anyOf": [given("message"), given("content")]}
    )

    message: _Text | None = None
    content: _Text | None = None
    conversation_id: _Id | None = None
    conversation_history: list[HistoryMessage] | None = Field(None, max_length=MAX_HISTORY)
    pending_action: Selection | None = None
    """The proposal that you show to the user. With an empty `id`, a yes confirms nothing."""
    stream: bool = False
    page: _Id | None = None
    """Narrows the tools to those that policies/pages.yaml lists for this page of your app."""

    @model_validator(mode="after")
    def _has_one_message(self) -> Self:
        if not (self.message or self.content or "").strip():
            raise ValueError("message: it is missing or blank")
        if self.message and self.content and self.message != self.content:
            raise conflict("message and content differ: send one of them.")
        return self


class StoredConversation(Conversation):
    pending_action: PendingAction | None
    """The proposal that waits for your yes."""
    awaiting_approval: list[PendingAction]
    standings: dict[str, str]
    """The `standing` of each proposal that these messages show, by its reference."""


def _question(body: MessageRequest) -> Question:
    text = body.message or body.content or ""
    history: list[HistoryEntry] = []
    for message in body.conversation_history or ():  # This protocol has no other roles.
        if message.role == "user":
            history.append(UserMessage(message.content or ""))
        elif message.role == "assistant":
            history.append(AssistantMessage(message.content or ""))
    if history and history[-1] == UserMessage(text):
        history.pop()  # Many frontends append a message to the history before they send it.
    return Question(
        text=text,
        history=history,
        conversation_id=body.conversation_id,
        pending_id=body.pending_action.id if body.pending_action else None,
        stream=body.stream,
        page=body.page,
    )


@router.post(
    "/chatbot/message",
    response_model=Answer,
    responses={200: {"content": {"text/event-stream": {}}}},
    openapi_extra=takes(MessageRequest),
)
async def send_message(request: Request, caller: ChatCaller, gateway: GatewayDep) -> Response:
    """One turn. With `stream`, the events are `delta`, `call`, and last `done` or `error`."""
    body = await read_model(request, MessageRequest)
    events = gateway.chat.turn(caller, _question(body))
    if body.stream:
        return await stream_of(request, events, encode)
    return as_json(await answer_of(request, events))


@router.get("/chatbot/greeting")
async def read_greeting(caller: ApiCaller, gateway: GatewayDep) -> Greeting:
    """Who you are, what needs your attention, and what you might ask."""
    snapshot = await gateway.snapshots.take(caller)
    has_model = gateway.model is not None
    return greet(gateway.pack, caller, snapshot, has_model=has_model, demo=gateway.demo)


@router.get("/conversations")
async def list_conversations(
    caller: ApiCaller, gateway: GatewayDep, cursor: Cursor = 0
) -> Page[Heading]:
    """Your conversations, the latest first."""
    return await gateway.conversations.page(caller, cursor)


@router.post("/conversations", status_code=201)
async def start_conversation(caller: ApiCaller, gateway: GatewayDep) -> Heading:
    """An empty conversation, so that you know its id even if the first turn gets no answer."""
    return await gateway.conversations.start(caller)


@router.get("/conversations/{id}")
async def read_conversation(
    id: str, caller: ApiCaller, gateway: GatewayDep, cursor: Cursor = 0
) -> StoredConversation:
    """Its messages, masked, and the proposals that wait in it. 403 if it is `closed`."""
    stored = await gateway.conversations.read(caller, id, cursor)
    waiting = await gateway.proposals.waiting(replace(caller, conversation_id=id))
    references = {ref for message in stored.messages for ref in REFERENCE.findall(message.content)}
    return StoredConversation(
        **dict(stored),
        standings=await gateway.proposals.standings(caller, references),
        pending_action=next((one for one in waiting if one.state == "pending"), None),
        awaiting_approval=[one for one in waiting if one.state != "pending"],
    )


@router.delete("/conversations/{id}", status_code=204)
async def delete_conversation(id: str, caller: ApiCaller, gateway: GatewayDep) -> None:
    await gateway.conversations.delete(caller, id)


def encode(event: Event | Error, otherwise: str = "") -> str:
    return f"event: {_EVENTS.get(type(event), otherwise)}\ndata: {event.model_dump_json()}\n\n"
