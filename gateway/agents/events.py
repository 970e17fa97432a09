"""The messages and calls that webhooks bring."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field

from doorward.tools import Medium

_Short = Annotated[str, Field(min_length=1, max_length=200)]


class Delivery(BaseModel):
    id: Annotated[str, Field(min_length=1, max_length=128)]
    """The sender's own. What repeats one changes nothing."""
    organisation: int | _Short
    contact: _Short
    """A mail address or a phone number."""


class InboundMessage(Delivery):
    channel: Medium
    text: Annotated[str, Field(min_length=1, max_length=8000)]


class EndedCall(Delivery):
    transcript: Annotated[str, Field(min_length=1, max_length=60_000)]
    seconds: Annotated[int, Field(ge=0, le=86_400)] = 0
    ended_at: AwareDatetime | None = None

    @property
    def channel(self) -> Literal["call"]:
        return "call"

    @property
    def text(self) -> str:
        return self.transcript


Inbound = InboundMessage | EndedCall
