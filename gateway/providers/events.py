"""What a model's reply consists of: text, then calls, then one usage."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class ProposedCall:
    id: str
    name: str
    arguments: str
    """The model's own JSON text. It may be invalid, or not an object."""


@dataclass(frozen=True, slots=True)
class Usage:
    model: str
    """The configured name of the model that answered."""
    prompt_tokens: int
    completion_tokens: int


Event = Text | ProposedCall | Usage
