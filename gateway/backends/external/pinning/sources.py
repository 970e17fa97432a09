"""Asks a service, or reads its document, for the tools that it offers."""

import asyncio
import json
import logging
import re
import tempfile
from contextlib import aclosing
from pathlib import Path
from typing import Any

import aiohttp
import yaml
from yarl import URL

from doorward.gateway.backends.external.openapi_client import read_body
from doorward.gateway.backends.external.pinning.discovered import Offers, from_client, from_mcp
from doorward.gateway.backends.external.pinning.lock import visible
from doorward.gateway.backends.external.pinning.openapi import from_openapi
from doorward.gateway.backends.external.pinning.selection import EVERYTHING, Selection
from doorward.gateway.backends.external.responses import NoUsableAnswer
from doorward.gateway.backends.external.settings import Endpoint, read_endpoint, variable
from doorward.gateway.infra.http_client import HttpClient
from doorward.gateway.infra.settings import Settings, SetupError

_MAX_BYTES = 16 * 1024 * 1024
_MAX_VALUES = 1_000_000
_MAX_DEPTH = 100
_YAML_1_2 = {
    "null": r"null|Null|NULL|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """OpenAPI is YAML 1.2, in which `no`, `12:30` and `2026-01-01` are text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{t}", re.compile(rf"({p})\Z")) for t, p in _YAML_1_2.items()]
    }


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
        document = _parse(_read_source(settings, service, source).decode("utf-8-sig"))
        read = from_openapi if via == "openapi" else from_client
        return read(document, selection)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text. Save it as UTF-8."
    except (aiohttp.ClientError, OSError) as error:
        cause = f"it cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}."
    except (NoUsableAnswer, SetupError) as error:
        cause = str(error)
    except (yaml.YAMLError, ValueError, TypeError, LookupError, RecursionError) as error:
        cause = f"it is neither JSON nor YAML: {' '.join(str(error).split())}"
    raise SetupError(visible(f"{source}: {cause}"))


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _read_source(settings: Settings, service: str, source: str) -> bytes:
    """Reads a file or a URL. The credential is sent only to the service's own origin."""
    if is_url(source):
        base = settings.variables.get(variable(service, "URL"), "")
        own = is_url(base) and URL(base).origin() == URL(source).origin()
        headers = read_endpoint(settings, service, "openapi").headers if own else {}
        return asyncio.run(_fetch(source, dict(headers)))
    with Path(source).open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise SetupError(f"it is over {_MAX_BYTES} bytes.")
    return content


async def _fetch(url: str, headers: dict[str, str]) -> bytes:
    async with (
        asyncio.timeout(30),
        aclosing(HttpClient(url)) as client,
        await client.send("GET", url, headers, None) as response,
    ):
        if response.status != 200:
            raise SetupError(f"it answered {response.status}, where 200 was expected.")
        return await read_body(response, _MAX_BYTES)


def _parse(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        return json.loads(text)
    _check_yaml_size(text)
    return json.loads(json.dumps(yaml.load(text, _Loader)))  # noqa: S506 - it is a safe loader


def _check_yaml_size(text: str) -> None:
    """Refuses YAML that is too large with its aliases expanded, or too deep for the C loader."""
    total = 0
    sizes = dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // 64
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        total += 1
        if total > _MAX_VALUES or len(opened) > _MAX_DEPTH:
            raise SetupError(f"it has over {_MAX_VALUES} values or {_MAX_DEPTH} levels.")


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
