"""A yes or a no in a chat: which proposal it is about, and what the user is told of the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import Row

from doorward.gateway.chat.consent import consent
from doorward.gateway.chat.conversations import Conversations
from doorward.gateway.chat.messages import AssistantMessage, UserMessage
from doorward.gateway.chat.question import HistoryEntry, Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.chat.waiting_proposal import asks_to_confirm
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.proposals.answers import CANCELLED, Confirmed
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.proposals.store import PendingAction, Proposals
from doorward.gateway.gate.references import REFERENCE
from doorward.gateway.infra.errors import Reason, Refusal

PENDING_HEADER = "X-Doorward-Pending-Action"
_NOTHING_WAITS = "No such proposal waits in this conversation, so nothing was saved."


class ConfirmationRequired(Refusal):
    """Answers a request for typed output with a proposal. No SDK retries its status."""

    def __init__(self, pending: PendingAction) -> None:
        headers = {PENDING_HEADER: pending.id}
        super().__init__(Reason.CONFIRMATION_REQUIRED, pending.preview, headers=headers)
        self.pending = pending


@dataclass(frozen=True)
class Selection:
    """The proposal that a message points at."""

    proposal: Row[Any] | None
    """None if the caller has no such proposal in this conversation."""


async def select(proposals: Proposals, caller: Caller, question: Question) -> Selection | None:
    """None if the message points at no proposal, so that a yes in it is only a word."""
    if question.client_steps or question.pending_id == "":
        return None
    if consent(question.text) and (named := REFERENCE.search(question.text)):
        proposal = await proposals.find(caller, "ref", named[0])
    elif question.pending_id is not None:
        proposal = await proposals.find(caller, "id", question.pending_id)
    elif reference := _last_reference(question.history):
        proposal = await proposals.find(caller, "ref", reference)
    elif reference := _last_reference(_before_repeats(question)):
        proposal = await proposals.find(caller, "ref", reference)
        if proposal is None or proposal.state != "done":  # An old yes can only get its receipt.
            return None
    else:
        return None
    may_join_any = question.stored and question.conversation_id is None
    if proposal and not may_join_any and proposal.conversation_id != question.conversation_id:
        return Selection(proposal=None)
    return Selection(proposal=proposal)


async def answer_to(
    selection: Selection | None, conversations: Conversations, caller: Caller, question: Question
) -> Literal["yes", "no"] | None:
    """The message's answer to its proposal. A bare yes or no to another question is none."""
    if selection is None:
        return None
    answer = consent(question.text)
    proposal = selection.proposal
    if not answer or proposal is None or proposal.state != "pending":
        return answer
    if proposal.ref in question.text:
        return answer
    if proposal.conversation_id and not question.conversation_id:
        joined = replace(question, conversation_id=proposal.conversation_id)
        question = await conversations.with_history(caller, joined)
    elif question.pending_id and not proposal.conversation_id:
        return answer  # No stored chat has spoken of it, so the client has shown it by itself.
    if asks_to_confirm(question.history, proposal.ref):
        return answer
    is_retry = asks_to_confirm(_before_repeats(question), proposal.ref)
    return answer if is_retry else None


async def settle(
    proposals: Proposals,
    confirmations: Confirmations,
    transcript: Transcript,
    proposal: Row[Any] | None,
    *,
    yes: bool,
) -> str:
    """Confirms or cancels the proposal, and returns what the user is told. It may be refused."""
    if proposal is None:
        raise Refusal(Reason.NOT_FOUND, _NOTHING_WAITS)
    if not yes:
        await proposals.cancel(transcript.caller, proposal.id)
        return CANCELLED
    attempt = await confirmations.confirm(transcript.caller, proposal.id)
    if attempt.waiting and isinstance(attempt.answer, Confirmed):
        transcript.awaiting_approval = attempt.waiting
        return attempt.answer.receipt
    for result in attempt.results:
        await transcript.note(result)
    # A receipt quotes its call, and nothing is known of the call behind a stored receipt.
    seen = [result.origins.seen_untrusted for result in attempt.results]
    transcript.ledger.seen_untrusted |= any(seen) or not seen
    if isinstance(attempt.answer, Refusal):
        transcript.calls += [result.decision() for result in attempt.results]
        raise attempt.answer
    transcript.calls += attempt.answer.calls
    if transcript.handed:
        return "\n\n".join(result.in_words() for result in attempt.results if not result.handed)
    return attempt.answer.receipt


def _last_reference(history: Sequence[HistoryEntry]) -> str | None:
    """The reference in the reply that ends the history, if that reply has exactly one."""
    if not history or not isinstance(history[-1], AssistantMessage):
        return None
    references = set(REFERENCE.findall(history[-1].text))
    return references.pop() if len(references) == 1 else None


def _before_repeats(question: Question) -> Sequence[HistoryEntry]:
    """The history before the first of several tries of this same message."""
    history = question.history
    while len(history) >= 2 and history[-2] == UserMessage(question.text):
        history = history[:-2]
    return history
