"""The gate. Every tool call, by whichever route, passes `_admit`, `_resolve` and `_run`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway import catalog
from doorward.gateway.actions.held import Held, describe
from doorward.gateway.audit.trail import Trail
from doorward.gateway.caller import Caller
from doorward.gateway.decisions import Passage
from doorward.gateway.masking.placeholders import Kept, Placeholders
from doorward.gateway.masking.values import Masker, Secret
from doorward.gateway.parsing import quotable, validate
from doorward.gateway.policy import Call
from doorward.gateway.refusals import Reason, Refusal, as_refusal
from doorward.gateway.rows.guard import Scopes
from doorward.gateway.rows.names import resolve
from doorward.gateway.rows.scope import Scope, lock_version
from doorward.gateway.storage.database import Database
from doorward.tools import Arguments, Pack, Result, Tool

AnyTool = Tool[Any, Any]
Given = Callable[[], Mapping[str, Any]]
"""Reads a call's arguments. It runs inside the gate, so that a malformed call is recorded too."""
Observer = Callable[[Passage], None]
"""Hears of each call once it is recorded."""


class Gate:
    def __init__(
        self, pack: Pack, database: Database, scopes: Scopes, trail: Trail, observe: Observer
    ) -> None:
        self._pack, self._database, self._scopes, self._trail = pack, database, scopes, trail
        self.observe = observe

    async def call(
        self,
        caller: Caller,
        name: str,
        given: Given,
        placeholders: Placeholders | None = None,
        earlier: Sequence[Held] = (),
    ) -> Passage:
        """Judge a call, and run or hold it. It returns only once the decision is durable.

        `earlier` are the held calls that this one would be confirmed with.
        """
        passage = Passage(caller, name, placeholders, placeholders.typed if placeholders else {})
        try:
            tool, arguments = self._admit(passage, given)
            database = self._database
            async with database.write(caller.lock) if tool.writes else database.read() as db:
                arguments = await self._resolve(db, passage, tool, arguments)
                if tool.writes and earlier and self._holds(passage, tool, arguments):
                    this = name, _stored(arguments)  # A model may well repeat a held call.
                    before = takewhile(lambda held: held.key != this, earlier)
                    await self.run_confirmed(db, self.passages(caller, before))
                await self._run(db, passage, tool, arguments)
                passage.begin("audit")
                if passage.held:
                    await db.rollback()  # It was a rehearsal.
                elif tool.writes:
                    await self._trail.append(db, passage.records())
        except Exception as error:  # noqa: BLE001 - any error denies
            passage.refuse(as_refusal(error))
        if passage.refusal or not passage.is_receipt:  # A write has committed with its record.
            passage.begin("audit")
            await self._trail.record(*passage.records())
        self.observe(passage)
        return passage

    def passages(self, caller: Caller, calls: Iterable[Held]) -> list[Passage]:
        return [
            Passage(replace(caller, channel=c.channel), c.tool, typed=c.typed, confirms=c)
            for c in calls
        ]

    async def run_confirmed(self, db: AsyncConnection, passages: Sequence[Passage]) -> None:
        """Judge held calls afresh and run them, in a transaction that the caller ends."""
        ready = []
        try:
            for passage in passages:
                assert passage.confirms is not None  # noqa: S101
                tool, arguments = self._admit(passage, passage.confirms.arguments.copy)
                arguments = await self._resolve(db, passage, tool, arguments)
                if passage.versions != passage.confirms.versions:
                    raise _stale("a row changed")
                ready.append((passage, passage.confirms, tool, arguments))
            for passage, shown, tool, arguments in ready:
                await self._run(db, passage, tool, arguments)
                if (_stored(arguments), passage.effects) != (shown.arguments, shown.effects):
                    raise _stale("its effects changed")
        except Exception as error:  # noqa: BLE001 - any error denies
            refusal = as_refusal(error)
            if refusal.reason.status in (404, 409, 422):  # None of these held when it was shown.
                refusal = _stale(refusal.reason)
            passage.refuse(refusal)
            raise refusal from None

    def _admit(self, passage: Passage, given: Given) -> tuple[AnyTool, Arguments]:
        """Layer 3, and then the shape of the arguments."""
        caller = passage.caller
        tool = caller.policy.pack.tools_by_name.get(passage.name)
        grant = catalog.grant(caller.policy, caller.principal, tool)
        passage.enter("grant", grant.rule)
        if tool is None or not grant.allowed:
            message = f'You are not granted a tool named "{quotable(passage.name)}".'
            raise Refusal(Reason.NOT_GRANTED, message)
        passage.rule = grant.rule

        passage.enter("arguments")
        data = given()
        if passage.placeholders:  # Models write null for "not given", and "12" for 12.
            data = passage.placeholders.fill({k: v for k, v in data.items() if v is not None})
        strict = caller.channel == "api" and passage.confirms is None
        passage.arguments = arguments = validate(tool.input, data, strict=strict)
        return tool, arguments

    async def _resolve(
        self, db: AsyncConnection, passage: Passage, tool: AnyTool, arguments: Arguments
    ) -> Arguments:
        """Layer 4: each name becomes a row that the principal may read."""
        passage.enter("rows")
        named = {name: v for name in tool.refs if (v := getattr(arguments, name)) is not None}
        if not named:
            return arguments
        async with self._scopes.open(db, passage.caller, writable=False) as scope:
            for name, given in named.items():
                row, label = await resolve(scope, self._pack, name, tool.refs[name], given)
                passage.rows[name], passage.labels[name] = row, label
                if tool.writes:
                    passage.versions[name] = await lock_version(db, row)
        return arguments.model_copy(update={name: row.id for name, row in passage.rows.items()})

    async def _run(
        self, db: AsyncConnection, passage: Passage, tool: AnyTool, arguments: Arguments
    ) -> None:
        """Layer 4's rules, the handler on scoped rows, and layer 5."""
        caller = passage.caller
        async with self._scopes.open(db, caller, writable=tool.writes) as scope:
            await self._judge_target(scope, passage, tool)

            forbid = caller.policy.forbidding(caller.principal, _call(caller, tool, arguments))
            passage.enter("rules", forbid)
            if forbid:
                raise Refusal(Reason.FORBIDDEN, "Policy forbids this call.", rule=forbid)

            holds = passage.confirms is None and self._holds(passage, tool, arguments)
            passage.enter("handler")
            if tool.writes or not holds:
                result = await tool.handler(scope, arguments)
        passage.effects = scope.effects
        if holds:
            self._hold(passage, tool, arguments)
        else:
            passage.changed, passage.is_receipt = scope.changed, tool.writes
            passage.result = self._mask(passage, tool, arguments, result)

    async def _judge_target(self, scope: Scope, passage: Passage, tool: AnyTool) -> None:
        targets = [row for row in passage.rows.values() if row.type.model is tool.target]
        for row in targets:
            passage.enter("rows", await scope.require(tool.action, row))
        if tool.target and not targets:
            passage.enter("rows", *scope.allowing(tool.action, tool.target))

    def _holds(self, passage: Passage, tool: AnyTool, arguments: Arguments) -> bool:
        caller = passage.caller
        rule = caller.policy.confirming(caller.principal, _call(caller, tool, arguments))
        if rule:
            passage.rule, passage.reason = rule, Reason.NEEDS_CONFIRMATION
        return rule is not None

    def _hold(self, passage: Passage, tool: AnyTool, arguments: Arguments) -> None:
        del passage.steps["handler"]
        passage.enter("confirmation", passage.rule)
        stored = _stored(arguments)
        shown = passage.conceal({"arguments": stored | passage.labels, "do": passage.effects})
        passage.held = Held(
            tool=tool.name,
            channel=passage.caller.channel,
            arguments=stored,
            versions=passage.versions,
            effects=passage.effects,
            typed=dict(passage.typed),
            preview=describe(tool.name, shown["arguments"], shown["do"]),
            decision_id=passage.id,
        )

    def _mask(self, passage: Passage, tool: AnyTool, arguments: Arguments, result: Result) -> Any:
        passage.begin("masking")
        caller, placeholders = passage.caller, passage.placeholders
        asked = passage.confirms is None and (tool.reveal_if is None or tool.reveal_if(arguments))

        def show(secret: Secret) -> Any:
            passage.found[secret.field_class] += 1
            allowed = asked and secret.field_class in caller.reveals
            if placeholders:
                return placeholders.keep(Kept(secret, released_by=passage.id if allowed else None))
            if allowed and caller.channel == "api":  # On any other, a model reads the result.
                passage.released.append(secret)
                return secret.value
            return secret.mask

        if passage.confirms:
            passage.reason = Reason.CONFIRMED
        return passage.untype(Masker(caller.policy.fields, caller.reveals, show).result(result))


def _call(caller: Caller, tool: AnyTool, arguments: Arguments) -> Call:
    return Call(tool.name, dict(arguments), tool.kind, tool.writes, caller.channel)


def _stored(arguments: Arguments) -> dict[str, Any]:
    return arguments.model_dump(mode="json", warnings=False)


def _stale(cause: str) -> Refusal:
    message = "Something changed after this was proposed, so nothing was saved. Ask again."
    return Refusal(Reason.STALE, message, cause=cause)
