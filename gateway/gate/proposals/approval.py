"""The state of a proposal's approval: who asked, which roles must approve, and who has.

Nobody who had a part in the request can approve it: the requester, an agent's member, and whoever
started its run or confirmed the call.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel
from sqlalchemy import Row

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.remembered import RememberedUser
from doorward.gateway.gate.identity.suspensions import folded_id
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.agents import name_of
from doorward.tools import Principal


class Approver(BaseModel):
    user: RememberedUser
    roles: list[str]
    """The roles and groups that they hold, inherited ones too."""

    @classmethod
    def of(cls, person: Caller) -> Self:
        return cls(user=RememberedUser.of(person), roles=sorted(person.principal.roles))


class AgentRun(BaseModel):
    agent: str
    id: str
    step: int | None


class Approval(BaseModel):
    """The state of a request for approval, stored as JSON in the proposal's `approval` column."""

    requester: RememberedUser
    run: AgentRun | None
    """Set if the requester is an agent or a service."""
    barred: list[str]
    """The ids of those who stand behind the request, and so cannot approve it."""
    confirmed: bool
    """Whether the requester said yes to it. They are not asked if no rule asks for that."""
    asked_at: datetime
    tools: list[str]
    roles: list[str]
    approvers: list[Approver] = []

    @classmethod
    def of(cls, row: Row[Any]) -> Self:
        return cls.model_validate_json(row.approval)

    @classmethod
    def new(cls, caller: Caller, tools: Sequence[str], *, confirmed: bool) -> Self:
        principal = caller.principal
        work = caller.work
        behind = [principal.id if principal.kind == "user" else principal.on_behalf_of]
        run = None
        if work:
            run = AgentRun(agent=str(name_of(principal)), id=work.run_id, step=work.step)
            behind += [work.started_by, work.approver.id if work.approver else None]
        return cls(
            requester=RememberedUser.of(caller),
            run=run,
            barred=[folded_id(str(person)) for person in behind if person is not None],
            confirmed=confirmed,
            asked_at=datetime.now(UTC),
            tools=list(tools),
            roles=[],
        )

    def given(self) -> dict[str, str]:
        """The address of the approver for each role that has one."""
        matched = _match(self.roles, self.approvers)
        return {role: self.approvers[index].user.email for role, index in sorted(matched.items())}

    def missing(self) -> list[str]:
        given = self.given()
        return [role for role in self.roles if role not in given]

    async def lapsed(self, database: Database, policy: Policy) -> list[Approver]:
        """The approvers who are suspended by now, or have lost a role that is named."""
        lapsed = []
        for approver in self.approvers:
            now = await approver.user.recall(database, policy)
            if now is None or not now.roles.issuperset(set(approver.roles) & set(self.roles)):
                lapsed.append(approver)
        return lapsed

    def drop(self, lapsed: Collection[Approver]) -> None:
        self.approvers = [each for each in self.approvers if each not in lapsed]

    def is_behind(self, person: Principal) -> bool:
        return folded_id(str(person.id)) in self.barred

    def is_for(self, person: Principal) -> bool:
        """Whether this is someone else in the organisation, who holds a role that is named."""
        return (
            person.kind == "user"
            and str(person.org_id) == self.requester.org_id
            and not self.is_behind(person)
            and not person.roles.isdisjoint(self.roles)
        )

    def gains_by(self, person: Approver) -> bool:
        """Whether one more role has an approver once this person is among them."""
        if folded_id(person.user.id) in [folded_id(each.user.id) for each in self.approvers]:
            return False
        return len(_match(self.roles, [*self.approvers, person])) > len(self.given())


def _match(roles: Collection[str], approvers: Sequence[Approver]) -> dict[str, int]:
    """Gives as many roles as possible a different approver each, by their position.

    Someone who holds two roles moves to the other when a later approver can only take the first,
    so the order in which people approve does not matter.
    """
    matched: dict[str, int] = {}

    def place(index: int, tried: set[str]) -> bool:
        for role in roles:
            if role in approvers[index].roles and role not in tried:
                tried.add(role)
                if role not in matched or place(matched[role], tried):
                    matched[role] = index
                    return True
        return False

    for index in range(len(approvers)):
        place(index, set())
    return matched
