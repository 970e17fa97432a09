"""A completion with no tools and no data, for the titles and summaries that frontends ask for."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from doorward.gateway.chat import client_settings
from doorward.gateway.chat.context_window import input_budget, message_tokens
from doorward.gateway.chat.events import Cut, Event
from doorward.gateway.chat.history import History
from doorward.gateway.chat.json_output import for_output
from doorward.gateway.chat.messages import Message, SystemMessage
from doorward.gateway.chat.metering import Meter, metered, require
from doorward.gateway.chat.model_reply import ModelReply
from doorward.gateway.chat.model_request import ModelRequest
from doorward.gateway.chat.providers import Model
from doorward.gateway.chat.question import ClientStep, Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.chat.truncation import shorten
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload

_SYSTEM = "You have no tools and no data here, and you cannot change anything."
_SHORTEST_MESSAGE = 200  # In tokens.


async def complete(
    transcript: Transcript, model: Model | None, meter: Meter, context_size: int, question: Question
) -> AsyncGenerator[Event, None]:
    """Relays one reply of the model. A call that it proposes all the same is dropped."""
    if model is None:
        raise Refusal(Reason.UNAVAILABLE, "No language model is set.")
    conceal = partial(_messages, transcript, question, input_budget(context_size))
    mask = partial(client_settings.masked, question.settings, transcript.placeholders)
    settings = await offload(mask, question.settings)
    messages = await offload(conceal, question)
    request = ModelRequest(messages=messages, settings=settings, stream=question.stream)
    require(transcript.caller.policy, transcript.caller.principal.org_id, "chat")
    metered_model = await metered(model, meter, transcript.caller, "chat")
    reply = ModelReply(transcript).read(for_output(metered_model, settings), request)
    async with aclosing(reply):
        async for delta in reply:
            yield delta


def _messages(transcript: Transcript, question: Question, budget: int) -> list[Message]:
    conceal = transcript.placeholders.conceal
    system = SystemMessage(f"{_SYSTEM}\n\n{conceal(question.instructions)}")
    budget -= message_tokens(system)
    if budget < _SHORTEST_MESSAGE:
        raise Refusal(Reason.TOO_LARGE, "The system prompt fills the model's context.")
    fitted = shorten(conceal(question.text), budget)
    if fitted.left_out:
        transcript.report_cut(Cut(part="message", left_out=fitted.left_out))
    message = question.message.with_text(fitted.text)
    entries = [entry for entry in question.history if not isinstance(entry, ClientStep)]
    history = History(transcript, entries, question.not_loaded)
    earlier = history.recent(budget - message_tokens(message))
    return [system, *earlier, message]
