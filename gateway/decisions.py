"""What is known of one call as it passes the gate, and what is then reported and recorded."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from enum import Enum
from time import time_ns
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel, ConfigDict

from doorward.gateway import markdown
from doorward.gateway.actions.held import Held
from doorward.gateway.audit.trail import Record
from doorward.gateway.caller import Caller
from doorward.gateway.masking.placeholders import Placeholders
from doorward.gateway.masking.values import HIDDEN, Masker, Secret
from doorward.gateway.parsing import quotable
from doorward.gateway.policy import Location, Origins
from doorward.gateway.policy.fields import fold
from doorward.gateway.policy.outside import OutsideTool
from doorward.gateway.refusals import Reason, Refusal, cite
from doorward.gateway.rows.scope import Row
from doorward.tools import Arguments, Letter

Layer = Literal["grant", "arguments", "rows", "rules", "confirmation", "handler"]
_DENIALS = (Reason.NOT_GRANTED, Reason.FORBIDDEN, Reason.ROW_DENIED, Reason.NOT_FOUND)
_LONGEST_NUMBER = 10**7  # A longer one might be an account number.


class Step(BaseModel):
    layer: Layer
    outcome: str
    rules: list[str]


class Decision(BaseModel):
    model_config = ConfigDict(frozen=True)

    tool: str
    outcome: str
    """`allowed`, `denied`, `pending`, `failed` or `unknown`. It may gain values."""
    reason: str
    rule: str | None
    decision_id: str
    revision: str
    steps: list[Step]
    masked: dict[str, int]
    """How many values of each class were found in the result."""


@dataclass
class Passage:
    caller: Caller
    name: str
    placeholders: Placeholders | None = None
    """Given when the result is for a model."""
    typed: Mapping[str, str] = field(default_factory=dict, repr=False)
    id: str = field(default_factory=lambda: uuid4().hex)
    reason: Reason = Reason.GRANTED
    rule: Location | None = None
    steps: dict[Layer, list[Location]] = field(default_factory=dict)
    began: list[tuple[str, int]] = field(default_factory=list)
    """When each stage began, for traces."""
    arguments: Arguments | None = field(default=None, repr=False)
    origins: Origins = field(default_factory=Origins)
    resource: tuple[str, str] | None = None
    """The type and id of an outside row."""
    handed: bool = False
    """It is allowed, and the client is to run it."""
    rows: dict[str, Row] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict, repr=False)
    versions: dict[str, str] = field(default_factory=dict)
    changed: list[Row] = field(default_factory=list)
    effects: list[str] = field(default_factory=list, repr=False)
    letters: list[Letter] = field(default_factory=list, repr=False)
    """As they will be sent, so masked."""
    found: Counter[str] = field(default_factory=Counter)
    released: list[Secret] = field(default_factory=list)
    confirms: Held | None = field(default=None, repr=False)
    held: Held | None = field(default=None, repr=False)
    result: Any = field(default=None, repr=False)
    is_receipt: bool = False
    refusal: Refusal | None = None

    def enter(self, layer: Layer, *rules: Location | None) -> None:
        """Note the layer that now decides, and the rules by which it does."""
        self.begin(layer)
        known = self.steps.pop(layer, [])
        self.steps[layer] = list(dict.fromkeys([*known, *filter(None, rules)]))

    def begin(self, stage: str) -> None:
        if not self.began or self.began[-1][0] != stage:
            self.began.append((stage, time_ns()))

    def conceal(self, data: Any) -> Any:
        """For what echoes the arguments: a preview, a receipt or an error."""
        fields = self.caller.policy.fields
        return Masker(fields, fields.classes, lambda s: s.mask or HIDDEN).data(self.untype(data))

    def untype(self, data: Any) -> Any:
        """Mask the values that the user typed, wherever they are."""
        if not self.typed:
            return data
        if isinstance(data, dict):
            return {key: self.untype(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.untype(value) for value in data]
        for value, masked in self.typed.items():
            data = data.replace(value, masked) if isinstance(data, str) else data
        return data

    def refuse(self, refusal: Refusal) -> None:
        refusal.message = self.conceal(refusal.message)
        for candidate in refusal.candidates:
            candidate.label = self.conceal(candidate.label)
        self.refusal, self.reason, self.rule = refusal, refusal.reason, refusal.rule
        self.held = self.result = None
        self.changed, self.released = [], []
        self.found.clear()
        if refusal.reason in (Reason.ROW_DENIED, Reason.NOT_FOUND):
            self.steps.pop("handler", None)
            self.steps.pop("rows", None)
            self.enter("rows", refusal.rule)

    @property
    def outcome(self) -> str:
        if self.reason is Reason.UNKNOWN:
            return "unknown"
        if self.refusal:
            return "denied" if self.reason in _DENIALS else "failed"
        return "pending" if self.held else "allowed"

    @property
    def outside(self) -> OutsideTool | None:
        tool = self.caller.policy.pack.tools_by_name.get(self.name)
        return tool if isinstance(tool, OutsideTool) else None

    @property
    def steered(self) -> bool:
        """An outsider's text may have chosen an argument."""
        return self.origins.seen_untrusted and bool(self.origins.unsourced)

    def sent_arguments(self) -> dict[str, Any]:
        """What an outside tool gets: the very arguments that were judged."""
        assert self.arguments is not None  # noqa: S101
        return self.arguments.model_dump(mode="json", exclude_none=True, warnings=False)

    def in_words(self) -> str:
        """The result or the refusal, as the gateway tells it with no model."""
        if self.refusal:
            candidates = (
                f"\n- #{c.id}: {markdown.escape(c.label)}" for c in self.refusal.candidates
            )
            return markdown.escape(self.refusal.message) + "".join(candidates)
        if self.handed:
            return f"Your app was told to run {markdown.escape(self.name)}. It is told only once."
        if self.is_receipt:
            return markdown.escape(self.result["summary"])
        return markdown.document(self.result)

    def decision(self) -> Decision:
        steps = [
            Step(layer=layer, outcome="allowed", rules=[*map(str, rules)])
            for layer, rules in self.steps.items()
        ]
        if steps:
            steps[-1].outcome = self.outcome
        return Decision(
            tool=self._tool(),
            outcome=self.outcome,
            reason=self.reason,
            rule=cite(self.rule),
            decision_id=self.id,
            revision=self.caller.policy.revision,
            steps=steps,
            masked=self.found,
        )

    def records(self) -> list[Record]:
        caller = self.caller
        details = {
            "tool": self._tool(),
            "reason": self.reason,
            "rule": cite(self.rule),
            "revision": caller.policy.revision,
            "channel": caller.channel,
            "kind": caller.principal.kind,
            "roles": sorted(caller.principal.assigned_roles),
            "arguments": self._recordable_arguments(),
            **self.origins._asdict(),
            "changed": [*map(str, self.changed)],
            "conversation_id": caller.conversation_id,
            "confirms": self.confirms and self.confirms.decision_id,
            "cause": self.refusal and self.refusal.cause,
        }
        row = next(iter([*self.rows.values(), *self.changed]), None)
        resource = (row.type.name, str(row.id)) if row else self.resource
        details = {name: value for name, value in details.items() if value}
        call = caller.record("tool.call", resource, details, self.outcome, self.id)
        return [call, *releases(caller, ((secret, self.id) for secret in self.released))]

    def intent(self, key: str) -> Record:
        """Recorded before an outside write is sent."""
        arguments = self._recordable_arguments()
        details = {"tool": self.name, "arguments": arguments, "decision_id": self.id, "key": key}
        return self.caller.record("tool.send", self.resource, details)

    def _tool(self) -> str:
        return quotable(self.name) if self.reason is Reason.NOT_GRANTED else self.name

    def _recordable_arguments(self) -> dict[str, object]:
        """Ids, choices, dates and short numbers. Free text stays out of the trail."""
        classed = self.caller.policy.fields.by_name
        plain = {
            name: value.value if isinstance(value, Enum) else value
            for name, value in self.arguments or ()
            if fold(name) not in classed
            if isinstance(value, Enum | date | time | None)
            or (isinstance(value, int) and abs(value) < _LONGEST_NUMBER)
        }
        return plain | {name: row.id for name, row in self.rows.items()}


def releases(caller: Caller, shown: Iterable[tuple[Secret, str]]) -> list[Record]:
    """A record for each row and class of which a value is shown, under the given decision."""
    distinct = dict.fromkeys((s.subject, s.field_class, decision) for s, decision in shown)
    who = {"kind": caller.principal.kind, "roles": sorted(caller.principal.assigned_roles)}
    return [
        caller.record(
            "value.reveal",
            subject,
            {"class": name, "rule": str(caller.reveals[name]), "decision_id": decision} | who,
        )
        for subject, name, decision in distinct
    ]
