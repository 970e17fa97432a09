"""What the gateway accepts from a client that keeps the conversation and sends it whole.

A protocol translates everything that it was sent into a `ClientRequest`. Only `accept` decides
what is believed, dropped or refused. What it keeps is masked later, on its way to the model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from doorward.gateway.backends.external.client_tools import (
    ClientToolResult,
    runs_in_client,
    was_handed,
)
from doorward.gateway.chat import attachments
from doorward.gateway.chat.attachments import invalid_messages
from doorward.gateway.chat.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    ToolResultMessage,
    UserMessage,
)
from doorward.gateway.chat.model_request import ModelSettings, ToolChoice, ToolDefinition
from doorward.gateway.chat.question import MAX_MESSAGE, ClientStep, HistoryEntry, Question
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import conflict
from doorward.gateway.infra.keys import Keys

Ignored = str
"""A part of a request that the model is not sent. The client is told of each.

It is `system_prompt`, `tools`, `tool_messages`, `attachments`, or the name of a field.
"""


@dataclass(frozen=True, kw_only=True)
class ClientRequest:
    """A request as the client sent it. Nothing in it is believed yet."""

    messages: Sequence[Message]
    tools: Sequence[ToolDefinition] = ()
    """The tools that the client says it can run, as it describes them."""
    settings: ModelSettings = ModelSettings()  # noqa: RUF009 - it is frozen
    unread: Sequence[str] = ()
    """The names of the fields that the protocol has no translation for."""
    not_loaded: int = 0
    """How many messages of a stored conversation came before `messages`."""
    plain: bool = False
    """Whether it asks for a plain completion, which has no tools and no data."""
    stream: bool = False


@dataclass(frozen=True, kw_only=True)
class Accepted:
    caller: Caller
    """The caller, with those of the client's tools that policy declares."""
    question: Question
    ignored: list[Ignored]


def accept(request: ClientRequest, caller: Caller, keys: Keys) -> Accepted:
    """Makes a turn's question of a request. It refuses one that ends in nothing to answer."""
    caller = replace(caller, client_tools=_declared_client_tools(request, caller))
    said = [message for message in request.messages if not isinstance(message, SystemMessage)]
    messages = attachments.screened(said, caller)
    entries = list(_believed(messages, caller, keys))
    start = _start_of_turn(messages, entries, plain=request.plain)
    text = entries[start].text
    asked = entries[start]
    parts = asked.content if isinstance(asked, UserMessage) and asked.attachments else ()
    if not (text.strip() or parts):
        raise conflict("messages: the last one is blank.")
    if len(text) > MAX_MESSAGE and not request.plain:
        raise invalid_messages(f"the last one is over {MAX_MESSAGE} characters")

    ignored: list[Ignored] = []
    instructions = _system_prompt(request.messages)
    if len(instructions) > caller.policy.limits.client_prompt_characters and not request.plain:
        instructions = ""
        ignored.append("system_prompt")
    if not caller.client_tools.issuperset(tool.name for tool in request.tools):
        ignored.append("tools")
    sent_results = sum(isinstance(message, ToolResultMessage) for message in messages)
    kept_results = 0 if request.plain else sum(len(step.results) for step in _steps(entries))
    if sent_results > kept_results:
        ignored.append("tool_messages")
    if _attachment_count(request.messages) > _attachment_count(messages):
        ignored.append("attachments")
    if request.plain and (request.settings.tool_choice or ToolChoice()).mode == "required":
        ignored.append("tool_choice")
    ignored += [name for name in request.unread if name not in ignored]

    question = Question(
        text=text,
        is_masked=isinstance(asked, UserMessage) and asked.stored,
        parts=tuple(parts),
        history=entries[:start],
        not_loaded=request.not_loaded,
        client_steps=_steps(entries[start:]),
        instructions=instructions,
        settings=request.settings,
        stream=request.stream,
        stored=False,
    )
    return Accepted(caller=caller, question=question, ignored=ignored)


def _declared_client_tools(request: ClientRequest, caller: Caller) -> frozenset[str]:
    if request.plain:
        return frozenset()
    declared = caller.policy.pack.tools_by_name
    return frozenset(tool.name for tool in request.tools if runs_in_client(declared.get(tool.name)))


def _system_prompt(messages: Sequence[Message]) -> str:
    texts = [message.text for message in messages if isinstance(message, SystemMessage)]
    return "\n\n".join(texts).strip()


def _believed(messages: Sequence[Message], caller: Caller, keys: Keys) -> Iterator[HistoryEntry]:
    """The text of both sides, and only those calls that the gateway handed to this user."""
    unclaimed = {
        message.call_id: message.text
        for message in messages
        if isinstance(message, ToolResultMessage)
    }
    for message in messages:
        if isinstance(message, UserMessage):
            yield message if message.attachments else replace(message, content=message.text)
        elif isinstance(message, AssistantMessage):
            results = [
                ClientToolResult(
                    id=call.id,
                    name=call.name,
                    arguments=call.arguments,
                    result=unclaimed.pop(call.id),
                )
                for call in message.tool_calls
                if call.id in unclaimed and was_handed(keys, caller, call.id, call.name)
            ]
            if results:
                yield ClientStep(text=message.text, results=results)
            else:
                yield replace(message, content=message.text, tool_calls=())


def _start_of_turn(
    messages: Sequence[Message], entries: Sequence[HistoryEntry], *, plain: bool
) -> int:
    """The index in `entries` of the user's message that this turn answers.

    Only results of handed calls may follow it. An earlier message must never pass for the latest,
    since it might be a yes.
    """
    last = messages[-1] if messages else None
    if isinstance(last, UserMessage):
        return len(entries) - 1
    if isinstance(last, ToolResultMessage) and last.call_id is not None and not plain:
        start = len(entries) - 1
        while start >= 0 and isinstance(entries[start], ClientStep):
            start -= 1
        if 0 <= start < len(entries) - 1 and isinstance(entries[start], UserMessage):
            return start
    raise conflict(
        "messages: the last one must be the user's, or the result of a call that we sent."
    )


def _attachment_count(messages: Sequence[Message]) -> int:
    return sum(len(message.attachments) for message in messages)


def _steps(entries: Sequence[HistoryEntry]) -> list[ClientStep]:
    return [entry for entry in entries if isinstance(entry, ClientStep)]
