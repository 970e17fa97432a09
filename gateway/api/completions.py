"""A turn in the shape of OpenAI's and Groq's chat completions."""

import json
import time
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from uuid import uuid4

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from doorward.gateway.actions.proposals import PendingAction
from doorward.gateway.api.chatbot import history_of
from doorward.gateway.api.errors import Error, as_json, describe
from doorward.gateway.api.incoming import Calling, Chatting, Parts, read_model, takes
from doorward.gateway.api.sse import answer_of, stream_of
from doorward.gateway.chat.events import (
    MAX_HISTORY,
    MAX_MESSAGE,
    Answer,
    Delta,
    Event,
    Question,
    Tokens,
)
from doorward.gateway.decisions import Decision
from doorward.gateway.refusals import Reason, Refusal

router = APIRouter(tags=["OpenAI and Groq"])

_WITH_TOOLS, _WITHOUT_TOOLS = "doorward", "doorward-plain"
_SYSTEM = ("system", "developer")


class Part(BaseModel):
    type: str
    text: str | None = None


class ClientMessage(BaseModel):
    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(BaseModel):
    """Other fields, such as `temperature`, are accepted and have no effect."""

    model: Annotated[str, Field(max_length=200)] | None = None
    messages: list[ClientMessage] = Field(min_length=1, max_length=MAX_HISTORY)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    tools: list[Any] | None = None
    functions: list[Any] | None = None


class Account(BaseModel):
    """What the gateway adds to a completion."""

    calls: list[Decision]
    pending_action: PendingAction | None
    ignored: list[str]
    """What the model was not sent: `system_prompt`, `tools`, `tool_messages`, `attachments`."""


class Reply(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str


class Choice(BaseModel):
    index: int = 0
    message: Reply
    finish_reason: Literal["stop"] = "stop"
    logprobs: None = None


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: Tokens
    doorward: Account


class ModelCard(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "doorward"


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelCard]


@router.get("/models")
async def list_models(_caller: Calling) -> ModelList:
    """`doorward-plain` has no tools or data, for titles and summaries. Any other name has both."""
    return ModelList(data=[ModelCard(id=_WITH_TOOLS), ModelCard(id=_WITHOUT_TOOLS)])


@router.get("/models/{name:path}", include_in_schema=False)
async def read_model_card(name: str, _caller: Calling) -> ModelCard:
    return ModelCard(id=_WITHOUT_TOOLS if name == _WITHOUT_TOOLS else _WITH_TOOLS)


@router.post(
    "/chat/completions",
    response_model=Completion,
    responses={200: {"content": {"text/event-stream": {}}}},
    openapi_extra=takes(CompletionRequest),
)
async def complete(request: Request, caller: Chatting, gateway: Parts) -> Response:
    """One turn. The gateway runs the tools, so the answer is only ever text."""
    body = await read_model(request, CompletionRequest)
    plain = body.model == _WITHOUT_TOOLS
    system = "\n\n".join(m.text for m in body.messages if m.role in _SYSTEM).strip()
    kept = plain or len(system) <= caller.policy.limits.client_prompt_characters
    question = _question(body, system if kept else "", plain=plain)
    writer = _Writer(body, _ignored(body, system_prompt=not kept))
    events = (gateway.chat.aside if plain else gateway.chat.turn)(caller, question)
    try:
        if body.stream:
            response = await stream_of(request, events, writer.chunks)
        else:
            response = as_json(writer.completion(await answer_of(request, events)))
    except Exception as error:  # noqa: BLE001
        # The SDKs would repeat the turn, with its calls and its charge, and say nothing of it.
        problem, status, headers = describe(error)
        response = as_json(problem, status, {**headers, "x-should-retry": "false"})
    if writer.ignored:
        response.headers["X-Doorward-Ignored"] = ", ".join(writer.ignored)
    return response


def _question(body: CompletionRequest, instructions: str, *, plain: bool) -> Question:
    said = [message for message in body.messages if message.role not in _SYSTEM]
    # An earlier message must never pass for the latest: it might be a yes.
    if not said or said[-1].role != "user":
        raise Refusal(Reason.INVALID, "messages: the last one must be the user's.")
    *earlier, last = said
    if _has_attachment(last):
        raise Refusal(Reason.INVALID, "messages: only text is read, not images, audio or files.")
    if not last.text.strip():
        raise Refusal(Reason.INVALID, "messages: the last one is blank.")
    if len(last.text) > MAX_MESSAGE and not plain:
        raise Refusal(Reason.INVALID, f"messages: the last one is over {MAX_MESSAGE} characters.")
    history = history_of([(message.role, message.text) for message in earlier])
    stream = bool(body.stream)
    return Question(last.text, history, stream=stream, stored=False, instructions=instructions)


def _has_attachment(message: ClientMessage) -> bool:
    return isinstance(message.content, list) and any(p.text is None for p in message.content)


def _ignored(body: CompletionRequest, *, system_prompt: bool) -> list[str]:
    found = {
        "system_prompt": system_prompt,
        "tools": body.tools or body.functions,
        "tool_messages": any(m.role not in ("user", "assistant", *_SYSTEM) for m in body.messages),
        "attachments": any(map(_has_attachment, body.messages)),
    }
    return [name for name, present in found.items() if present]


@dataclass
class _Writer:
    body: CompletionRequest
    ignored: list[str]
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))
    opened: bool = False

    def completion(self, answer: Answer) -> Completion:
        return Completion(
            **self._heading(),
            choices=[Choice(message=Reply(content=answer.reply))],
            usage=answer.usage,
            doorward=self._account(answer),
        )

    def chunks(self, event: Event | Error) -> str:
        """No event has a name, since the SDKs break on one."""
        text = "" if self.opened else self._chunk({"role": "assistant", "content": ""})
        self.opened = True
        if isinstance(event, Delta):
            return text + self._chunk({"content": event.text})
        if isinstance(event, Decision):
            return text + ": working\n\n"
        if isinstance(event, Error):
            return text + f"data: {event.model_dump_json()}\n\n"
        usage, account = event.usage.model_dump(), self._account(event).model_dump(mode="json")
        text += self._chunk({}, "stop", doorward=account, x_groq={"id": self.id, "usage": usage})
        if self.body.stream_options and self.body.stream_options.include_usage:
            text += self._chunk({}, choices=[], usage=usage)
        return text + "data: [DONE]\n\n"

    def _chunk(self, delta: dict[str, str], finish: str | None = None, **more: object) -> str:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = self._heading() | {"object": "chat.completion.chunk", "choices": choices} | more
        return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n"

    def _heading(self) -> dict[str, Any]:
        return {"id": self.id, "created": self.created, "model": self.body.model or _WITH_TOOLS}

    def _account(self, answer: Answer) -> Account:
        pending = answer.pending_action
        return Account(calls=answer.calls, pending_action=pending, ignored=self.ignored)
