"""Providers that speak the chat completions protocol over HTTP."""

import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple

import httpx

from doorward.gateway.providers import wire
from doorward.gateway.providers.errors import ModelError

_MAX_IDLE = 128
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity"}

_Send = Callable[[bytes], Awaitable[httpx.Response]]


class _Lane(NamedTuple):
    client: httpx.AsyncClient
    send: _Send

    async def send_again(self, body: bytes) -> httpx.Response:
        """A server may close an idle connection just as it is used, as llama.cpp does."""
        with suppress(httpx.NetworkError, httpx.RemoteProtocolError):
            return await self.send(body)
        return await self.send(body)


class HttpProvider:
    """Gives each request in flight a client of its own, and keeps those that are idle.

    One shared client would scan its whole pool of connections on every request.
    """

    def __init__(
        self,
        sender: Callable[[httpx.AsyncClient], _Send],
        streamed: Mapping[str, Any],
        **always: Any,
    ) -> None:
        self._sender = sender
        self._fields = {False: always, True: {**always, **streamed}}
        self._tls = httpx.create_ssl_context()
        self._idle: list[_Lane] = []
        self._closed = False

    async def payloads(self, request: dict[str, Any]) -> AsyncGenerator[object, None]:
        stream = request["stream"]
        if "tools" in request:  # It is the default, but llama-cpp-python drops tools without it.
            request = request | {"tool_choice": "auto"}
        body = json.dumps(request | self._fields[stream], separators=(",", ":"), default=dict)
        used = bool(self._idle)
        lane = self._idle.pop() if used else self._new_lane()
        send = lane.send_again if used else lane.send
        reusable = False
        try:
            async with (
                aclosing(await send(body.encode())) as response,
                aclosing(wire.read(response, stream=stream)) as payloads,
            ):
                async for payload in payloads:
                    yield payload
            reusable = True
        except (httpx.HTTPError, OSError):
            raise ModelError("model_unavailable") from None
        finally:
            if reusable and not self._closed and len(self._idle) < _MAX_IDLE:
                self._idle.append(lane)
            else:
                await lane.client.aclose()

    async def aclose(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop().client.aclose()

    def _new_lane(self) -> _Lane:
        client = httpx.AsyncClient(
            verify=self._tls,
            headers=_HEADERS,
            timeout=None,  # noqa: S113 - Model keeps the time, by events rather than by bytes.
            follow_redirects=False,
            event_hooks={"response": [wire.refuse_errors]},
        )
        return _Lane(client, self._sender(client))


def compatible(url: str, key: str | None) -> HttpProvider:
    target = httpx.URL(f"{url}/chat/completions")
    headers = {"Authorization": f"Bearer {key}"} if key else {}

    async def send(client: httpx.AsyncClient, body: bytes) -> httpx.Response:
        request = client.build_request("POST", target, content=body, headers=headers)
        return await client.send(request, stream=True)

    return HttpProvider(
        lambda client: partial(send, client), {"stream_options": {"include_usage": True}}
    )


def groq(url: str, key: str) -> HttpProvider:
    from groq import APIConnectionError, AsyncGroq

    # At DEBUG the SDK logs each request, with the whole conversation.
    logging.getLogger("groq._base_client").setLevel(logging.INFO)
    target = f"{url}/openai/v1/chat/completions"

    async def send(sdk: AsyncGroq, body: bytes) -> httpx.Response:
        try:
            return await sdk.post(target, cast_to=httpx.Response, content=body, stream=True)
        except APIConnectionError as error:  # The SDK wraps what the response hook raises, too.
            raise error.__cause__ or ModelError("model_unavailable") from None

    def sender(client: httpx.AsyncClient) -> _Send:
        sdk = AsyncGroq(api_key=key, base_url=url, http_client=client, max_retries=0, timeout=None)
        return partial(send, sdk)

    # Without this, Groq drops a call to a tool that was not offered, and it is never recorded.
    return HttpProvider(sender, {}, disable_tool_validation=True)
