"""Durable jobs, on DBOS. A job is queued in the transaction that calls for it, and runs at least
once, so each handler checks whether its work is still to do. Its arguments are only ids.
"""

import asyncio
import contextvars
import logging
import re
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import CancelledError
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import Engine, create_engine, event
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.errors import Reason, Refusal, as_refusal
from doorward.gateway.infra.offload import load_module
from doorward.gateway.infra.storage.database import Database, after_commit

if TYPE_CHECKING:
    from dbos import DBOSClient, EnqueueOptions

_NAME = "doorward"
_VERSION = "1"
"""DBOS leaves the jobs of another version alone, so this must not change with a release."""
_CONCURRENCY = 8
_DRAIN_SECONDS = 10
_COMMON_NAMES = re.compile(r"\b(notifications|queues|streams)\b")


class _Stopped(BaseException):
    """Ends a job at shutdown. DBOS records no outcome, so it stays pending and is recovered."""


class Jobs:
    """The job queue. DBOS is loaded on first use, and a process can have only one instance.

    Its async methods are not used, since they replace the event loop's thread pool with their own.
    """

    def __init__(self, database: Database, worker: str) -> None:
        self._database = database
        self._executor = "local" if database.is_sqlite else worker
        self.handlers: dict[str, Callable[..., Awaitable[None]]] = {}
        self._launch: asyncio.Task[None] | None = None
        self._client: DBOSClient | None = None
        self._running: set[asyncio.Task[Any]] = set()
        self._stopping = False

    @property
    def started(self) -> bool:
        return self._client is not None

    async def start(self) -> None:
        """Launches DBOS once. The caller must hold no transaction: DBOS may create its tables."""
        if self._launch is None:
            self._launch = asyncio.create_task(self._load(), context=contextvars.Context())
        try:
            await asyncio.shield(self._launch)
        except Exception as error:  # noqa: BLE001
            self._launch = None
            cause = as_refusal(error).cause
            message = "Background work cannot start. Try again shortly."
            raise Refusal(Reason.UNAVAILABLE, message, cause=cause) from None

    async def add(
        self, db: AsyncConnection, handler: str, *keys: str, at: datetime | None = None
    ) -> None:
        """Queues a job in the caller's transaction, to run at once or at `at`."""
        assert self._client  # noqa: S101
        options: EnqueueOptions = {"queue_name": _NAME, "workflow_name": "job"}
        delay = (at - datetime.now(UTC)).total_seconds() if at else 0
        if delay > 0:
            options["delay_seconds"] = delay
        await db.run_sync(self._client.enqueue_in_transaction, options, handler, list(keys))
        await after_commit(db, self._wake_queue)

    async def repeat(self, key: str, handler: str, cron: str, timezone: str) -> None:
        """Calls the handler at each time that the cron names, with the key and that time."""
        assert self._client  # noqa: S101
        schedule: Any = {
            "schedule_name": key,
            "workflow_name": "tick",
            "queue_name": _NAME,
            "schedule": cron,
            "cron_timezone": timezone,
            "context": [handler, key],
        }
        await asyncio.to_thread(self._client.apply_schedules, [schedule])

    async def stop_repeating(self, key: str) -> None:
        assert self._client  # noqa: S101
        await asyncio.to_thread(self._client.delete_schedule, key)

    async def adopt(self, alive: Callable[[], Awaitable[Collection[str]]]) -> None:
        """Requeues the jobs that workers were doing when they died."""
        from dbos import DBOS

        pending = await asyncio.to_thread(DBOS.list_workflows, status="PENDING", load_input=False)
        others = {job.executor_id or "" for job in pending} - {self._executor}
        if not others:
            return
        dead = others.difference(await alive())
        if dead:
            await asyncio.to_thread(DBOS.recover_workflows, sorted(dead))

    async def stop(self) -> None:
        if self._launch is None or self._stopping:
            return
        self._stopping = True
        await asyncio.wait([self._launch])
        if self._running:
            await asyncio.wait(self._running, timeout=_DRAIN_SECONDS)
        unfinished = [task for task in self._running if task.cancel()]
        if unfinished:
            await asyncio.wait(unfinished)
        await asyncio.to_thread(self._close)

    async def _load(self) -> None:
        await load_module("dbos")
        await asyncio.to_thread(self._open, asyncio.get_running_loop())

    def _open(self, loop: asyncio.AbstractEventLoop) -> None:
        from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

        @DBOS.step(name="handle", retries_allowed=True, max_attempts=1000, backoff_rate=1.1)
        def handle(handler: str, keys: list[str]) -> None:
            if self._stopping:
                raise _Stopped
            work = self._handle(handler, keys)
            try:  # In a context of its own, or DBOS would take the handler for a part of this step.
                contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop).result()
            except CancelledError:
                raise _Stopped from None

        @DBOS.workflow(name="job")
        def _job(handler: str, keys: list[str]) -> None:
            handle(handler, keys)

        @DBOS.workflow(name="tick")
        def _tick(at: object, context: list[str]) -> None:
            handle(context[0], [context[1], str(at)])

        log = logging.getLogger("dbos")  # Given no handler, it would add one that writes errors.
        log.handlers = [logging.NullHandler()]
        log.propagate = True
        self._engine = _engine(self._database)
        shared: Any = {
            "system_database_engine": self._engine,
            "serializer": DBOSPortableJSONSerializer(),
            "use_listen_notify": False,
        }
        config: Any = {
            "name": _NAME,
            "application_version": _VERSION,
            "executor_id": self._executor,
            "scheduler_polling_interval_sec": 5.0,
            "log_level": "WARNING",
        }
        try:
            DBOS(config=config | shared)
            DBOS.launch()
            DBOS.register_queue(_NAME, worker_concurrency=_CONCURRENCY)
            self._client = DBOSClient(application_name=_NAME, **shared)
        except BaseException:
            self._close()
            raise

    def _wake_queue(self) -> None:
        """Makes this worker look at the queue now, and not at its next poll."""
        from dbos import DBOS

        if not self._stopping:
            DBOS.wake_queue(_NAME)

    def _close(self) -> None:
        from dbos import DBOS

        DBOS.destroy(destroy_registry=True)
        self._engine.dispose()

    async def _handle(self, handler: str, keys: list[str]) -> None:
        task: Any = asyncio.current_task()
        self._running.add(task)
        try:
            await self.start()  # A recovered job can arrive before the launch has returned.
            await self.handlers[handler](*keys)
        except Exception as error:  # noqa: BLE001 - DBOS stores and logs an error's text
            raise RuntimeError(as_refusal(error).code) from None
        finally:
            self._running.discard(task)


def delete_finished(database: Database, before: datetime) -> None:
    """Deletes DBOS's history of finished jobs. DBOS need not be launched."""
    from dbos import DBOSClient

    engine = _engine(database)
    try:
        client = DBOSClient(system_database_engine=engine, application_name=_NAME)
        old: Any = {"status": "SUCCESS", "completed_before": before.isoformat(), "limit": 500}
        while jobs := client.list_workflows(**old, load_input=False, load_output=False):
            client.delete_workflows([job.workflow_id for job in jobs])
    finally:
        engine.dispose()


def _engine(database: Database) -> Engine:
    if not database.is_sqlite:
        return create_engine(
            database.libpq_url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            pool_size=2,
        )
    options = {"timeout": 30, "isolation_level": "IMMEDIATE"}
    engine = create_engine(database.url.set(drivername="sqlite"), connect_args=options)

    @event.listens_for(engine, "before_cursor_execute", retval=True)
    def _prefix_tables(_db: Any, _cursor: Any, sql: str, values: Any, *_: Any) -> tuple[str, Any]:
        """Renames DBOS's tables that a pack may also have, since SQLite has no schemas."""
        return _COMMON_NAMES.sub(r"dbos_\1", sql), values

    return engine
