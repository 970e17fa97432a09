"""Turns the operations of an OpenAPI document into tools."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

from doorward.gateway.backends.external.openapi_request import SLOT, is_safe_path
from doorward.gateway.backends.external.pinning.arguments import read_parameters
from doorward.gateway.backends.external.pinning.bodies import add_body, best_media_type
from doorward.gateway.backends.external.pinning.discovered import (
    MALFORMED,
    Offer,
    Offers,
    result_schema,
)
from doorward.gateway.backends.external.pinning.document import Spec
from doorward.gateway.backends.external.pinning.operations import read_operations
from doorward.gateway.backends.external.pinning.schemas import Inliner, Unsupported
from doorward.gateway.backends.external.pinning.selection import EVERYTHING, Selection
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.catalog.operation import Operation

_METHODS = ("get", "query", "post", "put", "patch", "delete")
_SAYS_UPDATE = re.compile(r"(?<![a-z])(update|edit|modify)(?![a-z])|(Update|Edit|Modify)(?![a-z])")


def from_openapi(spec: Any, selection: Selection = EVERYTHING) -> Offers:
    document = Spec.of(spec)
    offers = read_operations(document, _offer, selection)
    with suppress(*MALFORMED):
        offers.url = _service_url(document)
    return offers


def _offer(spec: dict[str, Any], path: str, item: dict[str, Any], method: str) -> Offer:
    operation = item[method]
    if method not in _METHODS:
        raise Unsupported(f"{method.upper()} is not sent")
    if not is_safe_path(path):
        raise Unsupported("its path has an empty or dot segment, or one of \\ ? # %")
    server = _own_server(spec, operation.get("servers") or item.get("servers"))
    # The gateway fills in defaults, and in an update they would overwrite what was left out.
    inline = Inliner(spec, defaults=not _is_update(method, path, operation))
    arguments = read_parameters(spec, path, operation["parameters"], inline)
    body = add_body(arguments, operation.get("requestBody", {}), inline, method, path)
    if server:
        arguments.left_out[server] = (
            "it is the operation's own server: list it in the service's SERVERS"
        )
    summary = str(operation.get("summary") or "").strip()
    texts = (summary, str(operation.get("description") or "").strip())
    placing = {
        "method": method.upper(),
        "path": path,
        "server": server,
        "query": arguments.query,
        "styles": arguments.styles,
        "sent_as": arguments.sent_as,
        "required_headers": arguments.required_headers,
        "body": body,
    }
    pin = Pin(
        description="\n".join(dict.fromkeys(filter(None, texts))) or f"{method.upper()} {path}",
        input_schema=arguments.schema(),
        remote_name=None,
        operation=Operation.model_validate(placing),
        summary=summary or None,
    )
    return Offer(
        pin=pin,
        reads=method in ("get", "query"),
        read_result=partial(_result, spec, operation),
        left_out=inline.left_out | arguments.left_out,
    )


def _is_update(method: str, path: str, operation: dict[str, Any]) -> bool:
    """A POST to one row's own path is an update too, whatever it is called."""
    if method == "patch" or (method == "post" and path.removesuffix(".json").endswith("}")):
        return True
    title = f"{operation.get('operationId')} {operation.get('summary')}"
    return method in ("post", "put") and _SAYS_UPDATE.search(title) is not None


def _service_url(spec: dict[str, Any]) -> str:
    """The document's first server or, if it names none, that of its first path."""
    first_path: dict[str, Any] = next(iter(spec["paths"].values()), {})
    return _url((spec.get("servers") or first_path.get("servers") or [{"url": "/"}])[0])


def _url(server: dict[str, Any]) -> str:
    return SLOT.sub(lambda slot: str(server["variables"][slot[1]]["default"]), server["url"])


def _own_server(spec: dict[str, Any], own: Any) -> str | None:
    """The server that an operation names, unless it only repeats the service's."""
    if not own or own == spec.get("servers"):
        return None
    urls = [_url(server).rstrip("/") for server in own]
    if _service_url(spec).rstrip("/") in urls:
        return None
    return urls[0] or "/"


def _result(spec: dict[str, Any], operation: dict[str, Any]) -> Any:
    with suppress(Unsupported, *MALFORMED):
        for status, response in operation["responses"].items():
            if status.startswith("2"):
                content = response["content"]
                media_type = best_media_type(content)
                described = content[media_type] or {}
                if not described.get("schema") and not re.search(r"json|\*/\*", media_type):
                    return {"type": "string"}
                return result_schema(spec, described["schema"])
    return None
