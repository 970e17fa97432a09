"""One turn: settle a waiting proposal, run a command, or ask the model. Then record it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from sqlalchemy import Row

from doorward.gateway.chat import attachments, commands, confirmation, plain_completion, prompt
from doorward.gateway.chat.attached_tools import AttachedTools
from doorward.gateway.chat.client_request import ClientRequest, Ignored, accept
from doorward.gateway.chat.consent import consent, is_question, objects, opens_with_yes
from doorward.gateway.chat.conversations import Conversations, StoredMessage
from doorward.gateway.chat.events import Answer, Delta, Event, ToolNotice
from doorward.gateway.chat.ledger_history import enter_history
from doorward.gateway.chat.loop import converse
from doorward.gateway.chat.messages import UserMessage
from doorward.gateway.chat.metering import Meter, metered, require
from doorward.gateway.chat.providers import Model, ModelError
from doorward.gateway.chat.question import Question
from doorward.gateway.chat.reasoning_store import ReasoningStore
from doorward.gateway.chat.recovery import recover
from doorward.gateway.chat.snapshot import Snapshots
from doorward.gateway.chat.task import Task, expects_type
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.chat.trusted_replies import CleanReplies
from doorward.gateway.chat.waiting_proposal import WaitingProposal, ending_for
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.proposals import table
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.proposals.store import PendingAction, Proposals
from doorward.gateway.gate.rate_limits import Limiter
from doorward.gateway.gate.references import strip_references
from doorward.gateway.gate.text import markdown
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Refusal, conflict
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.tools import Pack

_PASSED_OVER = "That was not a plain yes, so the proposal is dropped and nothing was saved."
_REPLACED = "The earlier proposal is dropped, and this one takes its place."


@dataclass(frozen=True, kw_only=True)
class ClientTurn:
    """The turn that answers a `ClientRequest`. It runs as its events are read."""

    events: AsyncGenerator[Event, None]
    ignored: list[Ignored]
    tools: list[ToolNotice]


@dataclass(frozen=True)
class Chat:
    """Runs the turns of every protocol. Read a turn's events under `contextlib.aclosing`."""

    pack: Pack
    gate: Gate
    trail: Trail
    keys: Keys
    replies: CleanReplies
    proposals: Proposals
    confirmations: Confirmations
    conversations: Conversations
    snapshots: Snapshots
    model: Model | None
    meter: Meter
    limiter: Limiter
    attached_tools: AttachedTools
    reasoning: ReasoningStore
    context: int
    """The size of the model's context, in tokens."""

    async def respond(self, caller: Caller, request: ClientRequest) -> ClientTurn:
        """Prepares the turn for a client that keeps the conversation and sends it whole.

        The caller is charged here, for a message or for sending back results.
        """
        await attachments.require_grant(request.messages, caller, self.trail)
        accepted = await offload(partial(accept, request, caller, self.keys), request.messages)
        caller = accepted.caller
        question = accepted.question
        if question.client_steps:
            call_ids = [result.id for result in question.client_steps[-1].results]
            await self.limiter.charge_results(caller, call_ids)
        else:
            await self.limiter.charge_message(caller)
        if request.plain:
            events = self._plain_turn(caller, question)
            return ClientTurn(events=events, ignored=accepted.ignored, tools=[])
        tools = await self.attached_tools.notice(caller, request.tools)
        events = self.turn(caller, question)
        events = _for_client(events, tools, typed=expects_type(caller, question))
        return ClientTurn(events=events, ignored=accepted.ignored, tools=tools)

    async def turn(self, caller: Caller, question: Question) -> AsyncGenerator[Event, None]:
        """Runs one turn. However it ends, it is stored and recorded."""
        if question.conversation_id is not None:
            question = await self.conversations.with_history(caller, question)
        selection = await confirmation.select(self.proposals, caller, question)
        proposal = selection.proposal if selection else None
        conversation_id = question.conversation_id
        if proposal and not conversation_id:
            conversation_id = proposal.conversation_id
        if question.stored:
            caller = replace(caller, conversation_id=conversation_id or uuid4().hex)

        answer = await confirmation.answer_to(selection, self.conversations, caller, question)
        if question.page is not None and not answer:  # A yes holds on whichever page it is said.
            caller = replace(caller, only=_page_tools(caller, question.page))
        transcript = self._transcript(caller, question)
        await enter_history(transcript, question, self.replies)
        task = Task(self.proposals, self.keys, transcript, question)
        waiting = None
        if answer:
            events = self._settle(transcript, question, task, proposal, yes=answer == "yes")
        else:
            events = self._go_on(transcript, question, task, proposal)
            if proposal and table.state_of(proposal) == "pending":
                waiting = WaitingProposal(self.proposals, proposal)
        recorded = self._recorded(
            transcript, question, task, events, new=not conversation_id, waiting=waiting
        )
        async with aclosing(recorded):
            async for event in recorded:
                yield event

    def _plain_turn(self, caller: Caller, question: Question) -> AsyncGenerator[Event, None]:
        """A turn that can call nothing and settle nothing."""
        transcript = self._transcript(caller, question)
        transcript.ledger.seen_untrusted = True  # Nothing is known of what it is sent.
        user_texts = [entry.text for entry in question.history if isinstance(entry, UserMessage)]
        transcript.ledger.addresses.add_result([question.text, question.instructions, *user_texts])
        events = plain_completion.complete(
            transcript, self.model, self.meter, self.context, question
        )
        task = Task(self.proposals, self.keys, transcript, question)
        return self._recorded(transcript, question, task, events, new=False)

    def _transcript(self, caller: Caller, question: Question) -> Transcript:
        wants_json = question.settings.output is not None
        transcript = Transcript(caller, self.gate, self.trail, wants_json=wants_json)
        # Anyone may have written the text in an image or a file.
        transcript.ledger.seen_untrusted = bool(question.attachments)
        return transcript

    async def _settle(
        self,
        transcript: Transcript,
        question: Question,
        task: Task,
        proposal: Row[Any] | None,
        *,
        yes: bool,
    ) -> AsyncGenerator[Event, None]:
        """Takes a yes or a no. The receipt answers it, and a program gets the rest of its task."""
        try:
            text = await confirmation.settle(
                self.proposals, self.confirmations, transcript, proposal, yes=yes
            )
        except Refusal as refusal:
            # In a chat a refusal is an answer. An outage is not: the yes can be sent again.
            if task.typed or refusal.status >= 500:
                raise
            text = markdown.escape(refusal.message)
            goes_on = False
        else:
            await task.after_answer(proposal)
            goes_on = self.model is not None and task.needs_model(yes=yes)
        for call in transcript.calls:
            yield call
        if not (goes_on and task.typed):
            yield transcript.state(text)
            transcript.told = len(transcript.results)
        if not goes_on:
            return
        async with aclosing(self._answer(transcript, question, task)) as events:
            async for event in events:
                yield event

    async def _go_on(
        self, transcript: Transcript, question: Question, task: Task, proposal: Row[Any] | None
    ) -> AsyncGenerator[Event, None]:
        """Answers a request that says neither yes nor no, from where its task was left."""
        passed_over = proposal is not None and _passes_over(question)
        if proposal and passed_over and await self.proposals.drop(transcript.caller, proposal.id):
            yield transcript.state(_PASSED_OVER)
        await task.load(proposal)
        if ready := task.ready_to_hand() or task.stopped_for_approval(proposal):
            events = self._settle(transcript, question, task, ready, yes=True)
        elif task.typed and transcript.held:  # No answer in the type can come before the yes.
            return
        else:
            events = self._answer(transcript, question, task)
        async with aclosing(events):
            async for event in events:
                yield event

    async def _answer(
        self, transcript: Transcript, question: Question, task: Task
    ) -> AsyncGenerator[Event, None]:
        """Answers by a typed command or by the model."""
        caller = transcript.caller
        tools = self.gate.offered(caller)
        if commands.is_command(question.text, caller.policy.pack) and not question.client_steps:
            for event in await commands.run(transcript, question.text, tools):
                yield event
            return
        if self.model is None:
            yield transcript.state(commands.without_model(question.text, tools))
            return

        require(caller.policy, caller.principal.org_id, "chat")
        model = await metered(self.model, self.meter, caller, "chat")
        await self.reasoning.load(transcript, question, task.call_digests())
        snapshot = await self.snapshots.recent(caller)
        system = await prompt.system(self.pack, tools, transcript, snapshot, question.instructions)
        question = replace(question, earlier_calls=await task.enter_earlier_calls())
        events = converse(transcript, model, self.context, system, tools, question)
        try:
            async with aclosing(events):
                async for event in events:
                    yield event
        except ModelError as error:
            for delta in await recover(transcript, error, typed=task.typed):
                yield delta

    async def _recorded(
        self,
        transcript: Transcript,
        question: Question,
        task: Task,
        events: AsyncGenerator[Event, None],
        *,
        new: bool,
        waiting: WaitingProposal | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Passes the events on, proposes what was held, saves the turn, and yields its answer."""
        pending = None
        closing: list[Delta] = []
        failure: str | None = "interrupted"
        try:
            async with aclosing(events):
                async for event in events:
                    if not (transcript.wants_json and isinstance(event, Delta)):
                        yield event
            if not question.stored:  # Only a client's task replays a held call to the model.
                await self.reasoning.save_held(transcript)
            if not transcript.held:
                pending = transcript.awaiting_approval
                if not_run := await task.end_if_finished():
                    closing.append(transcript.state(not_run))
                elif waiting and not pending and _may_remind(transcript, question, task):
                    pending = await waiting.keep(transcript, question)
                    if pending:
                        closing.append(transcript.state(ending_for(transcript.reply, pending)))
            else:
                proposed, has_replaced = await _propose(transcript, question, task, waiting)
                if not transcript.handed:  # Otherwise it is shown in answer to the results.
                    pending = proposed
                    if has_replaced:
                        closing.append(transcript.state(_REPLACED))
                    closing.append(transcript.state(pending.preview))
            failure = None
        except (Refusal, ModelError) as error:
            failure = error.code
            raise
        finally:
            await asyncio.shield(self._save(transcript, question, failure, new=new))
        if pending and task.typed:
            raise confirmation.ConfirmationRequired(pending)
        if transcript.wants_json:  # Only now is it known which text is the reply.
            yield Delta(text=transcript.reply)
        else:  # They are sent after the save, so that a quick yes finds the conversation.
            for delta in closing:
                yield delta
        handed = await self.reasoning.hand(transcript, task.reference)
        yield await transcript.answer(pending, handed)

    async def _save(
        self, transcript: Transcript, question: Question, failure: str | None, *, new: bool
    ) -> None:
        caller = transcript.caller
        record = transcript.record(self.keys.digest("messages", question.text), failure)
        if question.attachments:
            details = {**record.details, "attachments": attachments.kinds(question.attachments)}
            record = replace(record, details=details)
        if record.details["write_executed"]:
            self.snapshots.forget(caller)
        seen_untrusted = transcript.ledger.seen_untrusted
        if question.conversation_id is None and not seen_untrusted:  # The client may send it back.
            record = replace(record, clean_reply=self.replies.mark(caller, transcript.reply))
        if not question.stored:
            await self.trail.record(record)
            return
        masked = await offload(partial(transcript.masker.text, question.text), question.text)
        message = StoredMessage(role="user", content=strip_references(masked))
        reply = StoredMessage(
            role="assistant",
            content=transcript.masked_reply,
            calls=transcript.calls,
            interrupted=failure is not None,
            untrusted=seen_untrusted,
        )
        await self.conversations.save(caller, [message, reply], record, new=new)


async def _propose(
    transcript: Transcript, question: Question, task: Task, waiting: WaitingProposal | None
) -> tuple[PendingAction, bool]:
    """The proposal of the turn's held calls, and whether it has replaced one that waited."""
    if waiting is None:
        return await task.propose(), False
    is_same = question.stored and await waiting.is_proposed_again(transcript)
    if is_same and (kept := await waiting.keep(transcript, question)):
        return kept, False
    pending = await task.propose()
    if pending.id == waiting.row.id:
        return pending, False
    return pending, await waiting.proposals.drop(transcript.caller, waiting.row.id)


def _passes_over(question: Question) -> bool:
    """Whether the message ends a proposal, although it is no plain no."""
    if consent(question.text) or not objects(question.text):
        return False
    return question.stored or opens_with_yes(question.text)  # It is surely no side request.


def _may_remind(transcript: Transcript, question: Question, task: Task) -> bool:
    """Whether a person reads the reply, so that it can end with a proposal that still waits."""
    if task.typed or transcript.handed:
        return False
    # A client that keeps the history also sends it with side requests, such as for a title.
    return question.stored or is_question(question.text) or consent(question.text) is not None


async def _for_client(
    events: AsyncGenerator[Event, None], tools: list[ToolNotice], *, typed: bool
) -> AsyncGenerator[Event, None]:
    """Adds the notices to the answer. No decision opens a typed stream, so a hold has a status."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Answer):
                yield event.model_copy(update={"tools": tools})
            elif isinstance(event, Delta) or not typed:
                yield event


def _page_tools(caller: Caller, page: str) -> frozenset[str]:
    pages = caller.policy.pages
    if page not in pages:
        raise conflict(f"page: the policy has {', '.join(pages) or 'none'}.")
    return pages[page]
