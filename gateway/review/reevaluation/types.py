"""A call as the trail recorded it, and how its decision would change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from doorward.gateway.gate.fixed_arguments import LACKS_CLAIM
from doorward.gateway.gate.rows.resolve import NO_SUCH_ROW
from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy import Location
from doorward.gateway.policy.decision_types import RequestedCall, Step
from doorward.gateway.review import hidden_rows
from doorward.gateway.review.partial_caller import PartialCaller


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    who: PartialCaller
    """The caller, under the revision that decided the call."""
    call: RequestedCall
    reason: str
    rows: Mapping[str, Row]
    """The stored row that each argument names."""
    approvers: Sequence[str]
    """The roles for whose approval it waited."""
    cause: str | None
    """What the trail says of a refusal, and the caller was not told."""
    page: str | None = None
    """The page that it came from, if that is known and both revisions have it."""
    tables: Sequence[str] = ()
    """The row types that a query read, if it ran."""
    may_be_narrowed: bool
    """Whether an unknown page or turn may have narrowed the caller's tools."""

    @property
    def unreadable(self) -> Row | None:
        """The row behind a 404."""
        return hidden_rows.unreadable(self.who.policy, self.cause)

    @property
    def refused_before_rules(self) -> bool:
        """Whether its arguments or its names failed. A tool can give the same reasons, later."""
        if self.reason == Reason.INVALID:
            return not self.call.arguments  # Only valid ones are recorded.
        if self.reason == Reason.NOT_FOUND:
            return self.cause == NO_SUCH_ROW or self.unreadable is not None
        return self.reason == Reason.AMBIGUOUS or self.cause == LACKS_CLAIM


@dataclass(frozen=True)
class DecisionChange:
    result: Literal["same", "changed", "unknown"]
    how: str = ""
    rows: tuple[Row, ...] = ()
    """The rows whose verdict changes. Of a listing, only the first few."""
    old_rule: Location | None = None
    """The line that decided it, or decided the first of the rows. None for a default."""
    new_rule: Location | None = None


SAME = DecisionChange("same")
REDECLARED = DecisionChange("unknown", "its pin or its declaration differs")


def changed(how: str, was: Step | None, now: Step | None) -> DecisionChange:
    return DecisionChange(
        "changed", how, old_rule=was.rule if was else None, new_rule=now.rule if now else None
    )


def unknown(why: str) -> DecisionChange:
    return DecisionChange("unknown", why)
