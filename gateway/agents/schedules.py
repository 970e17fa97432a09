"""Schedules, which start a run later: once, or by cron in the organisation's time zone."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs
from doorward.gateway.agents.jobs import Jobs
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.storage.agent_tables import schedules
from doorward.gateway.infra.storage.database import Database

WAKE = "wake"
SYNC = "sync"
MAX_DELAY = timedelta(days=366)
ACTIVE = schedules.c.state == "active"


def when(schedule: Row[Any]) -> str:
    """Says in words when the schedule is due."""
    if schedule.cron:
        return f"{_cron_in_words(schedule.cron)} ({_zone_in_words(schedule.timezone)})"
    return time_in_words(schedule.due_at, schedule.timezone)


def time_in_words(at: datetime, timezone: str) -> str:
    local = at.astimezone(ZoneInfo(timezone))
    day = f"{local:%a, %b} {local.day}, {local.year}"
    clock = f"{local:%I:%M %p}".removeprefix("0")
    return f"on {day} at {clock} ({_zone_in_words(timezone)})"


def _zone_in_words(timezone: str) -> str:
    city = timezone.rpartition("/")[2].replace("_", " ")
    return f"{city} time"


def _cron_in_words(cron: str) -> str:
    from cron_descriptor import FormatError, Options, get_description

    options = Options(locale_code="en_US", use_24hour_time_format=False, verbose=True)
    try:
        words: str = get_description(cron, options)
    except FormatError:  # croniter takes a few rare forms that have no description.
        return f'by the cron "{cron}"'
    return words[0].lower() + words[1:]


def valid_cron(text: str) -> str:
    from croniter import croniter

    fields = text.split()
    cron = " ".join(fields)
    if len(fields) != 5 or not fields[0].isdecimal() or not croniter.is_valid(cron, strict=True):
        message = 'cron takes five fields, the first of them one minute, as in "0 9 * * 1-5".'
        raise Refusal(Reason.INVALID, message)
    return cron


async def add(
    db: AsyncConnection, jobs: Jobs, values: Mapping[str, Any], *, timezone: str
) -> Row[Any]:
    """Stores a schedule and queues its job. `values` has either a `cron` or a `due_at`."""
    insert = schedules.insert().values(
        **values, id=runs.new_id(), state="active", created_at=datetime.now(UTC), timezone=timezone
    )
    schedule = (await db.execute(insert.returning(schedules))).one()
    if schedule.cron:
        await jobs.add(db, SYNC, schedule.id)
    else:
        await jobs.add(db, WAKE, schedule.id, at=schedule.due_at)
    return schedule


async def end(db: AsyncConnection, jobs: Jobs, schedule: Row[Any], state: str) -> None:
    await db.execute(schedules.update().where(schedules.c.id == schedule.id).values(state=state))
    if schedule.cron:
        await jobs.add(db, SYNC, schedule.id)


@dataclass(frozen=True)
class Scheduler:
    """Handles the jobs `SYNC` and `WAKE`."""

    _database: Database
    _runs: runs.Runs
    _keys: Keys

    async def sync(self, schedule_id: str) -> None:
        """Makes DBOS repeat a cron schedule for as long as it is active."""
        schedule = await self._active(schedule_id)
        if schedule is None:
            await self._runs.jobs.stop_repeating(schedule_id)
        else:
            await self._runs.jobs.repeat(schedule.id, WAKE, schedule.cron, schedule.timezone)

    async def wake(self, schedule_id: str, tick: str = "") -> None:
        """Starts the run that is due. Its id follows from the tick, so a retry starts no other."""
        schedule = await self._active(schedule_id)
        if schedule is None:
            await self.sync(schedule_id)
            return
        run = runs.inherited(schedule) | {
            "id": self._keys.digest("runs", f"{schedule_id} {tick}")[:32],
            "feature": schedule.feature,
            "goal": schedule.goal,
            "untrusted": schedule.untrusted,
        }
        still_active = select(schedules.c.id).where(schedules.c.id == schedule.id, ACTIVE)
        async with self._database.write(runs.lock_of(schedule)) as db:
            if await db.scalar(still_active):
                await self._runs.start(db, run, f"Woken {when(schedule)}.")
                if not schedule.cron:
                    await end(db, self._runs.jobs, schedule, "done")

    async def _active(self, schedule_id: str) -> Row[Any] | None:
        query = select(schedules).where(schedules.c.id == schedule_id, ACTIVE)
        return (await self._database.execute(query)).first()
