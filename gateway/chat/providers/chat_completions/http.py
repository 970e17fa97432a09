"""Sends chat completions over the gateway's own HTTP connections."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import aiohttp
from pydantic_core import to_json
from yarl import URL

from doorward.gateway.chat.providers import sse_reader
from doorward.gateway.chat.providers.chat_completions.provider import PayloadBatches
from doorward.gateway.chat.providers.errors import ModelError
from doorward.gateway.infra.http_client import HttpClient

_GATHER_SECONDS = 0.05
"""How long a reply's words are gathered, after its first. A reader sees 20 updates a second."""

Post = Callable[[bytes], Awaitable[aiohttp.ClientResponse]]


class HttpTransport:
    def __init__(self, client: HttpClient, post: Post, *, url: str, is_groq: bool) -> None:
        self.url = url
        self.is_groq = is_groq
        self._client = client
        self._post = post
        self._kept_open = False

    async def send(self, body: dict[str, Any], is_flowing: Callable[[], bool]) -> PayloadBatches:
        stream = body["stream"]
        # Without this, Groq drops a call to a tool that was not offered, and it is never recorded.
        # It cannot be combined with the choice of one tool.
        if self.is_groq and not isinstance(body.get("tool_choice"), dict):
            body = {**body, "disable_tool_validation": True}
        content = to_json(body, fallback=dict)
        try:
            async with (
                await self._post_with_retry(content) as response,
                aclosing(sse_reader.read(response, stream=stream)) as batches,
            ):
                async for payloads in batches:
                    yield payloads
                    if stream and is_flowing():
                        await _gather(response)
            self._kept_open = True
        except (aiohttp.ClientError, OSError):
            raise ModelError("model_unavailable") from None

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post_with_retry(self, body: bytes) -> aiohttp.ClientResponse:
        """A server may close an idle connection just as it is used, as llama.cpp does."""
        try:
            return await self._post(body)
        except aiohttp.ClientConnectionError:
            if not self._kept_open:
                raise
        try:
            return await self._post(body)
        except aiohttp.ClientConnectionError:
            self._kept_open = False
            raise


async def _gather(response: aiohttp.ClientResponse) -> None:
    """Leaves a fast model's chunks with the operating system, which holds them at no cost to us."""
    transport = response.connection.transport if response.connection else None
    if transport and transport.is_reading():
        transport.pause_reading()
        try:
            await asyncio.sleep(_GATHER_SECONDS)
        finally:
            if not transport.is_closing():
                transport.resume_reading()


def compatible(url: str, key: str | None) -> HttpTransport:
    """The transport to an OpenAI-compatible server at this base URL."""
    client = HttpClient(url)
    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    post = partial(client.send, "POST", f"{url}/chat/completions", headers)
    return HttpTransport(client, post, url=url, is_groq=URL(url).host == "api.groq.com")
