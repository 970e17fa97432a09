"""A call that policy holds for a confirmation or an approval, and the question that asks for it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from doorward.gateway.gate.text import markdown
from doorward.gateway.infra.keys import Keys
from doorward.gateway.policy import Channel, Origins

_OPENING = "Nothing is saved yet."
_ENDING = re.compile(r"(?:\n\nAfter your yes, it needs .*)?\n\n.*\Z")


class HeldCall(BaseModel):
    """A call that waits for a yes. It is stored encrypted, as it may hold a protected value."""

    model_config = ConfigDict(frozen=True)

    tool: str
    channel: Channel
    arguments: dict[str, Any]
    """The valid arguments, with every name resolved to an id."""
    versions: dict[str, str]
    """Digests of the rows, and of the pin, that the preview was made from."""
    effects: list[str]
    typed: dict[str, str]
    preview: str
    decision_id: str
    origins: Origins
    labels: dict[str, str] = {}
    """What the preview calls each row that an argument names."""
    reveals: list[str] = []
    """The classes of protected values that its requester may see, which `effects` may quote."""
    needs_confirmation: bool = True
    approvers: list[str] = []
    """The roles whose approval it needed when it was held."""
    texts_to: list[str] = []
    """The phone numbers that it would text. It is withdrawn if one of them opts out."""

    @property
    def key(self) -> str:
        return call_key(self.tool, self.arguments)


class KeptCall(BaseModel):
    """What is kept of a held call once it is settled, so that a model can be told of it."""

    tool: str
    arguments: dict[str, Any]
    """Masked."""
    digest: str
    seen_untrusted: bool


def call_digest(keys: Keys, tool: str, arguments: Mapping[str, Any]) -> str:
    return keys.digest("settled calls", call_key(tool, arguments))


def call_key(tool: str, arguments: Mapping[str, Any]) -> str:
    """A text that only identical calls share. As Python values, `True` would equal 1."""
    return json.dumps([tool, arguments], sort_keys=True)


def as_shown(held: Sequence[HeldCall]) -> list[object]:
    """A value that two lists share only if a yes to one is a yes to the other."""
    return [(call.key, call.versions, call.preview) for call in held]


def preview(held: Sequence[HeldCall], reference: str) -> str:
    these = "this" if len(held) == 1 else f"these {len(held)} together"
    question = f"Shall I go ahead with {these}? (yes / no) Reference {reference}"
    if roles := approvers_of(held):
        question = f"After your yes, it needs {approval_by(roles)}.\n\n{question}"
    return with_previews(held, question)


def with_previews(held: Sequence[HeldCall], ending: str) -> str:
    return "\n\n".join([_OPENING, *(call.preview for call in held), ending])


def calls_alone(whole_preview: str) -> str:
    """A preview without its opening and its ending, which hold only while it waits."""
    return _ENDING.sub("", whole_preview.removeprefix(f"{_OPENING}\n\n"))


def approvers_of(held: Iterable[HeldCall]) -> list[str]:
    return sorted({role for call in held for role in call.approvers})


def approval_by(roles: Sequence[str]) -> str:
    return f"approval by {' and '.join(map(markdown.escape, roles))}"
