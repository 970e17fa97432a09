"""What a user is told when a proposal is settled."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Row
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.held_call import approval_by
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.media import MediaList
from doorward.gateway.gate.proposals.table import (
    AWAITING_APPROVAL,
    AWAITING_CLIENT,
    DROPPED,
    state_of,
)
from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.gate.results import CallResult, Decision
from doorward.gateway.gate.text import markdown
from doorward.gateway.gate.tool_traits import traits

CANCELLED = "Cancelled. Nothing was saved."


class Confirmed(BaseModel):
    outcome: str
    """`allowed`, or else that of the outside call that did not succeed: `failed` or `unknown`.

    It is `awaiting_client` if nothing runs until the client that has the tool goes on, and
    `awaiting_approval` if nothing runs until a second person approves.
    """
    receipt: str
    result: dict[str, Any]
    """Of the first call."""
    results: list[dict[str, Any]]
    calls: list[Decision]
    media: MediaList = []
    """Only in the answer to the yes that ran the calls."""

    def to_store(self) -> str:
        return self.model_dump_json(exclude={"media"})


@dataclass(frozen=True)
class Settlement:
    """How a proposal ended, as a message for the conversation in which it was made."""

    text: str
    calls: Sequence[Decision] = ()
    untrusted: bool = False
    """Whether the text may quote what outsiders wrote."""


OnSettled = Callable[[AsyncConnection, Caller, str | None, Settlement], Awaitable[None]]
"""Is called in the transaction that settles a proposal, with its conversation's id, if any."""


def confirmed(results: Sequence[CallResult]) -> Confirmed:
    data = [result.data or _without_data(result) for result in results]
    outcome = next((result.outcome for result in results if result.refusal), "allowed")
    paragraphs = [result.in_words() for result in results]
    if approvals := results[0].request.approvals:
        paragraphs.insert(0, _approved_by(approvals))
    return Confirmed(
        outcome="failed" if outcome == "denied" else outcome,
        receipt="\n\n".join(paragraphs),
        result=data[0],
        results=data,
        calls=[result.decision() for result in results],
        media=[media for result in results for media in result.media],
    )


def standing(row: Row[Any]) -> str:
    """A proposal's state, told more exactly where one state covers several endings."""
    if row.outcome == DROPPED:
        return "dropped"
    if row.state != "done":
        return state_of(row)
    outcome = Confirmed.model_validate_json(row.outcome).outcome
    if outcome != "allowed":
        return outcome
    return "approved" if row.approval else "confirmed"


def waits_for(roles: Sequence[str], reference: str) -> str:
    return f"It waits for {approval_by(roles)}. Reference {reference}"


def awaiting_approval(roles: Sequence[str], reference: str) -> Confirmed:
    receipt = f"Not done yet. {waits_for(roles, reference)}"
    return Confirmed(outcome=AWAITING_APPROVAL, receipt=receipt, result={}, results=[], calls=[])


def awaiting_client(tool: str) -> Confirmed:
    receipt = (
        f"Confirmed, but not run yet. Your app runs {markdown.escape(tool)} when it goes on with "
        "that tool attached."
    )
    return Confirmed(outcome=AWAITING_CLIENT, receipt=receipt, result={}, results=[], calls=[])


def settlement(answer: Confirmed, results: Sequence[CallResult]) -> Settlement:
    untrusted = any(_shows_untrusted_text(result) for result in results)
    return Settlement(text=answer.receipt, calls=answer.calls, untrusted=untrusted)


def _without_data(result: CallResult) -> dict[str, Any]:
    quoted = result.refusal.quoted() if result.refusal else {}
    return {"summary": result.in_words(), **quoted}


def _approved_by(approvals: Mapping[str, str]) -> str:
    return f"Approved by {' and '.join(map(markdown.escape, approvals.values()))}."


def _shows_untrusted_text(result: CallResult) -> bool:
    """A receipt quotes its call, and that of an outside write holds the service's answer too."""
    tool = result.tool
    if result.origins.seen_untrusted or tool is None or not tool.writes:
        return True
    if result.refusal and result.refusal.service_error:
        return True
    if not (traits(tool).quotes_answer and result.data):
        return False
    fields = result.caller.policy.fields
    ledger = Ledger(fields.untrusted, Placeholders(fields))
    ledger.read(tool.name, result.data, steered=True)
    return ledger.seen_untrusted
