"""Calls the operations of an OpenAPI service."""

import asyncio
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from doorward.gateway.backends.external import responses
from doorward.gateway.backends.external.openapi_request import build_request, is_safe_path
from doorward.gateway.backends.external.openapi_response import read_response
from doorward.gateway.backends.external.responses import Answer, NoUsableAnswer
from doorward.gateway.backends.external.settings import KEY_HEADER, PRINCIPAL_HEADER, Endpoint
from doorward.gateway.infra.http_client import UNSENT, HttpClient
from doorward.gateway.policy.catalog.external_tool import OutsideTool


class OpenApiClient:
    """The client of one OpenAPI service."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._base = str(URL(endpoint.url)).rstrip("/")
        connect_timeout = min(10, endpoint.timeout / 2)
        # A server may close an idle connection just as it is used, so writes never reuse one.
        self._reads = HttpClient(endpoint.url, keep_alive=1, connect_within=connect_timeout)
        self._writes = HttpClient(endpoint.url, keep_alive=0, connect_within=connect_timeout)

    async def call(
        self, tool: OutsideTool, claim: str | None, arguments: Mapping[str, Any], key: str | None
    ) -> Answer:
        operation = tool.pin.operation
        if operation is None or not is_safe_path(operation.path):
            raise responses.unavailable(tool.service, f"the pin of {tool.name} has no usable path")
        request = build_request(tool, self._endpoint, arguments)
        url = URL(self._base + request.target, encoded=True)
        headers = dict(request.headers)
        if claim:
            headers[PRINCIPAL_HEADER] = claim
        if key:
            headers[KEY_HEADER] = key
        client = self._writes if tool.writes else self._reads
        deadline = asyncio.get_running_loop().time() + self._endpoint.timeout
        try:
            async with asyncio.timeout_at(deadline):
                response = await client.send(operation.method, url, headers, request.body)
            async with response:
                return await read_response(tool, response, deadline)
        except UNSENT as error:
            raise responses.unavailable(tool.service, type(error).__name__) from None
        except (aiohttp.ClientError, OSError) as error:
            raise NoUsableAnswer(type(error).__name__) from None

    async def aclose(self) -> None:
        await self._reads.aclose()
        await self._writes.aclose()
