"""From a token to a caller, with the roles that the pack finds at this moment, or the token's."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from doorward.gateway.audit.trail import Trail
from doorward.gateway.caller import Caller
from doorward.gateway.identity.claims import principal_from
from doorward.gateway.identity.tokens import Tokens, unauthenticated
from doorward.gateway.policy import Channel, Policy
from doorward.gateway.storage.database import Database
from doorward.gateway.telemetry.timeline import timed
from doorward.tools import Pack, Principal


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
            said = await self.tokens.verify(token, header=header, mcp=channel == "mcp")
            if self.pack.is_empty:
                principal = principal_from(self.policy, said.issuer, said.subject, said.claims)
                return self._caller(principal, channel, address)
            caller = await self.find(said.subject, channel, address)
            if caller is None:
                raise unauthenticated("The token names no active user.")
        return caller

    async def issue(
        self,
        subject: str,
        lifetime: timedelta,
        address: str | None,
        *,
        mcp: bool = False,
        claims: Mapping[str, Any] | None = None,
    ) -> str | None:
        """A token of the local issuer, once that is recorded. None if there is no such user."""
        caller = None
        details: dict[str, object] = {"seconds": int(lifetime.total_seconds()), "mcp": mcp}
        if self.pack.is_empty:
            principal = principal_from(self.policy, self.tokens.local, subject, claims or {})
            caller = self._caller(principal, "api", address)
            details["roles"] = sorted(principal.assigned_roles)
        elif subject.isprintable():
            caller = await self.find(subject, "api", address)
        if caller is None:
            return None
        token = self.tokens.issue(subject, lifetime, mcp=mcp, claims=claims)
        await self._trail.record(caller.record("token.issue", None, details))
        return token

    async def find(self, subject: str, channel: Channel, address: str | None) -> Caller | None:
        principal = await self.pack.find_principal(self._database, subject)
        return None if principal is None else self._caller(principal, channel, address)

    def _caller(self, principal: Principal, channel: Channel, address: str | None) -> Caller:
        return Caller(self.policy.with_roles(principal), self.policy, channel, address)
