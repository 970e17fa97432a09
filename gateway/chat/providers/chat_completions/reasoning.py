"""The reasoning fields that a provider wants back beside the results of its calls.

Each call of a reply carries all that is needed to send it back, since a client may be handed only
some of a reply's calls. Nothing else reads or changes the fields: many are signed.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict, cast

from doorward.gateway.chat.messages import ToolCall

SIGNATURE = "extra_content"
"""Gemini's field, on the first call of a reply."""
TEXT = "reasoning_content"
"""DeepSeek's field, on the reply."""
_OF_REPLY = (
    TEXT,
    SIGNATURE,
    "reasoning_details",  # OpenRouter
    "thinking_blocks",  # Anthropic, through litellm
    "reasoning_items",  # OpenAI's Responses API, through litellm
    "reasoning_opaque",
    "encrypted_content",
)
_OF_CALL = (SIGNATURE, "provider_specific_fields", "thought_signature")
FIELDS = frozenset(_OF_REPLY + _OF_CALL)
_STREAMED_IN_PIECES = ("text", "summary", "thinking")
_LONGEST_COMMON_ID = 40

# The providers' own stand-ins, for a reply that the gateway or another model wrote.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_NO_TEXT = " "


class Carried(TypedDict):
    """The `provider_fields` of a call."""

    origin: str
    """The server and the model that wrote it. No other is sent any of this."""
    id: str
    """The provider's own id for the call, to which a signature may refer."""
    of_reply: dict[str, Any]
    of_call: dict[str, Any]
    of_first_call: dict[str, Any]


class ReasoningCollector:
    """Joins a reply's reasoning fields from its deltas."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Any]] = {}

    def add(self, delta: Mapping[str, Any]) -> None:
        if FIELDS.isdisjoint(delta):
            return
        others = delta.get("provider_specific_fields")  # litellm moves unknown fields there.
        for name in _OF_REPLY:
            value = delta.get(name)
            if value is None and isinstance(others, dict):
                value = others.get(name)
            if value:
                self._pieces.setdefault(name, []).append(value)

    def fields(self) -> dict[str, Any]:
        return {name: _joined(pieces) for name, pieces in self._pieces.items()}


def of_call(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {name: entry[name] for name in _OF_CALL if entry.get(name)}


def is_common_id(call_id: str) -> bool:
    """Whether any provider may be sent this id. A longer one may hold a signature."""
    return 0 < len(call_id) <= _LONGEST_COMMON_ID


def is_wanted_back(carried: Carried) -> bool:
    has_fields = carried["of_reply"] or carried["of_call"] or carried["of_first_call"]
    return bool(has_fields) or len(carried["id"]) > _LONGEST_COMMON_ID


def carried_by(call: ToolCall, origin: str) -> Carried | None:
    if call.provider_fields.get("origin") != origin:
        return None
    return cast(Carried, call.provider_fields)


def with_stand_ins(carried: Carried) -> set[str]:
    """Those of a call's fields for which the gateway has a stand-in."""
    return ({TEXT} & carried["of_reply"].keys()) | ({SIGNATURE} & carried["of_call"].keys())


def put_back(
    message: dict[str, Any],
    carried: Sequence[Carried | None],
    *,
    required: Collection[str],
    refused: Collection[str],
) -> None:
    """Adds the fields to an encoded reply, given what each of its calls carries."""
    calls = message.get("tool_calls", [])
    for call, fields in zip(calls, carried, strict=True):
        if fields is None:
            continue
        of_this_call = fields["of_call"]
        if call is calls[0]:  # The call that had the signature may be gone.
            of_this_call = of_this_call or fields["of_first_call"]
        for target, values in ((call, of_this_call), (message, fields["of_reply"])):
            target.update({name: value for name, value in values.items() if name not in refused})
    if SIGNATURE in required and calls:
        calls[0].setdefault(SIGNATURE, _NO_SIGNATURE)
    if TEXT in required:
        message.setdefault(TEXT, _NO_TEXT)


def _joined(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if not all(isinstance(piece, list) for piece in pieces):
        return pieces[-1]
    groups: list[list[Any]] = []
    for fragment in (fragment for piece in pieces for fragment in piece):
        if groups and _continues(groups[-1][-1], fragment):
            groups[-1].append(fragment)
        else:
            groups.append([fragment])
    return [_block(group) for group in groups]


def _continues(last: object, fragment: object) -> bool:
    """A stream splits a block's text, and ends it with a signature over the whole."""
    if not (isinstance(last, dict) and isinstance(fragment, dict)):
        return False
    if any(last.get(key) != fragment.get(key) for key in ("type", "index")):
        return False
    if last.get("signature") and last.get("index") is None:
        return False
    has_text = any(isinstance(fragment.get(key), str) for key in _STREAMED_IN_PIECES)
    return has_text or bool(fragment.get("signature"))


def _block(fragments: list[Any]) -> Any:
    if len(fragments) == 1:
        return fragments[0]
    block = dict(fragments[0])
    for fragment in fragments[1:]:
        block.update({key: value for key, value in fragment.items() if value})
    for key in _STREAMED_IN_PIECES:
        texts = [fragment[key] for fragment in fragments if isinstance(fragment.get(key), str)]
        if not texts:
            continue
        before_last = "".join(texts[:-1])
        # Some releases of litellm repeat the whole text beside its signature.
        is_repeated = fragments[-1].get("signature") and texts[-1] == before_last
        block[key] = before_last if is_repeated else before_last + texts[-1]
    return block
