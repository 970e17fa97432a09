"""Runs the tools that create, update or delete one row of a user's database."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.backends.database.connections import ServiceDatabase, ServiceDatabases
from doorward.gateway.backends.database.writes import column_values, previews
from doorward.gateway.backends.database.writes.errors import refusal_of
from doorward.gateway.backends.database.writes.write import Change, RowWrite, Values
from doorward.gateway.gate import refusals
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.classed_columns import mask_of
from doorward.gateway.gate.executor import Executor, Output, TakesEffect
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.overwrites import refuse_hidden_values
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.infra.audit.labels import label_in
from doorward.gateway.infra.errors import Reason, Refusal, as_refusal, conflict
from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.catalog.external_tool import DataReceipt
from doorward.gateway.policy.decision_facts import as_sent
from doorward.gateway.policy.decision_types import AnyTool
from doorward.gateway.policy.language import claims

_DONE = {"create": "Added", "update": "Changed", "delete": "Deleted"}


@dataclass
class DatabaseWriteExecutor(Executor):
    _databases: ServiceDatabases
    _scopes: RowScopes

    takes_effect = TakesEffect.BEFORE_RECORD

    def handles(self, tool: AnyTool) -> bool:
        return isinstance(tool, DatabaseTool) and tool.writes

    async def judge_rows(self, db: AsyncConnection | None, call: ValidCall) -> Mapping[str, str]:
        """Judges in a read-only transaction, so that nobody is asked to confirm a refusal."""
        call.trace.enter("rows")
        async with self._open(call.caller, call.tool, as_sent(call.arguments)) as write:
            return _versions(write, await _judge(call, write, lock=False))

    async def describe(self, call: ValidCall) -> Sequence[str]:
        async with self._open(call.caller, call.tool, as_sent(call.arguments)) as write:
            change = await _judge(call, write, lock=False)
        if _versions(write, change) != call.versions:
            raise refusals.stale("its row changed while it was previewed")
        return list(previews.effects(call, write, change))

    async def shows_effects_to(self, person: Caller, held: HeldCall) -> bool:
        tool = person.policy.pack.tools_by_name[held.tool]
        try:
            async with self._open(person, tool, held.arguments) as write:
                if write.key:
                    await write.readable_row()
        except Refusal:
            return False
        return True

    async def execute(self, db: AsyncConnection | None, call: ValidCall) -> Output:
        """Judges again under the row's lock, writes, judges the outcome, and only then commits."""
        async with self._open(
            call.caller, call.tool, as_sent(call.arguments), writes=True
        ) as write:
            change = await _judge(call, write, lock=write.tool.operation == "update")
            _require_as_previewed(call, write, change)
            key, rule = await write.apply()
            call.trace.cite("rows", rule)
            await _commit(write)
        _note_row(call, write, key)
        key = previews.masked_key(call, key)
        done = _DONE[write.tool.operation]
        summary = f"{done} {write.row.noun} {previews.label(key)} in {write.tool.service}."
        return Output(result=DataReceipt(summary=summary, data=dict(key)))

    @asynccontextmanager
    async def _open(
        self, caller: Caller, tool: AnyTool, arguments: Values, *, writes: bool = False
    ) -> AsyncIterator[RowWrite]:
        """Any error in the block leaves as a refusal, after the transaction was rolled back."""
        assert isinstance(tool, DatabaseTool) and tool.row is not None  # noqa: S101
        key_names = () if tool.operation == "create" else tool.row.pin.key
        arguments = _with_organisation(caller, tool, tool.row, arguments)
        values = {name: value for name, value in arguments.items() if name not in key_names}
        if tool.operation == "update" and not values:
            raise Refusal(Reason.INVALID, "Give at least one column to change.")
        try:
            transaction = _transaction(
                self._databases.get(tool.service), caller, tool, writes=writes
            )
            async with transaction as connection:
                yield RowWrite(
                    connection=connection,
                    caller=caller,
                    tables=self._scopes.tables_for(caller),
                    tool=tool,
                    row=tool.row,
                    columns=await column_values.of(connection, tool.row.pin),
                    key={name: arguments[name] for name in key_names},
                    values=values,
                )
        except Exception as error:  # noqa: BLE001 - only `_commit` can leave an outcome unknown
            raise _refusal(error, tool.row, tool.operation) from None


def _refusal(error: Exception, row: DatabaseRow, operation: str) -> Refusal:
    refusal = refusal_of(error, row, operation) or as_refusal(error)
    if refusal.reason is Reason.INTERNAL:  # The gate would take it for a write that may have run.
        message = "The write failed before it was committed."
        refusal = Refusal(Reason.UNAVAILABLE, message, cause=refusal.cause)
    if refusal.reason not in (Reason.UNKNOWN, Reason.STALE):
        refusal.message += " Nothing was changed."
    return refusal


def _transaction(
    database: ServiceDatabase, caller: Caller, tool: DatabaseTool, *, writes: bool
) -> AbstractAsyncContextManager[AsyncConnection]:
    seconds = caller.policy.limits.queries.seconds
    timezone = caller.principal.timezone
    if not writes:
        return database.reading(caller.owner, seconds=seconds, timezone=timezone)
    # Only a role that may update can lock a row ahead. So a delete takes the lock itself, and
    # within one snapshot it fails if the row has changed, or gained a child, since it was judged.
    is_delete = tool.operation == "delete"
    return database.writing(
        caller.owner, seconds=seconds, timezone=timezone, one_snapshot=is_delete
    )


def _with_organisation(
    caller: Caller, tool: DatabaseTool, row: DatabaseRow, arguments: Values
) -> Values:
    """Fills in the caller's organisation where a new row, or a key, leaves it out."""
    filled = dict(arguments)
    for name in tool.organisation_columns:
        if filled.get(name) is None and (tool.operation == "create" or name in row.pin.key):
            org_id = str(caller.principal.org_id)
            is_number = row.pin.columns_by_name[name].kind in ("integer", "decimal")
            filled[name] = claims.read_as("integer", org_id) if is_number else org_id
    return filled


async def _judge(call: ValidCall, write: RowWrite, *, lock: bool) -> Change:
    _note_row(call, write, write.key)
    change = await write.judge(lock=lock)
    call.trace.cite("rows", change.rule)
    call.trace.label = label_in(change.old or write.values)
    if change.old:
        _refuse_masks(call, write, change)
    return change


def _refuse_masks(call: ValidCall, write: RowWrite, change: Change) -> None:
    """Refuses what the gate cannot tell for a mask without the row, or the column's class."""
    caller = call.caller
    for name in write.values.keys() & write.classed.keys():
        class_name = write.classed[name]
        field_class = caller.policy.fields.classes[class_name]
        may_read = field_class.model_may_read or caller.channel == "api"
        is_hidden = not (may_read and class_name in caller.reveals)
        if is_hidden and write.values[name] == mask_of(field_class, change.old[name]):
            message = (
                f"The argument {name} is how its hidden value is shown to you. Writing it would "
                "replace the real value. Leave it out, or give the value itself."
            )
            raise conflict(message)
    if call.quoted_masks:
        refuse_hidden_values(call.caller.policy.fields, call.quoted_masks, change.old)


def _versions(write: RowWrite, change: Change) -> dict[str, str]:
    return {"row": change.digest(change.old), "columns": change.digest(change.new)}


def _require_as_previewed(call: ValidCall, write: RowWrite, change: Change) -> None:
    """A call that was confirmed with another on the same row compares only the columns it sets."""
    if call.request.confirms is None:
        return
    shares_row = any(other.versions.get("row") == call.versions["row"] for other in call.together)
    compared = "columns" if shares_row and write.tool.operation == "update" else "row"
    if _versions(write, change)[compared] != call.versions[compared]:
        raise refusals.stale("its row changed")


async def _commit(write: RowWrite) -> None:
    try:
        await write.connection.commit()
    except Exception as error:  # noqa: BLE001 - drivers' errors share no base
        await write.connection.invalidate()  # SQLite would keep the transaction open.
        lost = refusals.outcome_unknown(write.tool.name, "the answer to its commit was lost")
        raise refusal_of(error, write.row, write.tool.operation) or lost from None


def _note_row(call: ValidCall, write: RowWrite, key: Values) -> None:
    if key:
        masked = call.request.conceal(previews.label(previews.masked_key(call, key)))
        call.trace.resource = write.row.name, " ".join(masked.split())[:64]
