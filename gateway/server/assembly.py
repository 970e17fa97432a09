"""The one place where the gateway's parts are put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from doorward.gateway.agents.approvals import RunRequesters
from doorward.gateway.agents.effects import AgentEffects
from doorward.gateway.agents.execution.pipelines import Pipelines
from doorward.gateway.agents.execution.runner import Runner
from doorward.gateway.agents.inbox.actions import Inbox
from doorward.gateway.agents.inbox.assigning import Assigning
from doorward.gateway.agents.inbox.follow_ups import FollowUps
from doorward.gateway.agents.inbox.replies import Replies
from doorward.gateway.agents.inbox.views import Views
from doorward.gateway.agents.inbox.visibility import RunVisibility
from doorward.gateway.agents.jobs import Jobs
from doorward.gateway.agents.messaging.opt_outs import OptOuts
from doorward.gateway.agents.messaging.outbox import DELIVER, Outbox
from doorward.gateway.agents.messaging.transports import MessageTransports
from doorward.gateway.agents.messaging.unassigned import Unassigned
from doorward.gateway.agents.messaging.webhooks import InboundWebhooks, signing_key
from doorward.gateway.agents.recovery import Recovery
from doorward.gateway.agents.runs import ADVANCE, Runs
from doorward.gateway.agents.schedules import SYNC, WAKE, Scheduler
from doorward.gateway.agents.tools.executor import BuiltinExecutor
from doorward.gateway.backends.database.connections import ServiceDatabases
from doorward.gateway.backends.database.reads.executor import DatabaseReadExecutor
from doorward.gateway.backends.database.schema.drift import log_drift
from doorward.gateway.backends.database.writes.executor import DatabaseWriteExecutor
from doorward.gateway.backends.documents.embedding import Embedder
from doorward.gateway.backends.documents.indexer import DocumentIndexer
from doorward.gateway.backends.documents.uploads import Uploads
from doorward.gateway.backends.external.client_tools import ClientExecutor
from doorward.gateway.backends.external.executor import ServiceExecutor
from doorward.gateway.backends.external.services import Services
from doorward.gateway.backends.pack import PackExecutor
from doorward.gateway.chat.attached_tools import AttachedTools
from doorward.gateway.chat.conversations import Conversations, add_settlement
from doorward.gateway.chat.metering import Meter
from doorward.gateway.chat.providers import Model, connect
from doorward.gateway.chat.reasoning_store import ReasoningStore
from doorward.gateway.chat.snapshot import Snapshots
from doorward.gateway.chat.stored_responses import StoredResponses
from doorward.gateway.chat.trusted_replies import CleanReplies
from doorward.gateway.chat.turn import Chat
from doorward.gateway.chat.voice import Voice
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.identity.authenticate import Callers
from doorward.gateway.gate.identity.tokens import Tokens
from doorward.gateway.gate.proposals import upkeep
from doorward.gateway.gate.proposals.alerts import Alerts
from doorward.gateway.gate.proposals.approvals import Approvals
from doorward.gateway.gate.proposals.approver_view import ApproverView
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.proposals.store import Proposals
from doorward.gateway.gate.rate_limits import Limiter
from doorward.gateway.gate.results import CallResult
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.gate.totals import Totals
from doorward.gateway.infra.audit.monitor import Chain
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.keys import SECRET_KEY, Keys
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.infra.storage.console_pool import ConsolePool
from doorward.gateway.infra.storage.database import open_database
from doorward.gateway.infra.storage.quotas import Quotas
from doorward.gateway.infra.telemetry.metrics import Metrics
from doorward.gateway.infra.workers import WorkerRegistry
from doorward.gateway.policy import Policy
from doorward.gateway.review.shadow import Shadow
from doorward.gateway.server.observer import Observer
from doorward.gateway.server.reload.current import CurrentPolicy
from doorward.tools import Pack


class Gateway:
    """Builds and owns every component. Connections open in `running()`."""

    def __init__(
        self,
        settings: Settings,
        pack: Pack,
        policy: Policy,
        *,
        demo: bool,
        folder: Path | None = None,
    ) -> None:
        """`folder` is where the policy came from. A running gateway follows its changes."""
        self.settings = settings
        self.pack = pack
        self.demo = demo
        self.folder = folder

        # Keys, storage, telemetry and policy.
        secret = partial(settings.secret, demo=demo)
        tokens = Tokens(policy.identity, secret)
        keys = Keys(secret(SECRET_KEY))
        self.keys = keys
        self.model = connect_model(settings)
        database = open_database(settings)
        self.database = database
        self.console_pool = ConsolePool(database)
        self.limiter = Limiter(settings.redis_url, Quotas(database), demo=demo)
        trail = Trail(database)
        self.trail = trail
        self.chain = Chain(self.console_pool, keys)
        metrics = Metrics()
        self.metrics = metrics
        self.observer = Observer(settings, metrics)
        self.services = Services(settings)
        self.databases = ServiceDatabases(settings)
        callers = Callers(pack, policy, tokens, database, trail)
        self.live = CurrentPolicy(
            callers, WorkerRegistry(database, trail, policy), metrics, secret, self.check_services
        )
        self.shadow = Shadow(database, trail, metrics)

        # The gate, with an executor for each kind of tool.
        self.scopes = RowScopes(database.engine, pack)
        self.jobs = Jobs(database, self.live.registry.worker.name)
        runs = Runs(self.jobs, trail)
        opt_outs = OptOuts(database, runs, keys, lambda: self.policy)
        outbox = Outbox(database, trail, runs, MessageTransports(settings), pack.agency, opt_outs)
        self.outbox = outbox
        indexer = DocumentIndexer(database, Embedder(settings))
        self.indexer = indexer
        effects = AgentEffects(database, runs, outbox)
        gate = Gate(
            database=database,
            scopes=self.scopes,
            trail=trail,
            keys=keys,
            totals=Totals(database, keys),
            executors=[
                ServiceExecutor(self.services, self.keys),
                ClientExecutor(self.services, self.keys),
                DatabaseReadExecutor(self.databases),
                DatabaseWriteExecutor(self.databases, self.scopes),
                BuiltinExecutor(runs),
                PackExecutor(self.scopes, effects, indexer),
            ],
            side_effects=effects,
            observe=self._observe,
        )
        self.gate = gate
        self.proposals = Proposals(database, trail, keys, add_settlement)
        self.confirmations = Confirmations(
            database, trail, keys, gate, self.proposals, add_settlement
        )
        self.approvals = Approvals(
            database, trail, self.confirmations, add_settlement, RunRequesters(database, runs)
        )
        self.approver_view = ApproverView(database, keys, self.scopes, gate)
        self.alerts = None
        if settings.approval_webhook_url:
            self.alerts = Alerts(settings, database, trail, demo=demo)
        self.uploads = Uploads(database, indexer, gate)

        # Chat.
        self.meter = Meter(database)
        self.conversations = Conversations(database, trail)
        self.responses = StoredResponses(database, trail, keys)
        self.snapshots = Snapshots(pack, gate, database)
        self.chat = Chat(
            pack=pack,
            gate=gate,
            trail=trail,
            keys=keys,
            replies=CleanReplies(database, keys),
            proposals=self.proposals,
            confirmations=self.confirmations,
            conversations=self.conversations,
            snapshots=self.snapshots,
            model=self.model,
            meter=self.meter,
            limiter=self.limiter,
            attached_tools=AttachedTools(database, self.limiter),
            reasoning=ReasoningStore(database, keys),
            context=settings.model_context,
        )
        self.voice = Voice(settings, trail, self.meter)

        # Agents.
        self.webhook_key = signing_key(settings, demo=demo)
        visibility = RunVisibility(self.scopes, trail)
        unassigned = Unassigned(database, trail, keys)
        has_model = self.model is not None
        self.webhooks = InboundWebhooks(
            database, gate, self.limiter, runs, keys, unassigned, opt_outs, has_model
        )
        self.inbox = Inbox(database, visibility, self.confirmations, runs)
        self.assigning = Assigning(database, trail, unassigned, visibility, self.webhooks)
        self.replies = Replies(database, visibility, gate, self.proposals, self.confirmations, runs)
        self.follow_ups = FollowUps(
            database, visibility, gate, self.proposals, self.confirmations, self.inbox, runs
        )
        self.views = Views(database, visibility, trail, has_model)
        self.recovery = Recovery(database, runs, lambda: self.policy)
        runner = Runner(
            database=database,
            gate=gate,
            proposals=self.proposals,
            runs=runs,
            meter=self.meter,
            model=self.model,
            context=settings.model_context,
            pipelines=Pipelines(database, gate, self.meter, self.model, settings.model_context),
            policy=lambda: self.policy,
        )
        scheduler = Scheduler(database, runs, keys)
        self.jobs.handlers |= {ADVANCE: runner.advance, DELIVER: outbox.deliver}
        self.jobs.handlers |= {WAKE: scheduler.wake, SYNC: scheduler.sync}

    @property
    def callers(self) -> Callers:
        return self.live.callers

    @property
    def policy(self) -> Policy:
        return self.callers.policy

    @property
    def tokens(self) -> Tokens:
        return self.callers.tokens

    def check_services(self, policy: Policy) -> None:
        """Raises a `SetupError` unless each service of the policy has its settings."""
        self.services.check(policy.pack)
        self.databases.check(policy)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.close)
            if self.folder:
                await self.live.registry.load(self.policy)
                stack.push_async_callback(self.live.registry.leave)
                group = await stack.enter_async_context(asyncio.TaskGroup())
                stack.push_async_callback(self.jobs.stop)  # While it still counts as alive.
                reloading = self.live.jobs(self.settings, self.folder)
                for job in (
                    *reloading,
                    self.shadow.run,
                    self.recovery.watch,
                    self._watch_approvals,
                    self._log_drift,
                ):
                    stack.callback(group.create_task(job()).cancel)
            yield

    async def _log_drift(self) -> None:
        await log_drift(self.databases, self.policy)

    async def _watch_approvals(self) -> None:
        await upkeep.watch(self.approvals, self.alerts, lambda: self.policy)

    def _observe(self, result: CallResult) -> None:
        self.observer.call(result)
        # A confirmed call was compared when it was proposed, before it changed its rows.
        if self.live.candidate and result.request.confirms is None:
            self.shadow.offer(result, self.live.candidate)

    async def close(self) -> None:
        await self.jobs.stop()
        await self.meter.close()
        if self.model:
            await self.model.aclose()
        if self.alerts:
            await self.alerts.aclose()
        await self.voice.aclose()
        await self.services.aclose()
        await self.databases.aclose()
        await self.console_pool.close()
        await self.database.close()
        await self.observer.close()


def connect_model(settings: Settings) -> Model | None:
    try:
        return connect(
            model=settings.model,
            url=settings.model_url,
            key=settings.model_key,
            groq_key=settings.groq_api_key,
            groq_url=settings.groq_base_url,
            timeout=settings.model_timeout,
            context=settings.model_context,
        )
    except ValueError as error:
        raise SetupError(str(error)) from None
