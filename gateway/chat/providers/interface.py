"""What a provider implements. It owns its encoding, and holds no policy."""

from collections.abc import AsyncGenerator
from typing import Protocol

from doorward.gateway.chat.model_request import ModelRequest
from doorward.gateway.chat.providers.errors import Code, ModelError
from doorward.gateway.chat.providers.events import Cost, ModelEvent, Usage


class Reply(Protocol):
    """One model's reply to one request. Each way in which it can fail is a `ModelError`."""

    usage: Usage
    """The provider's counts so far."""
    failure: Code | None
    """It is set when the reply has failed, while its usage may still follow."""

    def read(self) -> AsyncGenerator[str, None]:
        """Sends the request, and yields whenever data arrives: its text, or an empty string."""

    def finish(self) -> list[ModelEvent]:
        """The last text, the calls and the usage, once `read` has ended with a whole reply."""

    def cost(self, error: ModelError | None) -> Cost | None:
        """What the model used. None if the provider refused the request before its model began."""


class Provider(Protocol):
    takes_tools_with_format: bool
    """False if it is known to refuse a request that has both tools and an output format."""

    def reply(self, request: ModelRequest, *, model_id: str, name: str) -> Reply:
        """Prepares a reply. The model is `model_id` to the provider, and `name` in the settings."""

    async def aclose(self) -> None: ...
