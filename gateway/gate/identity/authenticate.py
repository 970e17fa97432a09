"""Turns a token into a caller. The roles are looked up now, or with no pack read from the token."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.claims import principal_from
from doorward.gateway.gate.identity.refused import UNKNOWN_USER, WRONG_ORGANISATION, RefusedTokens
from doorward.gateway.gate.identity.suspensions import is_suspended, keeps_suspensions
from doorward.gateway.gate.identity.tokens import (
    InvalidToken,
    RefusedToken,
    Signed,
    Tokens,
    Verified,
    quoted,
)
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.telemetry.timeline import timed
from doorward.gateway.policy import Channel, Policy
from doorward.gateway.policy.files.identity import Issuer
from doorward.tools import Pack, Principal

_NO_ACTIVE_USER = "The token names no active user."


@dataclass(frozen=True)
class Callers:
    """Authenticates callers and issues local tokens, under one revision of the policy."""

    pack: Pack
    policy: Policy
    tokens: Tokens
    _database: Database
    _trail: Trail

    async def of_token(
        self, token: str, channel: Channel, address: str | None, header: str | None = None
    ) -> Caller:
        with timed("identity"):
            try:
                verified = await self.tokens.verify(token, header=header, mcp=channel == "mcp")
                caller = self._caller(await self.active_user(verified), channel, address)
                return replace(caller, subject=verified.subject)
            except InvalidToken as refused:
                await self._refused_tokens.record(refused, self.policy, channel, address)
                raise

    async def active_user(self, verified: Verified) -> Principal:
        """The user whom the token names, if its issuer may name them."""
        signed = verified.signed
        if self.pack.is_empty:
            principal = principal_from(self.policy, signed)
            if await is_suspended(self._database, principal):
                raise RefusedToken(signed, "suspended", _NO_ACTIVE_USER, "The user is suspended.")
        else:
            found = await self.pack.find_principal(self._database, verified.subject)
            if found is None:
                detail = f'The user in its "{signed.issuer.claim}" is unknown or suspended.'
                raise RefusedToken(signed, UNKNOWN_USER, _NO_ACTIVE_USER, detail)
            principal = found
        check_organisation(signed, principal)
        return principal

    @cached_property
    def _refused_tokens(self) -> RefusedTokens:
        return RefusedTokens(self._database, self._trail)

    async def issue(
        self,
        subject: str,
        lifetime: timedelta,
        address: str | None,
        *,
        mcp: bool = False,
        claims: Mapping[str, Any] | None = None,
    ) -> str | None:
        """Issues and records a token of the local issuer. Returns None for an unknown user."""
        caller = None
        details: dict[str, object] = {"seconds": int(lifetime.total_seconds()), "mcp": mcp}
        if self.pack.is_empty:
            local = self.tokens.local
            signed = Signed(local, {**(claims or {}), local.claim: subject})
            principal = principal_from(self.policy, signed)
            has_table = await keeps_suspensions(self._database)
            if has_table and await is_suspended(self._database, principal):
                return None
            caller = self._caller(principal, "api", address)
            details["roles"] = sorted(principal.assigned_roles)
        elif subject.isprintable():
            caller = await self.find(subject, "api", address)
        if caller is None:
            return None
        if problem := _organisation_problem(self.tokens.local, caller.principal):
            raise SetupError(problem)
        token = self.tokens.issue(subject, lifetime, mcp=mcp, claims=claims)
        await self._trail.record(caller.record("token.issue", None, details))
        return token

    async def find(self, subject: str, channel: Channel, address: str | None) -> Caller | None:
        principal = await self.pack.find_principal(self._database, subject)
        return None if principal is None else self._caller(principal, channel, address)

    def _caller(self, principal: Principal, channel: Channel, address: str | None) -> Caller:
        return Caller(self.policy.with_roles(principal), self.policy, channel, address)


def check_organisation(token: Signed, principal: Principal) -> None:
    """The caller gets the answer for an unknown user, and so cannot probe other organisations."""
    if problem := _organisation_problem(token.issuer, principal):
        raise RefusedToken(token, WRONG_ORGANISATION, _NO_ACTIVE_USER, problem)


def _organisation_problem(issuer: Issuer, principal: Principal) -> str | None:
    org_id = str(principal.org_id)
    if issuer.bound_to is None or org_id in issuer.bound_to:
        return None
    return (
        f"The user's organisation has the id {quoted(org_id)}, "
        f"and the issuer's `organisations` are {quoted(issuer.bound_to)}."
    )
