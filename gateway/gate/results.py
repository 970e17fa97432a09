"""How a call ended: refused, held for a confirmation, handed to the client, or run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import CallRequest, is_steered
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.masking.secret import Secret
from doorward.gateway.gate.media import Media
from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.gate.text import markdown, receipts
from doorward.gateway.gate.text.listings import Listing, labels_in, not_shown_in
from doorward.gateway.gate.text.wording import Wording, kinds_in
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.gate.trace import Stage
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError, cite
from doorward.gateway.infra.strict_json import quotable
from doorward.gateway.policy import Location, Origins
from doorward.gateway.policy.decision_facts import as_sent
from doorward.gateway.policy.decision_types import AnyTool
from doorward.tools import Arguments, Letter

_DENIALS = (Reason.NOT_GRANTED, Reason.FORBIDDEN, Reason.ROW_DENIED, Reason.NOT_FOUND)


class Step(BaseModel):
    layer: Stage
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


@dataclass(frozen=True, kw_only=True)
class CallResult:
    """What the gate returns. Exactly one of `refusal`, `held`, `handed` and `data` is set."""

    request: CallRequest
    reason: Reason
    rule: Location | None
    refusal: Refusal | None = None
    held: HeldCall | None = field(default=None, repr=False)
    handed: bool = False
    """Whether the call is allowed, and the client is to run it."""
    data: Any = field(default=None, repr=False)
    """The tool's result, masked."""
    media: Sequence[Media] = ()
    changed: Sequence[Row] = ()
    letters: Sequence[Letter] = field(default=(), repr=False)
    found: Mapping[str, int] = field(default_factory=dict)
    """How many protected values of each class the tool's result had."""
    released: Sequence[Secret] = field(default=(), repr=False)
    """The protected values that `data` shows."""

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def caller(self) -> Caller:
        return self.request.caller

    @property
    def tool(self) -> AnyTool | None:
        """None if the name is no tool's."""
        return self.request.trace.tool

    @property
    def name(self) -> str:
        """The tool's own name, also if it was called by an alias."""
        return self.tool.name if self.tool else quotable(self.request.name)

    @property
    def arguments(self) -> Arguments | None:
        """The valid arguments, with each row named as the caller named it."""
        return self.request.trace.arguments

    @property
    def rows(self) -> Mapping[str, Row]:
        return self.request.trace.rows

    @property
    def origins(self) -> Origins:
        return self.request.trace.origins

    @property
    def steered(self) -> bool:
        return is_steered(self.origins)

    @property
    def outcome(self) -> str:
        if self.reason is Reason.UNKNOWN:
            return "unknown"
        if isinstance(self.refusal, ServiceError):
            return "failed"
        if self.refusal:
            return "denied" if self.reason in _DENIALS else "failed"
        return "pending" if self.held else "allowed"

    @property
    def wrote(self) -> bool:
        """Whether it is a write that was saved, sent or handed over."""
        return self.outcome == "allowed" and self.tool is not None and self.tool.writes

    @property
    def is_table(self) -> bool:
        """Whether `data` is `{columns, rows, truncated}`."""
        return self.tool is not None and traits(self.tool).gives_table

    def sent_arguments(self) -> dict[str, Any]:
        """The arguments of a valid call, as JSON data."""
        assert self.arguments is not None  # noqa: S101
        return as_sent(self.arguments)

    def in_words(self) -> str:
        """The result or the refusal, as the gateway tells it without a model."""
        if self.refusal:
            lines = [markdown.escape(self.refusal.message)]
            for candidate in self.refusal.candidates:
                detail = f" ({candidate.detail})" if candidate.detail else ""
                lines.append(f"- #{candidate.id}: {markdown.escape(candidate.label + detail)}")
            if self.refusal.service_error:
                lines.append(receipts.error_in_words(self.refusal.service_error))
            return "\n".join(lines)
        if self.handed:
            return f"Your app was told to run {markdown.escape(self.name)}. It is told only once."
        assert self.tool is not None  # noqa: S101
        if self.is_table:
            return markdown.grid(**self.data)
        if not self.wrote:
            return self._listing(self.tool).document(self.data, traits(self.tool).currency)
        if traits(self.tool).quotes_answer:
            return receipts.in_words(self.data)
        return markdown.escape(self.data["summary"])

    def _listing(self, tool: AnyTool) -> Listing:
        timezone = self.caller.principal.timezone or "UTC"
        if traits(tool).quotes_answer:  # Another system declares no fields, and takes only ids.
            return Listing(Wording(timezone))
        output: type = tool.output
        return Listing(
            wording=Wording(timezone, kinds_in(output)),
            labels=labels_in(self.caller.policy.pack),
            not_shown=not_shown_in(output),
        )

    def decision(self) -> Decision:
        """The result as the API reports it."""
        steps = [
            Step(layer=stage, outcome="allowed", rules=[str(rule) for rule in rules])
            for stage, rules in self.request.trace.stages.items()
        ]
        if steps:
            steps[-1].outcome = self.outcome
        return Decision(
            tool=self.name,
            outcome=self.outcome,
            reason=self.reason,
            rule=cite(self.rule),
            decision_id=self.id,
            revision=self.caller.policy.revision,
            steps=steps,
            masked=dict(self.found),
        )
