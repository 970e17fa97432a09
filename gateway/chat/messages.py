"""The messages of a conversation, in no protocol's or provider's encoding.

An inbound protocol translates its requests into these types. A provider translates them into its
own request, in `providers/`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self


@dataclass(frozen=True, slots=True)
class Attachment:
    """A part of a message that is not text. It cannot be masked, so it needs a grant."""

    kind: Literal["image", "audio", "file"]
    url: str | None = None
    """Its address, or its bytes as a `data:` URL. None for a form that cannot be passed on,
    such as the id of a file that a provider stores. The gateway never fetches an address."""
    filename: str | None = None
    detail: str | None = None
    """How closely a model is to look at an image, such as "low"."""


Part = str | Attachment
Content = str | tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that a model proposed. Nothing about it has been judged."""

    id: str
    name: str
    arguments: str
    """The model's own JSON text. It may be invalid, or not an object."""
    provider_fields: Mapping[str, object] = field(default_factory=dict)
    """The reasoning that the provider wants back with it. Only that provider reads it."""


@dataclass(frozen=True, slots=True)
class _Message:
    content: Content

    @property
    def text(self) -> str:
        """The text parts, each on a line of its own."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part for part in self.content if isinstance(part, str) and part)

    @property
    def attachments(self) -> list[Attachment]:
        if isinstance(self.content, str):
            return []
        return [part for part in self.content if isinstance(part, Attachment)]

    def with_text(self, text: str) -> Self:
        """The message with its text rewritten. Each attachment stays after as many lines."""
        if text == self.content:
            return self
        if not self.attachments:
            return replace(self, content=text)
        lines = text.split("\n")
        parts: list[Part] = []
        for part in self.content:
            if isinstance(part, Attachment):
                parts.append(part)
            elif part:
                count = part.count("\n") + 1
                parts.append("\n".join(lines[:count]))
                del lines[:count]
        parts.append("\n".join(lines))
        return replace(self, content=tuple(part for part in parts if part))


@dataclass(frozen=True, slots=True)
class SystemMessage(_Message):
    """Instructions to the model."""


@dataclass(frozen=True, slots=True)
class UserMessage(_Message):
    """What the user said, or the task that an agent was given."""

    stored: bool = field(default=False, compare=False)
    """Whether it comes from a stored response, and so has masks in place of typed values."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AssistantMessage(_Message):
    """A reply, with the calls that it proposed."""

    tool_calls: tuple[ToolCall, ...] = ()
    stored: bool = False
    """Whether it comes from the gateway's own storage, and not from a client."""
    untrusted: bool = False
    """Whether a stored reply was written after its conversation had read untrusted text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResultMessage(_Message):
    """The result of one call."""

    call_id: str | None
    """None if a client sent it in a form that has no way to name a call."""


Message = SystemMessage | UserMessage | AssistantMessage | ToolResultMessage
