"""Sends an allowed call to the service that runs it."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from doorward.gateway.backends.external.error_text import without_secrets
from doorward.gateway.backends.external.openapi_request import build_request
from doorward.gateway.backends.external.responses import Answer, NoUsableAnswer, unavailable
from doorward.gateway.backends.external.settings import Endpoint, misspelt, read_endpoint, variable
from doorward.gateway.infra.errors import Reason, ServiceError
from doorward.gateway.infra.offload import load_module
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.tools import Pack, Principal

if TYPE_CHECKING:
    from doorward.gateway.backends.external.mcp_client import McpClient
    from doorward.gateway.backends.external.openapi_client import OpenApiClient

_SHORTEST_KEY = 8
"""A command's variable of this length may be its credential. Shorter ones are such as "true"."""


class Services:
    """Keeps one client for each service. A connection opens at the service's first call."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._endpoints: dict[tuple[str, str], Endpoint] = {}
        self._apis: dict[tuple[str, str], OpenApiClient] = {}
        self._servers: dict[str, McpClient] = {}

    def check(self, pack: Pack) -> None:
        """Raises a `SetupError` that names each variable which is missing or wrong."""
        problems = misspelt(self._settings)
        tools = (tool for tool in pack.tools_by_name.values() if isinstance(tool, OutsideTool))
        services = {(tool.service, tool.via) for tool in tools if tool.via != "client"}
        for service, via in sorted(services):
            try:
                self._endpoint(service, via)
            except SetupError as error:
                problems.append(str(error))
        if problems:
            raise SetupError("\n".join(problems))

    def is_off(self, tool: OutsideTool) -> bool:
        """Whether its MCP server, when last asked, had changed or dropped it. It does no I/O."""
        if tool.via != "mcp":
            return False
        return tool.service in self._servers and self._servers[tool.service].is_off(tool)

    def refuse_unsendable(self, tool: OutsideTool, arguments: Mapping[str, Any]) -> None:
        """Raises the refusal that `call` would, for arguments that fit no HTTP request."""
        if tool.via == "openapi" and tool.pin.operation:
            build_request(tool, self._ready_endpoint(tool), arguments)

    async def call(
        self, tool: OutsideTool, principal: Principal, arguments: Mapping[str, Any], key: str | None
    ) -> Answer:
        """The service's answer. `key` is a write's idempotency key.

        It is sent at most once. A refused write had no effect, unless the reason is `UNKNOWN`.
        """
        endpoint = self._ready_endpoint(tool)
        claim = endpoint.claim(principal, tool.pin.remote_name or tool.name)
        try:
            transport = await self._transport(tool, endpoint)
            return await transport.call(tool, claim, arguments, key)
        except ServiceError as error:
            variables = [value for value in endpoint.env.values() if len(value) >= _SHORTEST_KEY]
            secrets = [*endpoint.secrets, *variables, claim or ""]
            error.unmasked = without_secrets(error.unmasked, secrets)
            if error.is_temporary or error.reason is Reason.SERVICE_REFUSED:
                logging.getLogger("doorward").error("%s failed: %s.", tool.name, error.cause)
            raise
        except NoUsableAnswer as lost:
            log = logging.getLogger("doorward")
            log.error("The service %s gave %s no usable answer: %s.", tool.service, tool.name, lost)
            raise

    async def aclose(self) -> None:
        while self._apis:
            await self._apis.popitem()[1].aclose()
        while self._servers:
            await self._servers.popitem()[1].aclose()

    def _ready_endpoint(self, tool: OutsideTool) -> Endpoint:
        """The credential goes only to a URL that the settings give, never to a document's."""
        try:
            endpoint = self._endpoint(tool.service, tool.via)
        except SetupError as error:
            raise unavailable(tool.service, str(error).rstrip(".")) from None
        server = tool.pin.operation.server if tool.pin.operation else None
        if server is None:
            return endpoint
        if server not in endpoint.servers:
            advice = f"list it in {variable(tool.service, 'SERVERS')}"
            raise unavailable(tool.service, f"{tool.name} has its own server, {server!r}: {advice}")
        return replace(endpoint, url=endpoint.servers[server])

    def _endpoint(self, service: str, via: str) -> Endpoint:
        if via == "client":
            raise SetupError("its tools are run by the client")
        if (service, via) not in self._endpoints:
            self._endpoints[service, via] = read_endpoint(self._settings, service, via)
        return self._endpoints[service, via]

    async def _transport(
        self, tool: OutsideTool, endpoint: Endpoint
    ) -> "OpenApiClient | McpClient":
        if tool.via == "mcp":
            if tool.service not in self._servers:
                module = await load_module("doorward.gateway.backends.external.mcp_client")
                self._servers.setdefault(tool.service, module.McpClient(endpoint))
            return self._servers[tool.service]
        from doorward.gateway.backends.external.openapi_client import OpenApiClient

        if (tool.service, endpoint.url) not in self._apis:
            self._apis[tool.service, endpoint.url] = OpenApiClient(endpoint)
        return self._apis[tool.service, endpoint.url]
