"""Tools that the client runs: handing it an allowed call, and reading the result that it sends."""

import hmac
from dataclasses import dataclass
from typing import Any, TypeGuard

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.backends.external.executor import ServiceExecutor
from doorward.gateway.backends.external.responses import read_answer
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.executor import Output, TakesEffect
from doorward.gateway.gate.masking.placeholders import Placeholders, PlaceholderValue
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.results import CallResult
from doorward.gateway.gate.rows import returned
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.decision_types import AnyTool

_PREFIX = "call_"
_SIGNED_LENGTH = len(_PREFIX) + 9
# A linked id has a proposal's reference after that. No provider refuses an id of this length.
_LINKED_LENGTH = 40
_LINKED_SIGNED_LENGTH = _SIGNED_LENGTH + 8
_UNLINKED_LENGTH = 38
# The first character after the prefix says what the conversation had seen.
_CLEAN = "0"
_SEEN = "1"
_STEERED = "2"
_HAS_REASONING = "r"
"""The next character, if reasoning or other calls are stored for the call. It is no hex digit."""


class HandedCall(BaseModel):
    id: str
    """Signed. It says what the conversation had seen, since the gateway stores none of it."""
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ClientToolResult:
    """A call that the client says it ran."""

    id: str
    name: str
    arguments: str
    result: str

    @property
    def after_untrusted(self) -> bool:
        return not self.id.startswith(_PREFIX + _CLEAN)

    @property
    def steered(self) -> bool:
        return self.id.startswith(_PREFIX + _STEERED)

    @property
    def has_reasoning(self) -> bool:
        return self.id.startswith(_HAS_REASONING, len(_PREFIX + _CLEAN))

    @property
    def reference(self) -> str | None:
        """The reference of the latest proposal in the task that this call belongs to."""
        if len(self.id) != _LINKED_LENGTH:
            return None
        return f"DW-{self.id[_SIGNED_LENGTH:_LINKED_SIGNED_LENGTH]}"


def runs_in_client(tool: object) -> TypeGuard[OutsideTool]:
    return isinstance(tool, OutsideTool) and tool.via == "client"


def takes_output(tool: object) -> bool:
    """Whether the client takes a call of this tool as its typed output, and ends its run."""
    if not runs_in_client(tool):
        return False
    return is_output_name(tool.name) or (tool.no_effect and not is_hand_off_name(tool.name))


def is_output_name(name: str) -> bool:
    """Whether pydantic-ai would give this name to the tool that takes typed output."""
    return name == "final_result" or name.startswith("final_result_")


def is_hand_off_name(name: str) -> bool:
    """Whether the Agents SDK or LangGraph would give this name to a hand-off."""
    return name.startswith(("transfer_to_", "transfer_back_to_"))


class ClientExecutor(ServiceExecutor):
    """Judges a call as if a service were to run it, and then leaves it to the client."""

    takes_effect = TakesEffect.AFTER_RECORD

    def handles(self, tool: AnyTool) -> bool:
        return runs_in_client(tool)

    async def execute(self, db: AsyncConnection | None, call: ValidCall) -> Output:
        return Output(result=None)


def hand(
    keys: Keys,
    result: CallResult,
    *,
    seen_untrusted: bool,
    reference: str | None = None,
    has_reasoning: bool = False,
) -> HandedCall:
    """Gives a call its id. With a proposal's `reference`, the id leads back to that proposal."""
    if result.steered:
        state = _STEERED
    elif seen_untrusted:
        state = _SEEN
    else:
        state = _CLEAN
    unique = _HAS_REASONING + result.id[:7] if has_reasoning else result.id[:8]
    start = _PREFIX + state + unique + (reference or "").removeprefix("DW-")
    call_id = _sign(keys, result.caller, result.name, start)
    return HandedCall(id=call_id, name=result.name, arguments=result.sent_arguments())


def was_handed(keys: Keys, caller: Caller, call_id: str, name: str) -> bool:
    length = _LINKED_SIGNED_LENGTH if len(call_id) == _LINKED_LENGTH else _SIGNED_LENGTH
    signed = _sign(keys, caller, name, call_id[:length])
    return hmac.compare_digest(signed.encode(), call_id.encode())


def masked_result(
    caller: Caller, ran: ClientToolResult, placeholders: Placeholders
) -> dict[str, Any]:
    """The result as the model may read it. The reply reveals no value, as the client has them."""
    tool = caller.policy.pack.tools_by_name.get(ran.name)
    try:
        if not runs_in_client(tool):
            raise Refusal(Reason.NOT_GRANTED, "Policy no longer has this tool.")
        data = read_answer(ran.result)
        data = returned.readable(caller, tool, ran.result if data is None else data)[0]
    except Refusal as refusal:
        return {"error": refusal.reason, "message": refusal.message}
    masker = Masker(
        caller.policy.fields, caller.reveals, lambda s: placeholders.keep(PlaceholderValue(s))
    )
    return {"data": masker.data(data)}


def _sign(keys: Keys, caller: Caller, name: str, start: str) -> str:
    signed = start + keys.digest("handed calls", f"{caller.owner}\0{name}\0{start}")
    return signed[: _LINKED_LENGTH if len(start) == _LINKED_SIGNED_LENGTH else _UNLINKED_LENGTH]
