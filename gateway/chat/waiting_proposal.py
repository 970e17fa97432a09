"""A proposal that waits while the chat talks on, and what a later bare yes means for it.

A reply that leaves it waiting ends with its preview again, so a yes answers the gateway's own
question. If the model asks something itself, the reply ends with a reminder instead. A bare yes
then belongs to the model, and only a yes that names the proposal confirms it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from doorward.gateway.chat.messages import AssistantMessage
from doorward.gateway.chat.question import HistoryEntry, Question
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate.held_call import as_shown
from doorward.gateway.gate.proposals.store import PendingAction, Proposals

_REMINDER = 'The proposal still waits, and nothing is saved yet. To confirm it, say "yes {}".'
_INVITES_A_YES = re.compile(
    r"[?\uff1f\u061f]|\b(?:let me know|would you like|if you(?:'d| would)? (?:want|like)"
    r"|shall i|should i|do you want|say the word|(?:say|reply|answer) \W?yes)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class WaitingProposal:
    """A pending proposal that this turn's message neither confirms, cancels nor objects to."""

    proposals: Proposals
    row: Row[Any]

    async def is_proposed_again(self, transcript: Transcript) -> bool:
        """Whether the turn held just this proposal's calls, so that nothing replaces it."""
        return as_shown(await self.proposals.held_calls(self.row)) == as_shown(transcript.held)

    async def keep(self, transcript: Transcript, question: Question) -> PendingAction | None:
        """Keeps it for this conversation. None if it has ended during the turn."""
        if not any(self.row.ref in reply for reply in _replies(question.history)):
            transcript.ledger.seen_untrusted = True  # Nothing is known of what its preview quotes.
        return await self.proposals.keep_pending(transcript.caller, self.row.id)


def ending_for(reply: str, pending: PendingAction) -> str:
    """The last paragraphs of a reply that leaves a proposal waiting."""
    if _INVITES_A_YES.search(reply):
        return _REMINDER.format(pending.ref)
    return pending.preview


def asks_to_confirm(history: Sequence[HistoryEntry], reference: str) -> bool:
    """Whether the last thing that the user was asked is to confirm this proposal."""
    last = next((reply for reply in reversed(_replies(history)) if reply.strip()), "")
    return reference in last and f"yes {reference}" not in last


def _replies(history: Sequence[HistoryEntry]) -> list[str]:
    return [entry.text for entry in history if isinstance(entry, AssistantMessage)]
