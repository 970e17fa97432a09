"""Earlier messages as the model may read them: masked again, and only as many as fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Any

from doorward.gateway.backends.external.client_tools import masked_result
from doorward.gateway.chat import tool_messages
from doorward.gateway.chat.carried_calls import CarriedCall
from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.context_window import message_tokens, tokens
from doorward.gateway.chat.events import Cut
from doorward.gateway.chat.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from doorward.gateway.chat.question import ClientStep, Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.chat.truncation import shorten
from doorward.gateway.gate.masking.placeholders import PlaceholderValue
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.strict_json import parse_object

_LEFT_OUT = "(From the system: the first {} messages are left out, to fit your context.)"
_SHORTEST_MESSAGE = 200
"""An earlier message is cut to fit, if that leaves it this many tokens."""


@dataclass(frozen=True)
class ReplayedStep:
    """A client's step, masked. Providers refuse a call without its result, so it stays whole."""

    messages: Sequence[Message]
    cut: Sequence[Cut]


ReplayedEntry = UserMessage | AssistantMessage | ReplayedStep
_Answered = tuple[ToolCall, dict[str, Any]]
"""A call and its result, both masked."""


def replay(transcript: Transcript, question: Question, result_budget: int) -> list[ReplayedEntry]:
    """The history with each of the client's steps replayed. `History` masks its other entries."""
    history = question.history
    has_steps = any(isinstance(entry, ClientStep) for entry in (*history, *question.client_steps))
    for entry in history:
        if isinstance(entry, UserMessage):  # A call or a result may echo a value typed earlier.
            transcript.placeholders.numbers.note(entry.text)
            if has_steps:
                transcript.placeholders.conceal(entry.text)
    return [
        replay_step(transcript, entry, result_budget) if isinstance(entry, ClientStep) else entry
        for entry in history
    ]


def replay_step(transcript: Transcript, step: ClientStep, result_budget: int) -> ReplayedStep:
    """The client's calls and their results, after those that the gateway answered meanwhile."""
    carried = [reply for ran in step.results for reply in transcript.carried.get(ran.id, ())]
    *earlier, beside = carried or [[]]
    replies = [("", _enter_carried(transcript, step, reply)) for reply in earlier if reply]
    last = _enter_carried(transcript, step, beside) + _enter_client_calls(transcript, step)
    last.sort(key=lambda answered: not answered[0].provider_fields)  # Reasoning comes first.
    replies.append((transcript.placeholders.conceal(step.text), last))
    messages: list[Message] = []
    cut = []
    for text, calls in replies:
        messages.append(AssistantMessage(text, tool_calls=tuple(call for call, _ in calls)))
        for call, result in calls:
            fitted = tool_messages.result_text(transcript.placeholders, result, result_budget)
            messages.append(ToolResultMessage(fitted.text, call_id=call.id))
            if fitted.left_out:
                cut.append(Cut(part="result", tool=call.name, left_out=fitted.left_out))
    return ReplayedStep(messages, cut)


def _enter_carried(
    transcript: Transcript, step: ClientStep, reply: Sequence[CarriedCall]
) -> list[_Answered]:
    """Enters calls that the gateway answered in the ledger. They are masked already."""
    answered = []
    for carried in reply:
        call = carried.call
        if any(ran.after_untrusted for ran in step.results):
            transcript.ledger.addresses.add_arguments(list(parse_object(call.arguments).values()))
        if "error" not in carried.data or "service_error" in carried.data:
            transcript.ledger.read(call.name, carried.data, steered=carried.steered)
        arguments = transcript.placeholders.conceal_masks(call.arguments)
        answered.append((replace(call, arguments=arguments), carried.data))
    return answered


def _enter_client_calls(transcript: Transcript, step: ClientStep) -> list[_Answered]:
    """Masks the calls that the client ran and their results, and enters them in the ledger."""
    placeholders = transcript.placeholders
    ledger = transcript.ledger
    masker = Masker(
        transcript.caller.policy.fields,
        show=lambda secret: placeholders.keep(PlaceholderValue(secret)),
    )
    answered = []
    for ran in step.results:
        result = masked_result(transcript.caller, ran, placeholders)
        ledger.seen_untrusted |= ran.after_untrusted
        fields = transcript.stored_reasoning.get(ran.id, {})
        call = ToolCall(id=ran.id, name=ran.name, arguments=ran.arguments, provider_fields=fields)
        call = tool_messages.well_formed(call)
        arguments = parse_object(call.arguments)
        if ran.after_untrusted:
            ledger.addresses.add_arguments(list(arguments.values()))
        ledger.read(ran.name, result, steered=ran.steered)
        masked_arguments = placeholders.conceal_masks(compact(masker.data(arguments)))
        answered.append((replace(call, arguments=masked_arguments), result))
    return answered


class History:
    """The earlier messages of one turn. Each is masked once, and only if there is room for it."""

    def __init__(
        self, transcript: Transcript, entries: Sequence[ReplayedEntry], not_loaded: int = 0
    ) -> None:
        """`not_loaded` counts the stored messages that came before these."""
        self._transcript = transcript
        # No model reads a greeting, which comes before the user's first message.
        self.entries = list(dropwhile(lambda entry: not isinstance(entry, UserMessage), entries))
        self._not_loaded = not_loaded
        if not_loaded:
            self._not_loaded += len(entries) - len(self.entries)
        self._masked: dict[int, list[Message]] = {}

    def recent(self, budget: int) -> list[Message]:
        """The latest messages that fit. The model and the client are told of the others."""
        budget -= tokens(_LEFT_OUT)
        newest_first: list[Message] = []
        waiting = len(self.entries)
        while waiting and budget > 0:
            entry = self.entries[waiting - 1]
            messages = self._messages(waiting - 1)
            size = message_tokens(*messages)
            if size > budget:
                if isinstance(entry, ReplayedStep) or budget < _SHORTEST_MESSAGE:
                    break
                messages = [self._shortened(messages[0], budget)]
            elif isinstance(entry, ReplayedStep):
                self._transcript.report_cut(*entry.cut)
            budget -= size
            newest_first += reversed(messages)
            waiting -= 1
        missing = self._not_loaded + sum(_count(entry) for entry in self.entries[:waiting])
        if missing:
            newest_first.append(UserMessage(_LEFT_OUT.format(missing)))
            left_out = f"the first {missing} messages"
            self._transcript.report_cut(Cut(part="history", left_out=left_out))
        return newest_first[::-1]

    def _messages(self, index: int) -> Sequence[Message]:
        entry = self.entries[index]
        if isinstance(entry, ReplayedStep):
            return entry.messages
        if index not in self._masked:
            text = self._transcript.placeholders.conceal(entry.text)
            self._masked[index] = (
                [entry.with_text(text)] if text.strip() or entry.attachments else []
            )
        return self._masked[index]

    def _shortened(self, message: Message, budget: int) -> Message:
        fitted = shorten(message.text, budget - message_tokens(UserMessage("")))
        if not fitted.left_out:
            return message
        self._transcript.report_cut(Cut(part="earlier_message", left_out=fitted.left_out))
        return message.with_text(fitted.text)


def _count(entry: ReplayedEntry) -> int:
    return len(entry.messages) if isinstance(entry, ReplayedStep) else 1
