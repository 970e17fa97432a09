"""The one place where the gateway's parts are put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from doorward.gateway.actions.proposals import Proposals
from doorward.gateway.audit.trail import Trail
from doorward.gateway.audit.verify import Chain
from doorward.gateway.chat.snapshot import Snapshots
from doorward.gateway.chat.turn import Chat
from doorward.gateway.conversations import Conversations
from doorward.gateway.decisions import Passage
from doorward.gateway.gate import Gate
from doorward.gateway.identity.callers import Callers
from doorward.gateway.identity.tokens import Tokens
from doorward.gateway.keys import SECRET_KEY, Keys
from doorward.gateway.limits import Limiter
from doorward.gateway.outside.services import Services
from doorward.gateway.policy import Policy
from doorward.gateway.provenance.replies import CleanReplies
from doorward.gateway.providers import Model, connect
from doorward.gateway.review.shadow import Shadow
from doorward.gateway.revisions.live import Live
from doorward.gateway.revisions.register import Register
from doorward.gateway.rows.guard import Scopes
from doorward.gateway.settings import Settings, SetupError
from doorward.gateway.storage.database import open_database
from doorward.gateway.telemetry.metrics import Metrics
from doorward.gateway.telemetry.observer import Observer
from doorward.tools import Pack


class Gateway:
    """Making one opens no connection."""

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
        self.settings, self.pack, self.demo, self.folder = settings, pack, demo, folder
        secret = partial(settings.secret, demo=demo)
        tokens = Tokens(policy.identity, secret)
        self.keys = keys = Keys(secret(SECRET_KEY))
        self.model = connect_model(settings)
        self.limiter = Limiter(settings.redis_url)
        self.database = database = open_database(settings)
        self.trail = trail = Trail(database)
        self.chain = Chain(database, keys)
        self.metrics = metrics = Metrics()
        self.observer = Observer(settings, metrics)
        self.services = Services(settings)
        callers = Callers(pack, policy, tokens, database, trail)
        self.live = Live(callers, Register(database, trail, policy), metrics, secret, self.services)
        self.shadow = Shadow(database, trail, metrics)
        self.scopes = Scopes(database.engine, pack)
        self.gate = gate = Gate(database, self.scopes, self.services, trail, self._observe)
        self.proposals = Proposals(database, trail, gate, keys)
        self.conversations = Conversations(database, trail)
        self.snapshots = Snapshots(pack, gate)
        self.chat = Chat(
            pack=pack,
            gate=gate,
            trail=trail,
            keys=keys,
            replies=CleanReplies(database, keys),
            proposals=self.proposals,
            conversations=self.conversations,
            snapshots=self.snapshots,
            model=self.model,
            context=settings.model_context,
        )

    @property
    def callers(self) -> Callers:
        return self.live.callers

    @property
    def policy(self) -> Policy:
        return self.callers.policy

    @property
    def tokens(self) -> Tokens:
        return self.callers.tokens

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.close)
            if self.folder:
                await self.live.register.load(self.policy)
                stack.push_async_callback(self.live.register.leave)
                group = await stack.enter_async_context(asyncio.TaskGroup())
                for job in (*self.live.jobs(self.settings, self.folder), self.shadow.run):
                    stack.callback(group.create_task(job()).cancel)
            yield

    def _observe(self, passage: Passage) -> None:
        known = passage.name in passage.caller.policy.pack.tools_by_name
        self.observer.call(passage, passage.name if known else "")
        # A confirmed call was compared when it was proposed, before it changed its rows.
        if self.live.candidate and passage.confirms is None:
            self.shadow.offer(passage, self.live.candidate)

    async def close(self) -> None:
        if self.model:
            await self.model.aclose()
        await self.services.aclose()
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
        )
    except ValueError as error:
        raise SetupError(str(error)) from None
