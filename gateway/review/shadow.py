"""Shadow mode: each live call is judged again under a candidate, after it has been answered."""

import asyncio
from dataclasses import replace

from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import as_refusal, cite
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.telemetry.metrics import Metrics
from doorward.gateway.policy import Policy
from doorward.gateway.review.hidden_rows import screened
from doorward.gateway.review.partial_caller import PartialCaller
from doorward.gateway.review.reevaluation.reevaluate import reevaluate, reevaluate_fields
from doorward.gateway.review.reevaluation.types import SAME, RecordedCall
from doorward.tools import Arguments

_MAX_WAITING = 1000


class Shadow:
    def __init__(self, database: Database, trail: Trail, metrics: Metrics) -> None:
        self._database = database
        self._trail = trail
        self._counted = metrics.shadow
        self.waiting: asyncio.Queue[tuple[CallResult, Policy]] = asyncio.Queue(_MAX_WAITING)

    def offer(self, result: CallResult, candidate: Policy) -> None:
        """Queues a call for comparison. It never waits: past the queue, calls count as dropped."""
        if self.waiting.full():
            self._counted.labels("dropped").inc()
        else:
            self.waiting.put_nowait((result, candidate))

    async def run(self) -> None:
        while True:
            result, candidate = await self.waiting.get()
            try:
                await self._compare(result, candidate)
            except Exception as error:  # noqa: BLE001 - the next call is still compared
                as_refusal(error)
                self._counted.labels("dropped").inc()
            self.waiting.task_done()

    async def _compare(self, result: CallResult, candidate: Policy) -> None:
        cause = result.refusal.cause if result.refusal else None
        cause = await screened(self._database, result.caller, cause)
        recorded = _recorded_call(result, cause, candidate)
        async with self._database.read() as db:
            change = await reevaluate(db, recorded, candidate)
        if change is SAME:
            change = reevaluate_fields(recorded, result.found, candidate)
        self._counted.labels(change.result).inc()
        if change is not SAME:
            rows = change.rows or tuple(result.rows.values())
            details = {
                "tool": result.name,
                "reason": change.how,
                "revision": candidate.revision,
                "decision_id": result.id,
                "rows": [str(row) for row in rows],
                "live_revision": result.caller.policy.revision,
                "live_rule": cite(change.old_rule),
                "candidate_rule": cite(change.new_rule),
            }
            details = {name: value for name, value in details.items() if value}
            resource = (rows[0].type.name, str(rows[0].id)) if rows else None
            record = result.caller.record("policy.shadow", resource, details, change.result)
            await self._trail.record(record)


def _recorded_call(result: CallResult, cause: str | None, candidate: Policy) -> RecordedCall:
    caller = result.caller
    call = result.request.for_policy(_resolved_arguments(result), result.origins)
    # A confirmed call is compared as it was proposed, to see whether it would still have waited.
    call = replace(call, confirmed=False, approved=frozenset())
    call = replace(call, name=result.name, totals=result.request.trace.totals)
    pages = [page for page, tools in caller.policy.pages.items() if tools == caller.only]
    page = None
    if caller.principal.kind == "user":
        if len(pages) == 1 and pages[0] in candidate.pages:
            page = pages[0]
        may_be_narrowed = caller.only is not None and page is None
    else:
        may_be_narrowed = caller.work is not None and caller.work.handed_to is not None
    return RecordedCall(
        who=PartialCaller(caller),
        call=call,
        reason=result.reason,
        rows=result.rows,
        approvers=result.held.approvers if result.held else list(result.request.approvals),
        cause=cause,
        tables=result.request.trace.details.get("tables", ()),
        page=page,
        may_be_narrowed=may_be_narrowed,
    )


def _resolved_arguments(result: CallResult) -> Arguments | None:
    """The arguments as rules saw them. None if one of them names a row that was not found."""
    arguments = result.arguments
    if arguments is None or result.tool is None:
        return None
    unresolved = result.tool.refs.keys() - result.rows.keys()
    if any(getattr(arguments, name) is not None for name in unresolved):
        return None
    return arguments.model_copy(update={name: row.id for name, row in result.rows.items()})
