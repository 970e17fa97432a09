"""The gate. Every tool call passes through it, by whichever route it came.

    admit -> validate -> resolve names -> decide -> judge rows -> hold, or execute -> mask -> record

`Gate.call` is that path, and its steps follow it in order. Any exception in a step refuses the
call, and a record that cannot be written raises. What is allowed is decided in policy/decision.py.
`offload` only moves work on a large input to a thread. `trace` only takes notes for the record.

An `Executor` runs each kind of tool, and says when its work takes effect:

- `WITH_RECORD`: in the gateway's database. A write commits together with its record.
- `BEFORE_RECORD`: at a service. A write's intent is recorded first, and it may end as "unknown".
- `AFTER_RECORD`: in the client, which is handed the call. Its result comes in a later request,
  where backends/external/client_tools.py filters and masks it.

A call that a total counts reads its totals and is counted in one transaction: see totals.py.

The route stores a held call as a proposal. When its user says yes, it enters at `Gate.readmit`,
takes the same steps under the policy of that moment, and must still be what its preview showed.
If it lacks an approval then, it waits again, and enters there once more when the last one is given.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate import named_rows, outputs, records, refusals, service_errors, totals
from doorward.gateway.gate.arguments import as_held, validate_call
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import ArgumentReader, CallRequest, ValidCall
from doorward.gateway.gate.executor import Effects, Executor, Output, TakesEffect
from doorward.gateway.gate.held_call import HeldCall, call_digest, call_key
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.gate.results import CallResult
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.gate.totals import Totals
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError, as_refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.decision import admit, decide, offered_tools
from doorward.gateway.policy.decision_types import AnyTool

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Gate:
    database: Database
    scopes: RowScopes
    trail: Trail
    keys: Keys
    totals: Totals
    executors: Sequence[Executor]
    side_effects: Effects
    """Keeps what follows from a write: letters, pipeline starts, a line in an agent's timeline."""
    observe: Callable[[CallResult], None]
    """Is told of each call once it is recorded, for telemetry and shadow mode."""
    _by_tool: BoundedCache[AnyTool, Executor] = field(
        init=False, default_factory=lambda: BoundedCache(2048)
    )

    async def call(
        self,
        caller: Caller,
        name: str,
        read_arguments: ArgumentReader,
        placeholders: Placeholders | None = None,
        earlier: Sequence[HeldCall] = (),
        ledger: Ledger | None = None,
    ) -> CallResult:
        """Refuses, holds or runs a new call. It returns only once the outcome is recorded.

        A conversation gives its `placeholders`, its `ledger` of where text came from, and the
        `earlier` held calls that this one would be confirmed with.
        """
        caller = caller.at_present()
        typed = placeholders.typed if placeholders else {}
        request = CallRequest(caller=caller, name=name, placeholders=placeholders, typed=typed)
        try:
            call = await self._admit_and_validate(request, read_arguments, ledger)
            await self._prepare(call)
            async with self._transaction(call) as db:
                call = await self._resolve_names(db, call)
                await self._refuse_if_settled(call)
                call = await self._decide_and_judge_rows(db, call, earlier)
                if call.is_held:
                    rehearsal, shared_labels = await self._rehearse(db, call)
                elif db is None:  # It runs elsewhere: at a service, or in the client.
                    return await self._send_and_record(call)
                else:
                    result = await self._execute_and_mask(db, call)
                    await self.totals.count(db, [call])
                    if result.wrote:  # A write commits with its record, or not at all.
                        call.trace.time("audit")
                        await self.trail.append(db, records.of_result(result))
            if call.is_held:
                # The masked preview is made after the transaction, so that no write waits for it.
                hold = partial(outputs.hold, call, rehearsal, shared_labels, self.keys)
                result = await offload(hold, call.arguments, rehearsal.effects)
        except Exception as error:  # noqa: BLE001 - any error denies
            result = refusals.refused(request, error)
            if result.tool and self.runs_elsewhere(result.tool):
                await self.totals.take_back(result)
        if not result.wrote:  # A read, or any call that was refused or held.
            await self._record(result)
        self.observe(result)
        return result

    # Admit and validate

    async def _admit_and_validate(
        self, request: CallRequest, read_arguments: ArgumentReader, ledger: Ledger | None = None
    ) -> ValidCall:
        """No argument is read for a caller who lacks the tool."""
        caller = request.caller
        request.trace.enter("grant")
        admission = admit(caller.policy, caller.principal, request.for_policy())
        request.trace.tool = admission.tool
        if admission.outcome != "allowed":
            raise refusals.not_granted(request, admission)
        request.trace.cite("grant", admission.rule)

        validate = partial(validate_call, request, admission, read_arguments, ledger)
        return await offload(validate, read_arguments, ledger.texts if ledger else None)

    async def _prepare(self, call: ValidCall) -> None:
        """Does slow set-up before the transaction opens. It runs no tool."""
        await self.side_effects.prepare(call)
        await self._executor(call.tool).prepare(call)

    def _transaction(self, call: ValidCall) -> AbstractAsyncContextManager[AsyncConnection | None]:
        """A call that runs elsewhere gets none, so no lock is held while another system answers."""
        if self.runs_elsewhere(call.tool):
            return nullcontext()
        if call.tool.writes or totals.is_listed(call):
            return self.database.write(call.caller.lock)  # It commits unless the block raises.
        return self.database.read()  # It is always rolled back.

    async def _resolve_names(self, db: AsyncConnection | None, call: ValidCall) -> ValidCall:
        """Rules see ids, so an argument that names a stored row must first find a readable one."""
        if db is None:
            return call
        return await named_rows.resolve_names(self.scopes, db, call)

    async def _refuse_if_settled(self, call: ValidCall) -> None:
        """A model may repeat a call that its user has confirmed or declined in the same task."""
        if not call.caller.settled:
            return
        arguments = await offload(partial(as_held, call), call.arguments)
        if call_digest(self.keys, call.tool.name, arguments) in call.caller.settled:
            raise refusals.settled()

    # Decide, then load and judge rows

    async def _decide_and_judge_rows(
        self, db: AsyncConnection | None, call: ValidCall, earlier: Sequence[HeldCall] = ()
    ) -> ValidCall:
        """The decision comes first, so that a denied call fetches nothing from a service.

        A write that will be held has its rows judged as the `earlier` held calls would leave them.
        """
        if db is None and not call.request.confirms and totals.counts_before_sending(call):
            async with self.database.write(call.caller.lock) as own:
                call = await self._decide(own, call, earlier)
                if call.decision.outcome == "allowed":
                    await self.totals.count(own, [call])
        else:
            call = await self._decide(db, call, earlier)

        if db is not None and call.is_held and call.tool.writes:
            await self._rehearse_earlier(db, call, earlier)
        versions = await self._executor(call.tool).judge_rows(db, call)
        return replace(call, versions={**call.versions, **versions})

    async def _decide(
        self, db: AsyncConnection | None, call: ValidCall, earlier: Sequence[HeldCall] = ()
    ) -> ValidCall:
        """Refuses a call that policy denies. It makes one query if the rules read a total."""
        caller = call.caller
        call.trace.enter("rules")
        if totals.reads_totals(call):
            reading = await self.totals.read(db, caller, call.tool, call.arguments)
            judging = partial(totals.decide_with, reading, call, earlier)
            decision, wait = await offload(judging, call.arguments, reading.shares)
        else:
            asked = call.request.for_policy(call.arguments, call.origins)
            deciding = partial(decide, caller.policy, caller.principal, asked)
            decision = await offload(deciding, call.arguments)
            wait = None
        if decision.outcome not in ("allowed", "pending"):
            raise refusals.denied(call.request, decision, call.origins, wait)
        if decision.outcome == "pending" and call.request.confirms:
            raise refusals.still_held(decision)
        return replace(call, decision=decision)

    # Hold

    async def _rehearse_earlier(
        self, db: AsyncConnection, call: ValidCall, earlier: Sequence[HeldCall]
    ) -> None:
        """Runs the held calls that will precede this one. `_rehearse` rolls them back with it."""
        if not earlier:
            return
        key = call_key(call.tool.name, as_held(call))
        calls = []
        for held in takewhile(lambda held: held.key != key, earlier):  # A model may repeat a call.
            if not self.runs_elsewhere(call.caller.policy.pack.tools_by_name[held.tool]):
                roles = call.caller.policy.approvers.get(held.tool, ())
                request = CallRequest.confirming(call.caller, held)
                request = replace(request, approvals=dict.fromkeys(roles, "a rehearsal"))
                with refusals.blaming(request):
                    calls.append(await self._admit_and_validate(request, held.arguments.copy))
        await self._run_together(db, calls)

    async def _rehearse(
        self, db: AsyncConnection | None, call: ValidCall
    ) -> tuple[Output, list[str]]:
        """Runs a write for its preview, and rolls it back. One that runs elsewhere is described.

        It also returns the arguments whose row has a namesake, so that the preview gives their ids.
        """
        if db is None:
            return Output(result=None, effects=await self._executor(call.tool).describe(call)), []
        output = Output(result=None)
        shared_labels = await named_rows.with_shared_labels(self.scopes, db, call)
        if call.tool.writes:
            call.trace.enter("handler")
            output = await self._executor(call.tool).execute(db, call)
        await db.rollback()
        return output, shared_labels

    # Or execute, and mask

    async def _execute_and_mask(self, db: AsyncConnection | None, call: ValidCall) -> CallResult:
        """A confirmed call must do what its preview said, which `output.effects` has in words."""
        call.trace.enter("handler")
        output = await self._executor(call.tool).execute(db, call)
        held = call.request.confirms
        if db is not None and held and list(output.effects) != held.effects:
            raise refusals.stale("its effects changed")
        result = await offload(partial(outputs.mask, call, output), output.result)
        if db is not None and result.wrote:
            await self.side_effects.save(db, call, result.letters, result.data["summary"])
        return result

    async def _send(self, call: ValidCall) -> CallResult:
        """Executes a call elsewhere, once. After an error of our own, a write may have run."""
        try:
            result = await self._execute_and_mask(None, call)
            await self.totals.count_once_run(call)
        except Exception as error:  # noqa: BLE001 - its outcome must still be recorded
            refusal = as_refusal(error)
            if refusal.reason is Reason.INTERNAL and self._needs_intent(call):
                refusal = refusals.outcome_unknown(call.tool.name)
            if isinstance(refusal, ServiceError):
                await offload(partial(service_errors.mask, call.request, refusal), refusal.unmasked)
            result = refusals.refused(call.request, refusal)
            await self.totals.take_back(result)
        return result

    # Record

    async def _send_and_record(self, call: ValidCall) -> CallResult:
        """A write that cannot be rolled back is recorded twice: its intent, then its outcome."""
        if self._needs_intent(call):
            await self.side_effects.before_sending(call)  # It stops an agent whose turn is over.
            await self.trail.record(records.of_intent(call))

        is_cancellable = self._executor(call.tool).is_cancellable
        sending = asyncio.create_task(self._send(call))

        async def finish() -> CallResult:
            try:
                result = await sending
            except asyncio.CancelledError:
                if not is_cancellable:
                    raise
                result = refusals.refused(call.request, refusals.client_left())
            try:
                await self._record(result)
            except Refusal:
                if not self._needs_intent(call):
                    raise
                # The trail has only the intent, so the caller learns no more than that.
                result = refusals.refused(call.request, refusals.outcome_unknown(call.tool.name))
            self.observe(result)
            return result

        try:
            return await asyncio.shield(finish())  # It is recorded even if the caller hangs up.
        finally:
            if is_cancellable:
                sending.cancel()

    async def _record(self, result: CallResult) -> None:
        """Raises if the trail cannot be written, so that no result leaves without its record."""
        result.request.trace.time("audit")
        await self.trail.record(*records.of_result(result))

    # Confirmed calls. proposals/confirmation.py checks that the proposal is the caller's, that a
    # person says yes and that it has not expired. It then calls these three methods in this order.

    async def readmit(self, requests: Sequence[CallRequest], proposal_id: str) -> list[ValidCall]:
        """Takes the steps that need no transaction. Nothing is saved or sent yet."""
        calls = []
        to_send = 0
        for request in requests:
            with refusals.blaming(request):
                call = await self._admit_and_validate(request, _held(request).arguments.copy)
                together = [_held(other) for other in requests if other is not request]
                call = replace(call, together=together)
                await self._prepare(call)
                if self.runs_elsewhere(call.tool):
                    call = await self._decide_and_judge_rows(None, call)
                    await _require_as_held(call, "its target or its tool changed")
                    to_send += 1
                    key = proposal_id if to_send == 1 else f"{proposal_id}-{to_send}"
                    call = replace(call, idempotency_key=key)
            calls.append(call)
        return calls

    async def run_confirmed(
        self,
        db: AsyncConnection,
        calls: Sequence[ValidCall],
        claim: Callable[[Sequence[CallResult]], Awaitable[T]],
    ) -> T:
        """Adds to one transaction: the writes, the totals, the proposal's `claim`, the records.

        `claim` marks the proposal as done, so that a second yes runs nothing, and its value is
        returned. A call that runs elsewhere only has its intent recorded. Its result is "unknown"
        until that of `send_confirmed` replaces it.
        """
        here = [call for call in calls if not self.runs_elsewhere(call.tool)]
        for call in calls:
            if self.runs_elsewhere(call.tool) and totals.reads_totals(call):
                with refusals.blaming(call.request):
                    await self._decide(db, call)  # Only under this lock are its totals exact.
        ran = {result.id: result for result in await self._run_together(db, here)}
        results = []
        to_record = []
        for call in calls:
            if call.request.id in ran:
                result = ran[call.request.id]
                to_record += records.of_result(result)
            else:
                result = refusals.refused(call.request, refusals.outcome_unknown(call.tool.name))
                to_record.append(records.of_intent(call))
            results.append(result)
        await self.totals.count(db, filter(self._counts_at_its_yes, calls))
        claimed = await claim(results)
        await self.trail.append(db, to_record)
        return claimed

    async def send_confirmed(self, calls: Sequence[ValidCall]) -> list[CallResult]:
        """After that commit, sends the calls that run elsewhere, until one of them fails.

        The caller records these results, together with the proposal's answer.
        """
        results: list[CallResult] = []
        for call in calls:
            if not self.runs_elsewhere(call.tool):
                continue
            if any(result.refusal for result in results):
                results.append(refusals.refused(call.request, refusals.not_sent(call.tool.name)))
                await self.totals.take_back(results[-1])
            else:
                results.append(await self._send(call))
        return results

    async def _run_together(
        self, db: AsyncConnection, calls: Sequence[ValidCall]
    ) -> list[CallResult]:
        """Every call's rows are locked and compared before the first call changes any."""
        resolved = []
        for call in calls:
            with refusals.blaming(call.request):
                resolved.append(await self._resolve_names(db, call))
                await _require_as_held(resolved[-1], "a row changed")
        results = []
        for call in resolved:
            with refusals.blaming(call.request):
                judged = await self._decide_and_judge_rows(db, call)
                results.append(await self._execute_and_mask(db, judged))
        return results

    # What the gate knows of a tool

    def offered(self, caller: Caller) -> list[AnyTool]:
        """The tools to list for a caller. A call of one is still decided on its own."""
        tools = offered_tools(
            caller.policy, caller.principal, only=caller.only, client_tools=caller.client_tools
        )
        return [tool for tool in tools if self._executor(tool).is_available(tool)]

    async def shows_effects_to(self, person: Caller, held: HeldCall) -> bool:
        """Whether an approver may read the rows of another system that a preview quotes."""
        tool = person.policy.pack.tools_by_name[held.tool]
        return await self._executor(tool).shows_effects_to(person, held)

    def is_cancellable(self, caller: Caller, name: str) -> bool:
        """Whether a route should interrupt a call of this name when its client leaves."""
        pack = caller.policy.pack
        tool = pack.tools_by_name.get(pack.aliases.get(name, name))
        return tool is not None and self._executor(tool).is_cancellable

    def runs_elsewhere(self, tool: AnyTool) -> bool:
        """Whether it runs outside the gateway's transaction, where nothing can be rolled back."""
        return self._executor(tool).takes_effect is not TakesEffect.WITH_RECORD

    def _counts_at_its_yes(self, call: ValidCall) -> bool:
        return not self.runs_elsewhere(call.tool) or totals.counts_before_sending(call)

    def _needs_intent(self, call: ValidCall) -> bool:
        takes_effect = self._executor(call.tool).takes_effect
        return call.tool.writes and takes_effect is TakesEffect.BEFORE_RECORD

    def _executor(self, tool: AnyTool) -> Executor:
        executor = self._by_tool.get(tool)
        if executor is None:
            executor = next(executor for executor in self.executors if executor.handles(tool))
            self._by_tool[tool] = executor
        return executor


def _held(request: CallRequest) -> HeldCall:
    assert request.confirms is not None  # noqa: S101
    return request.confirms


async def _require_as_held(call: ValidCall, cause: str) -> None:
    """Refuses a confirmed call whose rows or arguments are not those of its preview."""
    held = _held(call.request)
    if call.versions != held.versions:
        raise refusals.stale(cause)
    if await offload(partial(as_held, call), call.arguments) != held.arguments:
        raise refusals.stale("its arguments changed")
