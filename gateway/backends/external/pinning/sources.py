"""Asks a service, or reads its document, for the tools that it offers."""

import asyncio
import logging
import tempfile
from contextlib import aclosing
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from doorward.gateway.backends.external.openapi_response import read_body
from doorward.gateway.backends.external.pinning.discovered import Offers, from_client, from_mcp
from doorward.gateway.backends.external.pinning.document import Spec
from doorward.gateway.backends.external.pinning.lock import visible
from doorward.gateway.backends.external.pinning.openapi import from_openapi
from doorward.gateway.backends.external.pinning.parsing import MAX_BYTES, parse, parse_file
from doorward.gateway.backends.external.pinning.selection import EVERYTHING, Selection
from doorward.gateway.backends.external.responses import NoUsableAnswer
from doorward.gateway.backends.external.settings import Endpoint, read_endpoint, variable
from doorward.gateway.infra.http_client import HttpClient
from doorward.gateway.infra.settings import Settings, SetupError


def offered(
    settings: Settings,
    service: str,
    via: str,
    source: str | None = None,
    selection: Selection = EVERYTHING,
) -> Offers:
    if via == "mcp":
        if source:
            raise SetupError(f"{service} is an MCP server, so its tools come from no document.")
        return from_mcp(asyncio.run(_definitions(read_endpoint(settings, service, via))), selection)
    source = source or settings.variables.get(variable(service, "SPEC"))
    if not source:
        name = variable(service, "SPEC")
        raise SetupError(f"Set {name} to the file or URL of {service}'s tools, or give --from.")
    try:
        content = _read_source(settings, service, source)
        if via != "openapi":
            return from_client(content, selection)
        if isinstance(content, dict):
            content = Spec(content, None if is_url(source) else Path(source))
        return from_openapi(content, selection)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = f"it cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}."
    except (NoUsableAnswer, SetupError) as error:
        cause = str(error)
    raise SetupError(visible(f"{source}: {cause}"))


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _read_source(settings: Settings, service: str, source: str) -> Any:
    """Parses a file or a URL. The credential is sent only to the service's own origin."""
    if is_url(source):
        base = settings.variables.get(variable(service, "URL"), "")
        own = is_url(base) and URL(base).origin() == URL(source).origin()
        headers = read_endpoint(settings, service, "openapi").headers if own else {}
        return parse(asyncio.run(_fetch(source, dict(headers))))
    return parse_file(Path(source))


async def _fetch(url: str, headers: dict[str, str]) -> bytes:
    async with (
        asyncio.timeout(120),
        aclosing(HttpClient(url)) as client,
        await client.send("GET", url, headers, None) as response,
    ):
        if response.status != 200:
            raise SetupError(f"it answered {response.status}, where 200 was expected.")
        return await read_body(response, MAX_BYTES)


async def _definitions(endpoint: Endpoint) -> list[dict[str, Any]]:
    from doorward.gateway.backends.external.mcp_connection import McpConnection, cause_of

    logging.getLogger("mcp").addHandler(logging.NullHandler())
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        connection = McpConnection(endpoint, lambda: None, errors)
        try:
            return await connection.definitions()
        except Exception as error:  # noqa: BLE001 - the SDK's errors have no common root
            errors.seek(0)
            lines = [f"{endpoint.service} did not list its tools: {cause_of(error)}."]
            lines += (f"  {line}" for line in errors.read().splitlines()[-5:])
            if endpoint.url:
                lines.append(f"Check the URL, and {variable(endpoint.service, 'CREDENTIAL')}.")
            raise SetupError("\n".join(map(visible, lines))) from None
        finally:
            connection.end()
            await connection.task
