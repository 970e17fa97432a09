"""A call that policy holds for confirmation, and the words in which it is shown."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from doorward.gateway import markdown
from doorward.gateway.policy import Channel, Origins

_DOUBT = (
    "\u26a0 Not from your own words or from trusted data, and this chat has read text that "
    "outsiders wrote. Check it."
)


class Held(BaseModel):
    """Stored encrypted, since its arguments may hold a protected value."""

    model_config = ConfigDict(frozen=True)

    tool: str
    channel: Channel
    arguments: dict[str, Any]
    """Validated, with every name resolved to an id."""
    versions: dict[str, str]
    """Of the row that each argument names."""
    effects: list[str]
    typed: dict[str, str]
    preview: str
    decision_id: str
    origins: Origins

    @property
    def key(self) -> tuple[str, dict[str, Any]]:
        return self.tool, self.arguments


def describe(
    tool: str, arguments: Mapping[str, Any], effects: Sequence[str], doubted: Collection[str]
) -> str:
    """Every argument that has a value, whole, and then what the rehearsal did."""
    lines = [f"**{markdown.label(tool)}**"]
    lines += [
        f"- {markdown.label(name.removesuffix('_id'))}: {markdown.inline(name, value)}"
        + " \u26a0" * (name in doubted)
        for name, value in arguments.items()
        if value is not None
    ]
    if effects:
        lines += ["", "This will:", *(f"- {markdown.escape(effect)}" for effect in effects)]
    return "\n".join([*lines, "", _DOUBT] if doubted else lines)


def preview(held: Sequence[Held], reference: str) -> str:
    these = "this" if len(held) == 1 else f"these {len(held)} together"
    question = f"Shall I go ahead with {these}? (yes / no) Reference {reference}"
    return "\n\n".join(["Nothing is saved yet.", *(call.preview for call in held), question])
