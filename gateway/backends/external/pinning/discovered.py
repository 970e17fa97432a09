"""The tools that a service offers today, each as the pin that accepting it would write."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from doorward.gateway.backends.external.pinning.schemas import (
    Inliner,
    Unsupported,
    with_descriptions,
)
from doorward.gateway.backends.external.pinning.selection import EVERYTHING, Selection
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.catalog.input_models import check_input
from doorward.gateway.policy.files.tools_lock import PIN_READER

MAX_PIN = 64 * 1024
"""The size of a pin past which its descriptions are shortened, and of a client's attached tool."""
_MAX_SHORTENED_PIN = 1024 * 1024
_MAX_TOOL_DESCRIPTION = 4000
_MAX_DESCRIPTION = 200
_MAX_NAME = 64
_MAX_TOOLS = 20_000
# A malformed definition raises one of these. Only that tool is then skipped.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Offer:
    """A tool as its service describes it now."""

    pin: Pin
    reads: bool = False
    read_result: Callable[[], Any] = field(default=lambda: None, compare=False)
    tags: tuple[str, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Maps each parameter or property that the pin lacks to the reason."""

    @cached_property
    def result(self) -> Any:
        """The schema of its answer, from which a row type is suggested. It is read on demand."""
        return self.read_result()


@dataclass(frozen=True)
class Listed:
    """A tool that a service lists, before any of its schemas is read."""

    remote: str
    read: Callable[[], Offer]
    tags: tuple[str, ...] = ()
    method: str | None = None

    @property
    def labels(self) -> list[str]:
        labels = [self.remote, _local_name(self.remote), *(f"tag:{tag}" for tag in self.tags)]
        if self.method:
            labels.append(f"method:{self.method}")
        return labels


@dataclass
class Offers:
    """All the tools that a service describes, by their local names."""

    tools: dict[str, Offer] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Maps the remote name of each unsupported tool to the reason."""
    url: str | None = None
    """Where an OpenAPI document says that the service is."""
    not_selected: set[str] = field(default_factory=set)
    """The remote names of the tools that the selection passed over."""


def collect(found: Iterable[Listed], selection: Selection = EVERYTHING) -> Offers:
    """Builds the offers of the selected tools. The others are never read."""
    listed = list(found)
    taken = selection.choose([tool.labels for tool in listed])
    if len(taken) > _MAX_TOOLS:
        raise SetupError(f"There are over {_MAX_TOOLS:,} tools. Take fewer, with --include.")
    offers = Offers()
    uses = Counter(_local_name(tool.remote) for tool in listed)
    remote_uses = Counter(tool.remote for tool in listed)
    for position, tool in enumerate(listed):
        remote = tool.remote
        if position not in taken:
            offers.not_selected.add(remote)
            continue
        name = _local_name(remote)
        if uses[name] > 1 and name != remote:
            name = _distinct_name(remote)
        try:
            if remote_uses[remote] > 1:
                raise Unsupported(f"{remote_uses[remote]} tools would have the name {name}")
            offer = _shortened(tool.read())
            pin = offer.pin.model_copy(update={"remote_name": None if remote == name else remote})
            _check(pin)
            offers.tools[name] = replace(offer, pin=pin, tags=tool.tags)
        except Unsupported as reason:
            offers.skipped[remote] = str(reason)
        except (RecursionError, *MALFORMED):
            offers.skipped[remote] = "its definition is malformed"
    return offers


def result_schema(root: Any, schema: Any) -> Any:
    try:
        return Inliner(root, for_result=True)(schema)
    except (Unsupported, *MALFORMED):
        return None


def from_mcp(definitions: Iterable[dict[str, Any]], selection: Selection = EVERYTHING) -> Offers:
    from doorward.gateway.backends.external.mcp_connection import digest

    def read(tool: dict[str, Any]) -> Offer:
        if (tool.get("execution") or {}).get("taskSupport") == "required":
            raise Unsupported("it runs only as an MCP task, which the gateway does not start")
        hints = tool.get("annotations") or {}
        result = tool.get("outputSchema")
        inline = Inliner(tool["inputSchema"])
        pin = Pin(
            description=tool.get("description") or "",
            input_schema=inline(tool["inputSchema"]),
            digest=digest(tool),
            remote_name=tool["name"],
            summary=tool.get("title") or hints.get("title") or None,
        )
        reads = hints.get("readOnlyHint") is True and not hints.get("destructiveHint")
        return Offer(
            pin=pin,
            reads=reads,
            read_result=partial(result_schema, result, result),
            left_out=inline.left_out,
        )

    return collect((Listed(tool["name"], partial(read, tool)) for tool in definitions), selection)


def from_client(document: Any, selection: Selection = EVERYTHING) -> Offers:
    """Reads tools as chat completions, Responses or Anthropic's Messages write them.

    The document is a list of them, or a request that has one.
    """
    try:
        listed = document["tools"] if isinstance(document, dict) else document
        tools = [entry.get("function", entry) for entry in listed]
        named = [
            Listed(str(tool.get("name") or tool["type"]), partial(_client_offer, tool))
            for tool in tools
        ]
    except MALFORMED:
        shape = '[{"type": "function", "function": {"name": …, "parameters": …}}]'
        raise SetupError(f"Expected a list of tool definitions, such as {shape}") from None
    return collect(named, selection)


def client_pin(tool: dict[str, Any]) -> Pin | None:
    """The pin that a client's tool would get, unchecked. None if its schema cannot be read."""
    try:
        return _client_offer(tool).pin
    except (Unsupported, *MALFORMED):
        return None


def _client_offer(tool: dict[str, Any]) -> Offer:
    kinds = ("function", "custom") if "input_schema" in tool else ("function",)
    if (tool.get("type") or "function") not in kinds:
        raise Unsupported("it is not a function")
    if tool["name"] != _local_name(tool["name"]):
        raise Unsupported("a name is up to 64 letters, digits, _ and -")
    given = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
    schema = given or {"type": "object", "properties": {}}
    description = tool.get("description") or ""
    inline = Inliner(schema, shrink=False)  # It runs in a request, so it gets one try.
    pin = Pin(description=description, input_schema=inline(schema), remote_name=None)
    return Offer(pin, left_out=inline.left_out)


def _local_name(remote: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", remote)[:_MAX_NAME] or "_"


def _distinct_name(remote: str) -> str:
    """A name that depends on nothing but the remote name, so that it stays as tools are added."""
    digest = hashlib.sha256(ascii(remote).encode()).hexdigest()[:8]
    return f"{_local_name(remote)[: _MAX_NAME - len(digest) - 1]}_{digest}"


def _shortened(offer: Offer) -> Offer:
    """Shortens the descriptions of a large pin. What a call is checked against stays whole."""
    if len(json.dumps(offer.pin.model_dump())) <= MAX_PIN:
        return offer
    shorter = {
        "description": _clipped(offer.pin.description, _MAX_TOOL_DESCRIPTION),
        "input_schema": with_descriptions(
            offer.pin.input_schema, partial(_clipped, limit=_MAX_DESCRIPTION)
        ),
    }
    pin = offer.pin.model_copy(update=shorter)
    if pin == offer.pin:
        return offer
    note = {"the ends of long descriptions": f"its definition is over {MAX_PIN // 1024} KiB"}
    return replace(offer, pin=pin, left_out={**offer.left_out, **note})


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _check(pin: Pin) -> None:
    """Rejects a pin that the policy would refuse to load once it was accepted."""
    text = json.dumps(pin.model_dump())
    if len(text) > _MAX_SHORTENED_PIN:
        raise Unsupported(f"its definition is over {_MAX_SHORTENED_PIN // 1024} KiB")
    try:
        PIN_READER.read(text, "the definition")
        check_input(pin.input_schema)
    except ValueError as error:
        raise Unsupported(f"its definition cannot be enforced: {error}") from None
