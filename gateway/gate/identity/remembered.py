"""A user who is kept with a waiting call, and is looked up again when it is their turn to act."""

from typing import Any, Self

from pydantic import BaseModel

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.claims import declared
from doorward.gateway.gate.identity.suspensions import is_suspended
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy import Policy
from doorward.gateway.policy.language.types import plain
from doorward.tools import Principal


class RememberedUser(BaseModel):
    id: str
    org_id: str
    name: str
    email: str
    subject: str
    assigned_roles: list[str]
    claims: dict[str, Any]
    """The claims that tools.yaml declares, if there is no pack."""

    @classmethod
    def of(cls, caller: Caller) -> Self:
        principal = caller.principal
        types = declared(caller.policy)
        return cls(
            id=str(principal.id),
            org_id=str(principal.org_id),
            name=principal.name,
            email=principal.email,
            subject=caller.subject or principal.email,
            assigned_roles=sorted(principal.assigned_roles),
            claims={name: plain(getattr(principal, name), of) for name, of in types.items()},
        )

    def without_roles(self) -> Principal:
        """A principal with no rights, which only names the user in a record or a conversation."""
        return Principal(
            id=self.id,
            org_id=self.org_id,
            name=self.name,
            email=self.email,
            assigned_roles=frozenset(),
        )

    async def recall(self, database: Database, policy: Policy) -> Principal | None:
        """The user with the roles that they have now. None if they are gone or suspended.

        With no pack, only a token says what roles a user has, so those of their last one count.
        """
        if policy.pack.is_empty:
            found = self._from_claims(policy)
            if found is None or await is_suspended(database, found):
                return None
            return policy.with_roles(found)
        found = await policy.pack.find_principal(database, self.subject)
        if found is None or str(found.id) != self.id or str(found.org_id) != self.org_id:
            return None  # The subject may since have been given to someone else.
        return policy.with_roles(found)

    def _from_claims(self, policy: Policy) -> Principal | None:
        claims: dict[str, Any] = {}
        for name, of in declared(policy).items():
            try:
                value = plain(self.claims[name], of)
            except (KeyError, TypeError):  # The policy now asks for a claim that was not kept.
                return None
            claims[name] = frozenset(value) if isinstance(value, list) else value
        return policy.pack.principal_type(
            id=self.id,
            org_id=self.org_id,
            name=self.name,
            email=self.email,
            timezone=policy.limits.timezone_of(self.org_id),
            assigned_roles=frozenset(self.assigned_roles).intersection(policy.pack.roles),
            **claims,
        )
