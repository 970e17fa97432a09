"""The bounded exchange with the model: it proposes calls, and reads what the gate answers."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from doorward.gateway.chat import client_settings
from doorward.gateway.chat.bad_call import bad_call_notice
from doorward.gateway.chat.carried_calls import CarriedCall
from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.events import Delta, Event
from doorward.gateway.chat.json_output import for_output
from doorward.gateway.chat.messages import ToolCall
from doorward.gateway.chat.metering import MeteredModel
from doorward.gateway.chat.model_context import ModelContext
from doorward.gateway.chat.model_reply import ModelReply
from doorward.gateway.chat.model_request import ModelRequest
from doorward.gateway.chat.providers import ModelError
from doorward.gateway.chat.question import Question
from doorward.gateway.chat.tool_choice import ChoiceKeeper
from doorward.gateway.chat.tool_messages import result_data
from doorward.gateway.chat.tool_offer import ToolOffer
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.strict_json import parse_object
from doorward.tools import Tool

MAX_CALLS = 32
"""The most tool calls in one turn."""
_FREE_SEARCHES = 3
"""This many steps that only search for tools do not count as model calls of the turn."""
_CUT_OFF = "The reply reached the limit of its length here."
_UNFINISHED = (
    "I reached the limit of steps for one message before I finished. Ask for less at once."
)


async def converse(
    transcript: Transcript,
    model: MeteredModel,
    context_size: int,
    system: str,
    tools: Sequence[Tool[Any, Any]],
    question: Question,
) -> AsyncGenerator[Event, None]:
    """Asks the model, and puts its calls to the gate, until it has answered or reaches a limit."""
    mask = partial(client_settings.masked, question.settings, transcript.placeholders)
    settings = await offload(mask, question.settings)
    offered = [tool.name for tool in tools]
    choice = ChoiceKeeper(settings, offered, transcript.caller.client_tools)
    asked = for_output(model, settings)
    policy = transcript.caller.policy
    budget = min(policy.limits.tool_tokens, context_size // 2)
    select = partial(
        ToolOffer, tools, question, budget, transcript.caller.memo, policy.pack.aliases
    )
    offer = await offload(select, offered, question.history)
    context = ModelContext(transcript, context_size, system)
    context.count_tools(offer.definitions)
    context.count_output(settings.output)
    await context.add_question(question)
    await _make_opening_calls(transcript, context, question)

    steps_left = _model_calls_allowed(transcript)
    free_searches = _FREE_SEARCHES
    while steps_left:
        steps_left -= 1
        is_last = not steps_left or len(transcript.calls) >= MAX_CALLS or choice.stuck
        request = ModelRequest(
            messages=await context.messages(),
            tools=offer.definitions,
            settings=settings,
            stream=question.stream,
        )
        request = choice.request(request, is_last=is_last)
        reply = ModelReply(transcript)
        try:
            async with aclosing(reply.read(asked, request)) as deltas:
                async for delta in deltas:
                    yield delta
        except ModelError as error:
            if error.code != "model_bad_call" or not steps_left:
                raise
            context.add_notice(bad_call_notice(error, transcript.placeholders))
            continue
        if transcript.finish == "length":
            for delta in await _receipts(transcript):
                yield delta
            if question.stored:  # A person reads it, where a program reads the finish reason.
                yield transcript.state(_CUT_OFF)
        if not reply.calls:
            return
        if is_last and not request.tools:
            break

        # Calls past the limit are neither judged nor shown to the model again.
        calls = reply.calls[: MAX_CALLS - len(transcript.calls)]
        await context.add_reply(reply.text, calls)
        transcript.to_carry.append([])
        for number, call in enumerate(calls, start=1):
            if call.name == offer.search_name:
                data = offer.find(call.arguments)
                await context.add_result(call, data, still_to_come=len(calls) - number)
                continue
            if objection := choice.objection(call, number):
                data = {"error": objection}
                await context.add_result(call, data, still_to_come=len(calls) - number)
                continue
            result = await transcript.call(call.name, partial(parse_object, call.arguments))
            if call.provider_fields:
                transcript.new_reasoning[result.id] = call.provider_fields
            offer.load(result.name)
            yield transcript.calls[-1]
            if result.outcome == "unknown":  # The turn ends, or the model would try it again.
                yield transcript.state(result.in_words())
                transcript.unfinished = True
                return
            if not result.handed:
                data = result_data(result)
                if not result.held:  # Its task replays a held call.
                    steered = result.steered or result.wrote
                    carried = CarriedCall(call=call, data=data, steered=steered)
                    transcript.to_carry[-1].append(carried)
                await context.add_result(call, data, still_to_come=len(calls) - number)
                context.add_images(call, result.media)
        choice.end_step()
        context.count_tools(offer.definitions)
        if free_searches and {call.name for call in calls} == {offer.search_name}:
            free_searches -= 1
            steps_left += 1
        if transcript.handed:
            for delta in await _receipts(transcript):
                yield delta
            return
        if transcript.ending or transcript.is_clients_move:
            return
    transcript.unfinished = True
    if not (transcript.held or transcript.caller.work):
        yield transcript.state(_UNFINISHED)


async def _receipts(transcript: Transcript) -> list[Delta]:
    """Tells of the turn's writes, where the model gets no chance to."""
    deltas = []
    for result in transcript.untold_results:
        if result.wrote and result.data:
            deltas += await transcript.relay(result.in_words(), last=True)
    return deltas


async def _make_opening_calls(
    transcript: Transcript, context: ModelContext, question: Question
) -> None:
    for number, (name, arguments) in enumerate(question.opening_calls):
        result = await transcript.call(name, dict(arguments).copy)
        call = ToolCall(id=f"opening{number:02}", name=name, arguments=compact(arguments))
        await context.add_opening_call(call, result_data(result))


def _model_calls_allowed(transcript: Transcript) -> int:
    limits = transcript.caller.policy.limits
    if transcript.caller.work:
        return limits.agents.model_calls_per_turn
    return limits.model_calls_per_turn
