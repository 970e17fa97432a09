"""One connection to an MCP server, by stdio or streamable HTTP."""

import asyncio
import hashlib
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context, ContextVar
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from doorward.gateway.backends.external.responses import MAX_BYTES, NoUsableAnswer
from doorward.gateway.backends.external.settings import Endpoint
from doorward.gateway.infra.bounded_body import BodyTooLargeError, bounded
from doorward.gateway.infra.http_client import proxy_for, trusted_roots

_MAX_PAGES = 100
_MAX_MESSAGE = 4 * MAX_BYTES  # A result comes twice: as data, and escaped inside a string.

_results: ContextVar[list[dict[str, Any]]] = ContextVar("results")
"""Where `_set_aside` leaves the result of the call that this task is making."""


class McpConnection:
    """A session with an MCP server, which starts to connect when it is created.

    It runs in its own task, because the SDK's context must be exited by the task that entered it.
    The SDK gets no callbacks, so it declines requests for sampling, roots and elicitation.
    """

    def __init__(
        self, endpoint: Endpoint, on_change: Callable[[], None], stderr: TextIO | None = None
    ) -> None:
        self._endpoint = endpoint
        self._on_change = on_change
        self._stderr = stderr
        self._session: ClientSession | None = None
        self._cause = "the connection ended"
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()
        self.task = asyncio.create_task(self._connect_and_wait(), context=Context())

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def end(self) -> None:
        self._ended.set()

    async def session(self) -> ClientSession:
        await self._settled.wait()
        if self._session is None or self.ended:
            raise NoUsableAnswer(self._cause)
        return self._session

    async def definitions(self) -> list[dict[str, Any]]:
        session = await self.session()
        cursor = None
        found: list[dict[str, Any]] = []
        async with asyncio.timeout(self._endpoint.timeout):
            for _ in range(_MAX_PAGES):
                page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
                found += (
                    t.model_dump(mode="json", by_alias=True, exclude_unset=True) for t in page.tools
                )
                cursor = page.next_cursor
                if not cursor:
                    return found
        raise NoUsableAnswer(f"it lists over {_MAX_PAGES} pages of tools")

    async def _connect_and_wait(self) -> None:
        try:
            # Some older servers crash on the request that discovers their version.
            for mode in ("auto", "legacy"):
                try:
                    await self._run(mode)
                except Exception as error:  # noqa: BLE001 - the SDK raises groups of any kind
                    self._cause = f"no connection was made ({cause_of(error)})"
                if self._session is not None or self.ended:
                    break
        finally:
            self._ended.set()
            self._settled.set()

    async def _run(self, mode: str) -> None:
        client = Client(
            self._http() if self._endpoint.url else self._stdio(),
            mode=mode,
            cache=None,
            validate_tool_results=False,
            message_handler=self._on_message,
            middleware=[_set_aside],
        )
        with anyio.fail_after(max(self._endpoint.timeout, 15)) as starting:
            async with client:
                starting.deadline = float("inf")
                self._session = client.session
                self._settled.set()
                await self._ended.wait()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        """Starts the server. It inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
        program, *words = self._endpoint.command
        server = StdioServerParameters(
            command=program, args=words, env=dict(self._endpoint.env), cwd=self._endpoint.folder
        )
        async with AsyncExitStack() as stack:
            stderr = self._stderr or stack.enter_context(_devnull())
            incoming, outgoing = await stack.enter_async_context(stdio_client(server, stderr))
            relayed, received = anyio.create_memory_object_stream[Any]()

            async def relay() -> None:
                """Notices the child's exit, which the SDK shows only by failing a call."""
                try:
                    async with relayed:
                        async for message in incoming:
                            await relayed.send(message)
                finally:
                    if self._session is not None:
                        self.end()

            tasks = await stack.enter_async_context(anyio.create_task_group())
            tasks.start_soon(relay)
            stack.callback(tasks.cancel_scope.cancel)
            yield received, outgoing

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        url = self._endpoint.url
        http = httpx2.AsyncClient(
            headers={**self._endpoint.headers, "Accept-Encoding": "identity"},
            verify=trusted_roots(),
            proxy=proxy_for(URL(url)),
            trust_env=False,
            max_redirects=0,
            timeout=httpx2.Timeout(300, connect=min(10, self._endpoint.timeout / 2)),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
            event_hooks={"response": [_limit_response]},
        )
        http.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        transport = streamable_http_client(
            url, http_client=http, max_sse_event_size=_MAX_MESSAGE, keep_open_on_network_error=True
        )
        async with http, transport as streams:
            yield streams


async def call_tool(
    session: ClientSession, name: str, arguments: dict[str, Any], meta: Any
) -> dict[str, Any]:
    """Returns the result as the server sent it. Unlike `Client.call_tool`, it never retries."""
    results: list[dict[str, Any]] = []
    token = _results.set(results)
    try:
        await session.call_tool(name, arguments, meta=meta)
    finally:
        _results.reset(token)
    return results[0]


async def _set_aside(message: Any, call_next: Any) -> dict[str, Any]:
    """Keeps a tool's data from the SDK, which would copy it three times on the event loop."""
    result: dict[str, Any] = await call_next(message)
    if message.method != "tools/call":
        return result
    _results.get().append(result)
    rest = {key: value for key, value in result.items() if key != "structuredContent"}
    return rest | {"content": []} if isinstance(rest.get("content"), list) else rest


def digest(definition: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()


def cause_of(error: BaseException) -> str:
    """Names an error without quoting its text, which may come from the server."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, NoUsableAnswer) else type(error).__name__


def _devnull() -> TextIO:
    return Path(os.devnull).open("w")


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in bounded(self._stream, _MAX_MESSAGE):
                yield chunk
        except BodyTooLargeError:
            raise httpx2.ReadError("The answer is too large.") from None

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_response(response: httpx2.Response) -> None:
    if response.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise httpx2.ReadError("The answer is compressed.")
    response.stream = _BoundedStream(response.stream)
