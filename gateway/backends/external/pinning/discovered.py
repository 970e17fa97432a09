"""The tools that a service offers today, each as the pin that accepting it would write."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from doorward.gateway.backends.external.pinning.schemas import Inliner, Unsupported
from doorward.gateway.backends.external.pinning.selection import EVERYTHING, Selection
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.strict_json import parse_json
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.catalog.input_models import input_of

MAX_PIN = 64 * 1024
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
    for position, tool in enumerate(listed):
        remote = tool.remote
        if position not in taken:
            offers.not_selected.add(remote)
            continue
        name = _local_name(remote)
        try:
            if uses[name] > 1:
                raise Unsupported(f"{uses[name]} tools would have the name {name}")
            offer = tool.read()
            pin = offer.pin.model_copy(update={"remote_name": None if remote == name else remote})
            _check(name, pin)
            offers.tools[name] = replace(offer, pin=pin, tags=tool.tags)
        except Unsupported as reason:
            offers.skipped[remote] = str(reason)
        except MALFORMED:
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
        hints = tool.get("annotations") or {}
        result = tool.get("outputSchema")
        pin = Pin(
            description=tool.get("description") or "",
            input_schema=Inliner(tool["inputSchema"])(tool["inputSchema"]),
            digest=digest(tool),
            remote_name=tool["name"],
        )
        reads = hints.get("readOnlyHint") is True and not hints.get("destructiveHint")
        return Offer(pin=pin, reads=reads, read_result=partial(result_schema, result, result))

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
    inlined = Inliner(schema)(schema)
    return Offer(Pin(description=description, input_schema=inlined, remote_name=None))


def _local_name(remote: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", remote)[:64] or "_"


def _check(name: str, pin: Pin) -> None:
    """Rejects a pin that the policy would refuse to load once it was accepted."""
    text = json.dumps(pin.model_dump())
    if len(text) > MAX_PIN:
        raise Unsupported(f"its definition is over {MAX_PIN // 1024} KiB")
    try:
        parse_json(text)
        input_of(name, pin.input_schema)
    except (Refusal, ValueError) as error:
        raise Unsupported(f"its definition cannot be enforced: {error}") from None
