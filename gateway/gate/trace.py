"""The recorder of what the gate learns about a call, for its result and its audit record."""

from dataclasses import dataclass, field
from time import time_ns
from typing import Any, Literal

from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.infra.audit.labels import Label
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy import Location, Origins
from doorward.gateway.policy.decision_types import AnyTool, Check
from doorward.gateway.policy.types import TotalValues
from doorward.tools import Arguments

Stage = Literal["grant", "arguments", "rows", "rules", "confirmation", "approval", "handler"]
"""A stage that can stop a call. The API calls it a step's `layer`."""


@dataclass
class Trace:
    """Keeps each fact as soon as it is known, so that a call that is refused later still has it.

    Results and records are built from it. No call is allowed or denied by it.
    """

    stages: dict[Stage, list[Location]] = field(default_factory=dict)
    """The stages that the call reached, the latest last, each with the rules that applied."""
    timings: list[tuple[str, int]] = field(default_factory=list)
    """When each part of the work began, for telemetry."""
    tool: AnyTool | None = None
    arguments: Arguments | None = field(default=None, repr=False)
    origins: Origins = field(default_factory=Origins)
    rows: dict[str, Row] = field(default_factory=dict)
    """The stored row that each argument names."""
    resource: tuple[str, str] | None = None
    """The type and the id of the row that was fetched from a service."""
    label: Label | None = field(default=None, repr=False)
    """What the first of those rows is called. It is not masked yet."""
    details: dict[str, Any] = field(default_factory=dict)
    """What the executor adds to the call's record, such as the tables that it read."""
    totals: TotalValues = field(default_factory=dict, repr=False)
    """The values that the rules were given."""
    is_counted: bool = False
    """Whether totals have an entry for it."""
    denied_by: Check | None = None
    refusal: Refusal | None = None
    """Set on the one call, among those confirmed together, that stopped them all."""

    def enter(self, stage: Stage, *rules: Location | None) -> None:
        """Makes this stage the latest, and adds rules to it."""
        self.time(stage)
        self.stages[stage] = self.stages.pop(stage, [])
        self.cite(stage, *rules)

    def cite(self, stage: Stage, *rules: Location | None) -> None:
        """Adds rules to a stage that was entered before, and leaves it in its place."""
        cited = self.stages[stage]
        for rule in rules:
            if rule is not None and rule not in cited:
                cited.append(rule)

    def time(self, part: str) -> None:
        if not self.timings or self.timings[-1][0] != part:
            self.timings.append((part, time_ns()))
