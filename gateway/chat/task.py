"""A task's proposals, for a client that keeps the conversation and so sends many requests for it.

A request finds its task in one of three ways: by a reference in its messages, by the id of a call
whose result it brings, or by opening with the same user messages as the request that was held.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import Any
from uuid import uuid4

from sqlalchemy import Row

from doorward.gateway.backends.external.client_tools import (
    ClientToolResult,
    runs_in_client,
    takes_output,
)
from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.messages import AssistantMessage, ToolCall, UserMessage
from doorward.gateway.chat.question import ClientStep, Question
from doorward.gateway.chat.tool_messages import AWAITING_APPROVAL, HELD
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.held_call import HeldCall, as_shown
from doorward.gateway.gate.proposals import table
from doorward.gateway.gate.proposals.confirmation import lacks_client_tool, stored_answer
from doorward.gateway.gate.proposals.store import PendingAction, Proposals
from doorward.gateway.gate.references import REFERENCE
from doorward.gateway.gate.text import markdown
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload

_OPENING = "opening:"
"""Starts the key of a task that the same request, sent again, still leads to."""
_DECLINED = {"status": "declined", "message": "The user said no, so this was NOT done."}
_AWAITS_AGENT = {
    "status": "not_run",
    "message": (
        "The user confirmed this, but it has NOT run. It runs by itself once an agent that has "
        "the tool takes over, so hand off to that agent. If you cannot, say that it was not done."
    ),
}
_HANDED_EARLIER = {
    "status": "handed_over",
    "message": (
        "The user confirmed this, and it was handed to the app earlier. Its result is not known "
        "here. Do not repeat it, and do not make up a result."
    ),
}


def expects_type(caller: Caller, question: Question) -> bool:
    """Whether a program parses the answer, so that no sentence of the gateway's can be it."""
    if question.settings.output is not None:
        return True
    tools = caller.policy.pack.tools_by_name
    return any(takes_output(tools[name]) for name in caller.client_tools)


class Task:
    """What earlier requests left for this turn. In a stored conversation there is nothing."""

    def __init__(
        self, proposals: Proposals, keys: Keys, transcript: Transcript, question: Question
    ) -> None:
        self._proposals = proposals
        self._keys = keys
        self._transcript = transcript
        self._question = question
        self.typed = expects_type(transcript.caller, question)
        self._by_program = self.typed or bool(transcript.caller.client_tools)
        self.reference: str | None = None
        """The reference that calls which are handed over now carry."""
        self._key: str | None = None
        self._rows: Sequence[Row[Any]] = ()
        self._unshown: Row[Any] | None = None
        """The proposal that was made beside the calls whose results this request brings."""

    async def load(self, pointed_at: Row[Any] | None) -> None:
        """Finds the task's proposals. `pointed_at` is the one that the messages refer to."""
        if self._question.stored:
            return
        linked = await self._linked_proposal()
        known = linked or pointed_at or await self._approved_earlier()
        if known is not None and known.task is not None:
            self._key = known.task
        elif self._by_program:
            self._key = await offload(self._opening_key, self._question)
        else:
            self._key = uuid4().hex
            return
        await self._read_rows(self._key, known)
        if self._settled():
            self.reference = known.ref if known else self._settled()[-1].ref
        if linked is not None and _is_pending(linked):
            self._unshown = linked
            self._transcript.held += await self._proposals.held_calls(linked)
        if pointed_at is not None and pointed_at.id in [row.id for row in self._settled()]:
            await self._leave_opening()  # This client goes on with its history.

    async def after_answer(self, proposal: Row[Any] | None) -> None:
        """Loads the task as it is now that this turn has settled one of its proposals."""
        if self._key is not None:
            await self._read_rows(self._key, proposal)
        elif self._by_program:
            await self.load(proposal)

    def needs_model(self, *, yes: bool) -> bool:
        """Whether the model must go on, now that this turn has settled a proposal."""
        if self._transcript.handed or self._transcript.awaiting_approval:
            return False
        tools = self._transcript.caller.policy.pack.tools_by_name
        # A write that failed, or that was handed over before, is told in the gateway's own words.
        ran_here = all(
            call.outcome == "allowed" and not runs_in_client(tools.get(call.tool))
            for call in self._transcript.calls
        )
        return self.typed or (self._by_program and yes and ran_here)

    def ready_to_hand(self) -> Row[Any] | None:
        """A proposal that has its yes, and whose tools this request attaches."""
        for row in self._rows:
            if row.state == table.AWAITING_CLIENT and not self._missing_tools(row):
                self.reference = row.ref
                return row
        return None

    def stopped_for_approval(self, pointed_at: Row[Any] | None) -> Row[Any] | None:
        """A proposal that waits for a second person, if the model can add nothing until then.

        That is so for a typed answer, and for a request that only starts the task again.
        """
        starts_again = pointed_at is None and not self._question.client_steps
        if not (self.typed or starts_again):
            return None
        return next(filter(_awaits_approval, self._rows), None)

    def call_digests(self) -> list[str]:
        """The digests of its proposals' calls."""
        return [call.digest for row in self._rows for call in table.kept_calls(row)]

    async def enter_earlier_calls(self) -> list[tuple[ToolCall, dict[str, Any]]]:
        """The proposals' calls and what came of them, but for those that the client reports.

        From now on, the gate refuses a repeat of one that is settled.
        """
        if not self._rows:
            return []
        digests = [call.digest for row in self._settled() for call in table.kept_calls(row)]
        self._transcript.caller = replace(self._transcript.caller, settled=frozenset(digests))
        texts = [(row.calls, row.outcome) for row in self._rows]
        return await offload(self._earlier_calls, texts, self._question)

    async def propose(self) -> PendingAction:
        """Proposes the turn's held calls, unless the task has proposed just these already."""
        held = self._transcript.held
        pending = await self._same_proposal(held)
        if pending is None:
            replaces = self._unshown.id if self._unshown else None
            pending = await self._proposals.propose(
                self._transcript.caller, held, task=self._key, replaces=replaces
            )
        self.reference = pending.ref
        return pending

    async def end_if_finished(self) -> str | None:
        """Ends the task, if this turn has its last answer. The same request then starts a new one.

        A task with a confirmed call that has not run stays open. Text that says so is returned,
        or raised if the answer is typed, since a program would take that answer for success.
        """
        if not all(takes_output(result.tool) for result in self._transcript.handed):
            return None
        waiting = [row for row in self._rows if row.state == table.AWAITING_CLIENT]
        if not (waiting or any(map(_awaits_approval, self._rows))):
            await self._leave_opening()
        stranded = [row for row in waiting if self._missing_tools(row)]
        if not stranded:
            return None
        tools = dict.fromkeys(call.tool for row in stranded for call in table.kept_calls(row))
        message = (
            f"NOT done: {', '.join(tools)} was confirmed, but the task ended before an agent with "
            "that tool took over. Go on with such an agent, or cancel the proposal."
        )
        if self.typed:  # With a reference in it, a program would take it for a new hold.
            raise Refusal(Reason.INVALID, message)
        return f"{markdown.escape(message)} ({stranded[-1].ref})"

    def _earlier_calls(self) -> list[tuple[ToolCall, dict[str, Any]]]:
        ledger = self._transcript.ledger
        placeholders = self._transcript.placeholders
        for text in _user_texts(self._question):  # A call may hold a number that was typed.
            placeholders.numbers.note(text)
        reported = {(ran.reference, ran.name) for ran in _client_results(self._question)}
        earlier: list[tuple[ToolCall, dict[str, Any]]] = []
        for row in self._rows:
            for kept, outcome in zip(table.kept_calls(row), self._outcomes(row), strict=False):
                ledger.seen_untrusted |= kept.seen_untrusted
                if kept.seen_untrusted:
                    ledger.addresses.add_arguments(list(kept.arguments.values()))
                if row.state == "done":
                    if (row.ref, kept.tool) in reported:
                        continue
                    ledger.read(kept.tool, outcome, steered=True)
                masked = compact(self._transcript.masker.data(kept.arguments))
                arguments = placeholders.conceal_masks(masked)
                call = ToolCall(
                    id=f"earlier{len(earlier):02}",
                    name=kept.tool,
                    arguments=arguments,
                    provider_fields=self._transcript.stored_reasoning.get(kept.digest, {}),
                )
                earlier.append((call, outcome))
        return earlier

    def _outcomes(self, row: Row[Any]) -> Iterable[dict[str, Any]]:
        """What the model is told of each call of a proposal. It may be told nothing yet."""
        if row.state == "done":
            return self._results(row)
        if row.state == table.AWAITING_CLIENT:
            return repeat(_AWAITS_AGENT)
        if row.state == Reason.CANCELLED:
            return repeat(_DECLINED)
        if _awaits_approval(row):
            return repeat(AWAITING_APPROVAL)
        if row.approval and table.state_of(row) not in table.OPEN:
            if row.state == Reason.DECLINED:  # The reason is another person's text.
                self._transcript.ledger.seen_untrusted = True
            return repeat({"status": table.state_of(row), "message": table.why_closed(row)})
        if self._unshown is not None and row.id == self._unshown.id:
            return repeat(HELD)
        return ()

    def _results(self, row: Row[Any]) -> Iterator[dict[str, Any]]:
        """The results of a proposal that is done. Only the client has those of its own calls."""
        caller = self._transcript.caller
        answer = stored_answer(caller, row)
        for call, result in zip(answer.calls, answer.results, strict=True):
            tool = caller.policy.pack.tools_by_name.get(call.tool)
            was_handed = runs_in_client(tool) and call.outcome == "allowed"
            yield _HANDED_EARLIER if was_handed else result

    async def _read_rows(self, key: str, known: Row[Any] | None) -> None:
        rows = await self._proposals.of_task(self._transcript.caller, key)
        self._rows = [row for row in rows if self._counts(row, known)]

    async def _linked_proposal(self) -> Row[Any] | None:
        """The proposal that the latest results lead to. After a new message, only if it waits."""
        steps = self._question.client_steps
        entries = steps or self._question.history
        last = entries[-1] if entries else None
        reference = last.results[0].reference if isinstance(last, ClientStep) else None
        if reference is None:
            return None
        row = await self._proposals.find(self._transcript.caller, "ref", reference)
        return row if row is not None and (steps or _is_pending(row)) else None

    async def _approved_earlier(self) -> Row[Any] | None:
        """An approval takes time, so the chat may have moved on from the call to be handed over."""
        caller = self._transcript.caller
        if not caller.client_tools.intersection(caller.policy.approvers):
            return None
        replies = [e.text for e in self._question.history if isinstance(e, AssistantMessage)]
        references = [reference for text in replies for reference in REFERENCE.findall(text)]
        return await self._proposals.approved_for_client(caller, references)

    def _opening_key(self) -> str:
        """Only the user's messages count, since a hand-off changes the prompt and the tools."""
        urls = [attachment.url for attachment in self._question.attachments]
        opening = json.dumps([_user_texts(self._question), urls])
        return _OPENING + self._keys.digest("tasks", opening)

    def _counts(self, row: Row[Any], known: Row[Any] | None) -> bool:
        """An old proposal, or a declined one, may be of another task with the same opening."""
        if not row.task.startswith(_OPENING) or (known is not None and known.id == row.id):
            return True
        seconds = self._transcript.caller.policy.limits.confirm_within_seconds
        if row.expires_at + timedelta(seconds=seconds) <= datetime.now(UTC):
            return False
        return self.typed or row.state != Reason.CANCELLED

    def _settled(self) -> list[Row[Any]]:
        """The proposals that need no further answer from the user."""
        states = ("done", table.AWAITING_CLIENT, Reason.CANCELLED)
        return [row for row in self._rows if row.state in states or row.approval]

    def _missing_tools(self, row: Row[Any]) -> bool:
        caller = self._transcript.caller
        return any(lacks_client_tool(caller, call.tool) for call in table.kept_calls(row))

    async def _same_proposal(self, held: Sequence[HeldCall]) -> PendingAction | None:
        for row in filter(_is_pending, self._rows):
            if as_shown(await self._proposals.held_calls(row)) == as_shown(held):
                return PendingAction.model_validate(row, from_attributes=True)
        return None

    async def _leave_opening(self) -> None:
        settled = [row.id for row in self._settled()]
        if settled and self._key is not None and self._key.startswith(_OPENING):
            self._key = uuid4().hex
            await self._proposals.move(settled, self._key)


def _is_pending(row: Row[Any]) -> bool:
    return bool(row.state == "pending" and row.expires_at > datetime.now(UTC))


def _awaits_approval(row: Row[Any]) -> bool:
    return table.state_of(row) == table.AWAITING_APPROVAL


def _user_texts(question: Question) -> list[str]:
    earlier = [entry.text for entry in question.history if isinstance(entry, UserMessage)]
    return [*earlier, question.text]


def _client_results(question: Question) -> list[ClientToolResult]:
    steps = [entry for entry in question.history if isinstance(entry, ClientStep)]
    return [result for step in (*steps, *question.client_steps) for result in step.results]
