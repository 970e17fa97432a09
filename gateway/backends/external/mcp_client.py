"""Calls the tools of an MCP server, but only while their definitions match their pins."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

import httpx2
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from doorward.gateway.backends.external import mcp_results, responses
from doorward.gateway.backends.external.mcp_connection import (
    McpConnection,
    call_tool,
    cause_of,
    digest,
)
from doorward.gateway.backends.external.responses import Answer, NoUsableAnswer
from doorward.gateway.backends.external.settings import Endpoint
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.policy.catalog.external_tool import OutsideTool

RELIST_SECONDS = 30.0
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_UNANSWERED = (ConnectionClosedError, RequestTimeoutError)


class McpClient:
    """The client of one MCP server. It connects on first use, and again after a failure."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._connection: McpConnection | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._relisting: asyncio.Task[None] | None = None
        self._digests: Mapping[str, str] | None = None
        self._listing_expires = 0.0
        self._reported: set[str] = set()

    def is_off(self, tool: OutsideTool) -> bool:
        """Whether the tool differed from its pin at the last listing. Logs each change once."""
        if self._digests is None or _matches(tool, self._digests):
            self._reported.discard(tool.name)
            return False
        if tool.name not in self._reported:
            self._reported.add(tool.name)
            logging.getLogger("doorward").error(
                "The tool %s is OFF: %s has changed or dropped it since it was accepted. "
                "Review it with `doorward tools status`.",
                tool.name,
                tool.service,
            )
        return True

    async def call(
        self, tool: OutsideTool, claim: str | None, arguments: Mapping[str, Any], key: str | None
    ) -> Answer:
        """Calls a tool. It first lists the tools again for a write, or if the listing is stale."""
        connection = self._connection
        try:
            stale = tool.writes or time.monotonic() >= self._listing_expires
            if connection is None or connection.ended or stale or self.is_off(tool):
                connection = await self._list()
            session = await connection.session()
        except NoUsableAnswer as lost:
            raise responses.unavailable(tool.service, str(lost)) from None
        if self.is_off(tool):
            message = f"{tool.name} is off until a reviewer accepts its new definition."
            raise Refusal(Reason.UNAVAILABLE, message, cause="it no longer matches its pin")
        given = {"doorward/principal": claim, "doorward/idempotency-key": key}
        meta: Any = {name: value for name, value in given.items() if value}
        try:
            async with asyncio.timeout(self._endpoint.timeout):
                result = await call_tool(session, _remote_name(tool), dict(arguments), meta or None)
        except Exception as error:  # noqa: BLE001 - whatever it was, the call may have run
            self._listing_expires = 0
            raise _failure(tool, error) from None
        if result.get("isError"):
            raise await offload(partial(mcp_results.failure, tool, result), result)
        return await offload(partial(mcp_results.answer, tool, result), result)

    async def aclose(self) -> None:
        if self._connection:
            self._connection.end()
        if self._relisting:
            self._relisting.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _list(self) -> McpConnection:
        """Lists the tools. That has no effect, so a failure is retried on a new connection."""
        connection = self._connection
        if connection and not connection.ended:
            with suppress(NoUsableAnswer):
                return await self._list_on(connection)
        if self._connection is None or self._connection.ended:
            self._connection = McpConnection(self._endpoint, self._expire_listing)
            self._track(self._connection.task)
        if self._relisting is None:
            self._relisting = asyncio.create_task(self._relist(), context=Context())
            self._track(self._relisting)
        return await self._list_on(self._connection)

    async def _list_on(self, connection: McpConnection) -> McpConnection:
        began = time.monotonic()
        try:
            definitions = await connection.definitions()
        except Exception as error:  # noqa: BLE001 - the SDK's errors have no common root
            connection.end()
            raise NoUsableAnswer(cause_of(error)) from None
        digests: dict[str, str] = {}
        for one in definitions:
            digests[one["name"]] = "listed twice" if one["name"] in digests else digest(one)
        self._digests = digests
        self._listing_expires = began + RELIST_SECONDS
        return connection

    async def _relist(self) -> None:
        """Lists the tools regularly, since no call would find that a disabled tool is restored."""
        while True:
            await asyncio.sleep(RELIST_SECONDS)
            with suppress(NoUsableAnswer):
                await self._list()

    def _expire_listing(self) -> None:
        self._listing_expires = 0

    def _track(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _remote_name(tool: OutsideTool) -> str:
    return tool.pin.remote_name or tool.name


def _matches(tool: OutsideTool, digests: Mapping[str, str]) -> bool:
    return tool.pin.digest is not None and digests.get(_remote_name(tool)) == tool.pin.digest


def _failure(tool: OutsideTool, error: Exception) -> Exception:
    if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, _UNSENT):
        return responses.unavailable(tool.service, cause_of(error))
    if isinstance(error, MCPError) and not isinstance(error, _UNANSWERED):
        return mcp_results.protocol_failure(tool, error.error)
    return NoUsableAnswer(cause_of(error))
