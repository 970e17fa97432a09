"""The one place where the gateway's parts are put together."""

from functools import partial

from doorward.gateway.actions.proposals import Proposals
from doorward.gateway.audit.trail import Trail
from doorward.gateway.chat.snapshot import Snapshots
from doorward.gateway.chat.turn import Chat
from doorward.gateway.conversations import Conversations
from doorward.gateway.gate import Gate
from doorward.gateway.identity.callers import Callers
from doorward.gateway.identity.tokens import Tokens
from doorward.gateway.keys import SECRET_KEY, Keys
from doorward.gateway.limits import Limiter
from doorward.gateway.policy import Policy
from doorward.gateway.providers import Model, connect
from doorward.gateway.settings import Settings, SetupError
from doorward.gateway.storage.database import open_database
from doorward.tools import Pack


class Gateway:
    """Making one opens no connection."""

    def __init__(self, settings: Settings, pack: Pack, policy: Policy, *, demo: bool) -> None:
        self.settings, self.pack, self.policy, self.demo = settings, pack, policy, demo
        secret = partial(settings.secret, demo=demo)
        self.tokens = Tokens(policy.identity, secret)
        self.keys = keys = Keys(secret(SECRET_KEY))
        self.model = _model(settings)
        self.limiter = Limiter(settings.redis_url)
        self.database = database = open_database(settings)
        self.trail = trail = Trail(database)
        self.callers = Callers(pack, policy, self.tokens, database, trail)
        self.gate = gate = Gate(pack, database, trail)
        self.proposals = Proposals(database, trail, gate, keys)
        self.conversations = Conversations(database, trail)
        self.snapshots = Snapshots(pack, gate)
        self.chat = Chat(
            pack=pack,
            gate=gate,
            trail=trail,
            keys=keys,
            proposals=self.proposals,
            conversations=self.conversations,
            snapshots=self.snapshots,
            model=self.model,
            context=settings.model_context,
        )

    async def close(self) -> None:
        if self.model:
            await self.model.aclose()
        await self.database.close()


def _model(settings: Settings) -> Model | None:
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
