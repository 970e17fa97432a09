"""The bounded exchange with the model: it proposes calls, and reads what the gate answers."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import lru_cache, partial
from typing import Any

from doorward.gateway import catalog
from doorward.gateway.chat import prompt
from doorward.gateway.chat.budget import compact, fit, tokens
from doorward.gateway.chat.events import Event, Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.decisions import Passage
from doorward.gateway.parsing import parse_object
from doorward.gateway.providers import Model, ModelError, ProposedCall, Text
from doorward.gateway.refusals import Refusal
from doorward.tools import Tool

MAX_CALLS = 32
"""In one turn."""
_SMALLEST_RESULT = 200
_HELD = "NOT done yet. The system asks the user to confirm it. Do not repeat or describe the call."
_BAD_CALL = "(From the system: your last tool call was malformed. Send it again as valid JSON.)"
_UNFINISHED = (
    "I reached the limit of steps for one message before I finished. Ask for less at once."
)


async def converse(
    transcript: Transcript,
    model: Model,
    context: int,
    system: str,
    tools: Sequence[Tool[Any, Any]],
    question: Question,
) -> AsyncGenerator[Event, None]:
    hide = transcript.placeholders
    schemas = [catalog.for_model(tool) for tool in tools]
    turn: list[dict[str, Any]] = [
        {"role": "user", "content": hide.conceal(question.text, typed=True)}
    ]
    # An eighth of the context is kept for the reply.
    room = context * 7 // 8 - tokens(system) - sum(map(_cost, tools))
    room -= tokens(turn[0]["content"])

    for steps_left in reversed(range(transcript.caller.policy.limits.model_calls_per_turn)):
        may_call = steps_left > 0 and len(transcript.calls) < MAX_CALLS
        history = prompt.recent(question.history, room, hide)
        messages = [{"role": "system", "content": system}, *history, *turn]
        said, proposed = "", []
        try:
            reply = model.complete(messages, schemas if may_call else (), stream=question.stream)
            async with aclosing(reply):
                async for event in reply:
                    if isinstance(event, Text):
                        said += event.text
                        for delta in await transcript.relay(event.text):
                            yield delta
                    elif isinstance(event, ProposedCall):
                        proposed.append(event)
                    else:
                        transcript.usage.append(event)
        except ModelError as error:
            if error.code != "model_bad_call" or not steps_left:
                raise
            turn.append({"role": "user", "content": _BAD_CALL})
            continue
        for delta in await transcript.relay("", last=True):
            yield delta
        if not proposed:
            return
        if not may_call:
            break

        # Calls past the limit are neither judged nor shown to the model again.
        proposed = proposed[: MAX_CALLS - len(transcript.calls)]
        calls = [_as_sent(call) for call in proposed]
        turn.append({"role": "assistant", "content": hide.conceal(said), "tool_calls": calls})
        room -= tokens(compact(turn[-1]))
        for left, call in zip(range(len(proposed), 0, -1), proposed, strict=True):
            passage = await transcript.call(call.name, partial(parse_object, call.arguments))
            yield transcript.calls[-1]
            share = max(_SMALLEST_RESULT, min(context // 4, room // (left + 1)))
            content = hide.conceal_masks(fit(_for_model(passage), share))
            turn.append({"role": "tool", "tool_call_id": call.id, "content": content})
            room -= tokens(content)
    if not transcript.held:
        yield transcript.state(_UNFINISHED)


@lru_cache(2048)
def _cost(tool: Tool[Any, Any]) -> int:
    return tokens(compact(catalog.for_model(tool)))


def _for_model(passage: Passage) -> dict[str, Any]:
    if refusal := passage.refusal:
        candidates = [candidate.model_dump() for candidate in refusal.candidates] or None
        return {"error": refusal.reason, "message": refusal.message, "candidates": candidates}
    return {"status": "pending", "message": _HELD} if passage.held else dict(passage.result)


def _as_sent(call: ProposedCall) -> dict[str, Any]:
    """Providers refuse a history that holds a malformed call, even their own."""
    try:
        arguments = compact(parse_object(call.arguments))
    except Refusal:
        arguments = "{}"
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_"
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}
