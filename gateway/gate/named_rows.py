"""The stored rows that a call's arguments name, by an id or in words."""

from dataclasses import replace

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.rows import targets
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.gate.rows.resolve import resolve
from doorward.gateway.gate.rows.scope import lock_version
from doorward.gateway.infra.audit.labels import Label


async def resolve_names(scopes: RowScopes, db: AsyncConnection, call: ValidCall) -> ValidCall:
    """Replaces each name by the id of a row that the caller may read. A write locks those rows."""
    call.trace.enter("rows")
    refs = call.tool.refs
    naming = [name for name in refs if getattr(call.arguments, name) is not None]
    if not naming:
        return call
    pack = call.caller.policy.pack
    rows = {}
    labels = {}
    versions = {}
    async with scopes.open(db, call.caller, writable=False) as scope:
        for name in naming:
            row, label = await resolve(scope, pack, name, refs[name], getattr(call.arguments, name))
            if name == naming[0]:
                call.trace.label = Label(label, external_id=row.external_id)
            call.trace.rows[name] = row
            rows[name] = row
            labels[name] = label
            if call.tool.writes:
                versions[name] = await lock_version(db, row)
    arguments = call.arguments.model_copy(update={name: row.id for name, row in rows.items()})
    return replace(call, arguments=arguments, rows=rows, labels=labels, versions=versions)


async def with_shared_labels(scopes: RowScopes, db: AsyncConnection, call: ValidCall) -> list[str]:
    """The arguments whose row has the label of another row, so that a preview needs the id too."""
    shared: list[str] = []
    if not call.rows:
        return shared
    async with scopes.open(db, call.caller, writable=False) as scope:
        for name, row in call.rows.items():
            if await targets.shares_label(scope, row, call.labels[name]):
                shared.append(name)
    return shared
