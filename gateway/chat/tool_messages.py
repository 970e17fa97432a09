"""Calls and their results, as the model reads them in its next request."""

import re
from dataclasses import replace
from typing import Any

from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.messages import ToolCall
from doorward.gateway.chat.truncation import Fitted, fit
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.strict_json import parse_object

_SMALLEST_RESULT = 200
"""A result may take this many tokens, however full the context is."""
HELD = {
    "status": "pending",
    "message": (
        "NOT done yet. The system asks the user to confirm it. Do not repeat or describe the call."
    ),
}
AWAITING_APPROVAL = {
    "status": "pending",
    "message": "NOT done yet. It waits for another person's approval. Do not repeat the call.",
}


def well_formed(call: ToolCall) -> ToolCall:
    """Providers refuse a history that holds a malformed call, even their own."""
    try:
        arguments = compact(parse_object(call.arguments))
    except Refusal:
        arguments = "{}"
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_"
    return replace(call, name=name, arguments=arguments)


def result_data(result: CallResult) -> dict[str, Any]:
    """What the model is told of a call: its refusal, that it is held, or its masked result."""
    if refusal := result.refusal:
        candidates = [candidate.model_dump() for candidate in refusal.candidates] or None
        told = {"error": refusal.reason, "message": refusal.message, "candidates": candidates}
        return told | refusal.quoted()
    if result.held:
        return dict(HELD if result.held.needs_confirmation else AWAITING_APPROVAL)
    return dict(result.data)


def result_text(placeholders: Placeholders, data: dict[str, Any], budget: int) -> Fitted:
    """A masked result as JSON within `budget` tokens, with a placeholder for each mask."""
    return fit(data, max(_SMALLEST_RESULT, budget), placeholders.conceal_masks)
