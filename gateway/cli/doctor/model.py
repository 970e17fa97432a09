"""Tries the model: a whole tool round trip, and whether its context is as large as it is set."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from doorward.gateway.chat import prompt, tool_definitions
from doorward.gateway.chat.context_window import bytes_within, input_budget
from doorward.gateway.chat.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from doorward.gateway.chat.model_request import ModelRequest, ToolDefinition
from doorward.gateway.chat.providers import Model, ModelError, Text, Usage
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy import Policy

_PING = ToolDefinition(
    name="ping",
    description="Checks the connection.",
    parameters={"type": "object", "properties": {}},
)
_ROOM_FOR_A_TURN = 500
"""The tokens of a short message and one small result."""
_SHORT_PROBE = 12_000
_LONG_PROBE = 48_000
"""Only a server of one's own is sent this many tokens, since a hosted one charges for them."""
_WORDS = ("the", "and", "for", "not", "you", "all", "can", "one", "new", "day")  # One token each
_WORDS_PER_MESSAGE = 500
_FIRST_WORD = "walnut"
_LAST_WORD = "lantern"
_CONTEXT_ADVICE = (
    "Raise the server's context (Ollama: OLLAMA_CONTEXT_LENGTH), "
    "and set DOORWARD_MODEL_CONTEXT to it."
)


@dataclass(frozen=True)
class _Reply:
    text: str
    calls: tuple[ToolCall, ...]
    usage: Usage


async def try_model(model: Model, settings: Settings, policy: Policy | None) -> str:
    """What works. It raises SetupError, with what to change, for the first thing that does not."""
    step = ""
    try:
        conversation: list[Message] = [UserMessage("Call the ping tool.")]
        reply = await _ask(model, conversation, [_PING])
        if not any(call.name == _PING.name for call in reply.calls):
            raise SetupError(
                f"{model.name} answers, but made no tool call when told to. "
                "Use a model and server that can."
            )
        step = ", when sent its tool call's result"
        conversation.append(AssistantMessage(reply.text, tool_calls=reply.calls))
        conversation += [ToolResultMessage('{"ok":true}', call_id=call.id) for call in reply.calls]
        reply = await _ask(model, conversation, [_PING])
    except ModelError as error:
        text = str(error).replace("Ask the operator to c", "C").replace("ask the operator to ", "")
        if error.code == "model_unavailable":
            text += " If it lasts, check the provider's URL, and that this host can reach it."
        raise SetupError(f"{model.name}{step}: {text}") from None
    if policy:
        _check_room_for_tools(settings.model_context, policy)
    found = f"{model.name} answers, calls tools and reads their results."
    for size in _probe_sizes(model, settings):
        try:
            await _check_reads_all(model, size, short_count=reply.usage.prompt_tokens)
        except ModelError as error:
            if error.code == "model_context":
                raise SetupError(
                    f"{model.name} refuses {size:,} tokens. {_CONTEXT_ADVICE}"
                ) from None
            return f"{found} A request of {size:,} tokens could not be tried ({error.code})."
    return found


def _check_room_for_tools(context: int, policy: Policy) -> None:
    budget = min(policy.limits.tool_tokens, context // 2)
    for role in policy.grants.table:
        tools = [tool for tool in policy.pack.tools if policy.grants.lines([role], tool.name)]
        costs = [tool_definitions.cost(tool) for tool in tools]
        offered = max([min(sum(costs), budget), *costs])  # One tool is offered at any size.
        needed = prompt.usual_tokens(policy.pack) + offered + _ROOM_FOR_A_TURN
        if needed > input_budget(context):
            raise SetupError(
                f"A context of {context:,} tokens is too small. With its tools, a request of the "
                f"role {role} takes about {needed:,}, and the reply needs room too. "
                "Use a model with a larger context, and raise DOORWARD_MODEL_CONTEXT."
            )


def _probe_sizes(model: Model, settings: Settings) -> list[int]:
    url = (settings.model_url or "").strip()
    if "api.groq.com" in url or (not url and model.name.lower().startswith("groq/")):
        return []  # Groq refuses what is too long, and one probe would exceed its free tier.
    sizes = [_SHORT_PROBE]
    if url.startswith("http://") or model.name.startswith("ollama"):
        sizes.append(_LONG_PROBE)
    most_words = bytes_within(input_budget(settings.model_context)) // len("the ")
    return sorted({min(size, most_words) for size in sizes})


async def _check_reads_all(model: Model, size: int, *, short_count: int) -> None:
    """Sends `size` tokens. The server's count, or else the model's answer, shows any loss."""
    conversation: list[Message] = [UserMessage(f"The first code word is {_FIRST_WORD}.")]
    for start in range(0, size, _WORDS_PER_MESSAGE):
        # The words are random, since some servers leave cached text out of their count.
        words = random.choices(_WORDS, k=min(_WORDS_PER_MESSAGE, size - start))  # noqa: S311
        conversation += [AssistantMessage("Go on."), UserMessage(" ".join(words))]
    question = f"The second code word is {_LAST_WORD}. Say both code words."
    conversation += [AssistantMessage("Go on."), UserMessage(question)]
    reply = await _ask(model, conversation, [])
    count = reply.usage.prompt_tokens
    if count not in (0, short_count):
        if count < size * 0.8:
            raise SetupError(
                f"{model.name} read only {count:,} of {size:,} tokens: its context is too small, "
                f"and its server drops the rest in silence. {_CONTEXT_ADVICE}"
            )
    elif _LAST_WORD in reply.text.lower() and _FIRST_WORD not in reply.text.lower():
        raise SetupError(
            f"{model.name} lost the start of {size:,} tokens: its context is too small. "
            + _CONTEXT_ADVICE
        )


async def _ask(
    model: Model, messages: Sequence[Message], tools: Sequence[ToolDefinition]
) -> _Reply:
    request = ModelRequest(messages=messages, tools=tools, stream=True)
    events = [event async for event in model.complete(request)]
    [usage] = [event for event in events if isinstance(event, Usage)]
    if usage.model != model.name:
        raise SetupError(
            f"{model.name} failed, and its fallback {usage.model} answered. "
            "Check DOORWARD_MODEL, and your quota."
        )
    return _Reply(
        text="".join(event.text for event in events if isinstance(event, Text)),
        calls=tuple(event for event in events if isinstance(event, ToolCall)),
        usage=usage,
    )
