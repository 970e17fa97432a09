"""From a token to a caller, with the roles that the database holds at this moment."""

from dataclasses import dataclass
from datetime import timedelta

from doorward.gateway.audit.trail import Trail
from doorward.gateway.caller import Caller
from doorward.gateway.identity.tokens import Tokens, unauthenticated
from doorward.gateway.policy import Channel, Policy
from doorward.gateway.storage.database import Database
from doorward.gateway.telemetry.timeline import timed
from doorward.tools import Pack


@dataclass(frozen=True)
class Callers:
    pack: Pack
    policy: Policy
    tokens: Tokens
    _database: Database
    _trail: Trail

    async def of_token(
        self, token: str, channel: Channel, address: str | None, header: str | None = None
    ) -> Caller:
        with timed("identity"):
            subject = await self.tokens.subject(token, header=header, mcp=channel == "mcp")
            caller = await self.find(subject, channel, address)
            if caller is None:
                raise unauthenticated("The token names no active user.")
        return caller

    async def issue(
        self, subject: str, lifetime: timedelta, address: str | None, *, mcp: bool = False
    ) -> str | None:
        """A token of the local issuer, once that is recorded. None if there is no such user."""
        caller = await self.find(subject, "api", address) if subject.isprintable() else None
        if caller is None:
            return None
        token = self.tokens.issue(subject, lifetime, mcp=mcp)
        details = {"seconds": int(lifetime.total_seconds()), "mcp": mcp}
        await self._trail.record(caller.record("token.issue", None, details))
        return token

    async def find(self, subject: str, channel: Channel, address: str | None) -> Caller | None:
        principal = await self.pack.find_principal(self._database, subject)
        if principal is None:
            return None
        return Caller(self.policy.with_roles(principal), self.policy, channel, address)
