"""The built-in tools with which an agent makes, lists and cancels its schedules."""

from datetime import datetime

from sqlalchemy import ColumnElement, and_, func, select

from doorward.gateway.agents import runs, schedules
from doorward.gateway.agents.tools.context import BuiltinToolContext
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.agent_tables import schedules as table
from doorward.gateway.policy.catalog import builtin_tools as declared
from doorward.tools import Arguments, Receipt


async def create(context: BuiltinToolContext, args: declared.NewSchedule) -> declared.Made:
    run = await context.run()
    limit = context.agent.schedules
    count = await context.db.scalar(select(func.count()).where(_of_agent(context.caller))) or 0
    if count >= limit:
        raise Refusal(Reason.WRONG_STATE, f"You have {limit} schedules, which is your limit.")
    values = runs.inherited(run) | {
        "feature": runs.RunKind.SCHEDULE,
        "goal": context.masked(args.instruction),
        "untrusted": context.untrusted,
    }
    if args.at:
        values["due_at"] = _valid_time(args.at, context.now)
    else:
        values["cron"] = schedules.valid_cron(args.cron or "")
    timezone = context.caller.principal.timezone
    schedule = await schedules.add(context.db, context.runs.jobs, values, timezone=timezone)
    summary = f"Scheduled {schedules.when(schedule)}: {args.instruction}"
    return declared.Made(summary=summary, id=schedule.id)


async def cancel(context: BuiltinToolContext, args: declared.WhichSchedule) -> Receipt:
    query = select(table).where(_of_thread(context.caller), table.c.id == args.schedule_id)
    schedule = (await context.db.execute(query)).first()
    if schedule is None:
        raise Refusal(Reason.NOT_FOUND, "You have no such schedule in this thread.")
    await schedules.end(context.db, context.runs.jobs, schedule, "cancelled")
    return Receipt(summary=f"Cancelled the schedule {schedules.when(schedule)}.")


async def list_active(context: BuiltinToolContext, _args: Arguments) -> declared.Schedules:
    query = select(table).where(_of_thread(context.caller)).order_by(table.c.created_at)
    active = [
        declared.Scheduled(
            id=row.id, instruction=row.goal, when=schedules.when(row), untrusted=row.untrusted
        )
        for row in await context.db.execute(query)
    ]
    return declared.Schedules(schedules=active)


def _of_agent(agent: Caller) -> ColumnElement[bool]:
    """Selects the agent's active schedules in all of its threads."""
    identity = runs.identity_columns(agent)
    same_agent = [table.c[name] == identity[name] for name in ("org_id", "agent", "member_id")]
    return and_(schedules.ACTIVE, *same_agent)


def _of_thread(agent: Caller) -> ColumnElement[bool]:
    """Selects the schedules that the agent may list and cancel: those of its present thread."""
    return and_(_of_agent(agent), table.c.contact == agent.contact)


def _valid_time(at: datetime, now: datetime) -> datetime:
    if at.tzinfo is None:
        at = at.replace(tzinfo=now.tzinfo)
    if not now < at < now + schedules.MAX_DELAY:
        raise Refusal(Reason.INVALID, "at must be in the future, and within a year.")
    return at
