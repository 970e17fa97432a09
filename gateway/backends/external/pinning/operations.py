"""Lists and names the operations of a Swagger 2.0 or OpenAPI 3 document, all in 3.1's shape."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn
from urllib.parse import parse_qsl

from doorward.gateway.backends.external.pinning import swagger
from doorward.gateway.backends.external.pinning.discovered import (
    MALFORMED,
    Listed,
    Offer,
    Offers,
    collect,
)
from doorward.gateway.backends.external.pinning.document import Spec, Unsupported
from doorward.gateway.backends.external.pinning.schemas import follow
from doorward.gateway.backends.external.pinning.selection import Selection
from doorward.gateway.infra.settings import SetupError

_METHODS = ("get", "post", "put", "patch", "delete", "query", "head", "options", "trace")
_FORM = "application/x-www-form-urlencoded"

OperationReader = Callable[[dict[str, Any], str, dict[str, Any], str], Offer]
"""Takes the document, a path, its path item and a method, all in OpenAPI 3.1's shape."""


@dataclass(frozen=True)
class _Published:
    """An operation as its document has it."""

    path: str
    item: dict[str, Any]
    method: str
    operation: dict[str, Any]

    def names(self) -> list[str]:
        """The names that it could have, best first. No other operation has the last."""
        plain = "_".join([self.method, *re.findall(r"\w+", self.path)])
        exact = f"{self.method} {self.path}"
        if given := self.operation.get("operationId"):
            return [str(given), f"{given}_{plain}", f"{given} {exact}"]
        return [plain, exact]


def read_operations(document: Spec, read: OperationReader, selection: Selection) -> Offers:
    if re.fullmatch(r"2(\.0)*", str(document.get("swagger"))):
        document["servers"] = swagger.servers(document)
        document["components"] = {"securitySchemes": document.get("securityDefinitions")}
    elif not re.match(r"3\.[012](\.|$)", str(document.get("openapi"))):
        raise SetupError("This is neither Swagger 2.0 nor OpenAPI 3.0, 3.1 or 3.2.")
    return collect(_listed(document, read), selection)


def _listed(document: Spec, read: OperationReader) -> Iterator[Listed]:
    try:
        paths = follow(document, document.get("paths"))
    except Unsupported as reason:
        raise SetupError(f"Its paths cannot be read: {reason}.") from None
    if not isinstance(paths, dict):
        raise SetupError("The OpenAPI document has no paths.")
    published = []
    for path, entry in paths.items():
        if path.startswith("x-"):
            continue
        try:
            item = follow(document, entry, siblings=True) or {}
            operations = {key: value for key, value in item.items() if key in _METHODS}
            operations |= item.get("additionalOperations") or {}
        except (Unsupported, *MALFORMED) as error:
            yield Listed(remote=path, read=partial(_fail, error))
            continue
        for method, operation in operations.items():
            try:
                resolved = dict(follow(document, operation, siblings=True))
                published.append(_Published(path, item, method.lower(), resolved))
            except (Unsupported, *MALFORMED) as error:
                yield Listed(remote=f"{method.upper()} {path}", read=partial(_fail, error))
    uses = Counter(name for one in published for name in one.names())
    for one in published:
        names = one.names()
        tags = one.operation.get("tags") or []
        yield Listed(
            remote=next((name for name in names if uses[name] == 1), names[-1]),
            read=partial(_read, document, one, read),
            tags=tuple(map(str, tags if isinstance(tags, list) else [tags])),
            method=one.method.upper(),
        )


def _fail(error: Exception) -> NoReturn:
    raise error


def _read(document: Spec, published: _Published, read: OperationReader) -> Offer:
    operation = dict(published.operation)
    operation["parameters"] = _parameters(document, published)
    for key in ("summary", "description"):
        operation[key] = follow(document, operation.get(key))
    if "swagger" in document:
        operation = swagger.operation(document, operation)
    elif body := operation.pop("requestBody", None):
        operation["requestBody"] = _resolved(document, body)
    responses = {}
    with suppress(Unsupported, *MALFORMED):  # A tool can be pinned without its result.
        for status, response in operation["responses"].items():
            if status.startswith("2"):
                responses[status] = _resolved(document, response)
                if "swagger" in document:
                    responses[status] = swagger.response(document, operation, responses[status])
    operation["responses"] = responses
    # Documents tell the operations of one path apart by a `#fragment`, which is never sent.
    path, _, query = published.path.partition("#")[0].partition("?")
    operation["parameters"] = _with_fixed_query(operation["parameters"], query)
    item = {"servers": published.item.get("servers"), published.method: operation}
    return read(document, path, item, published.method)


def _parameters(document: Spec, published: _Published) -> list[dict[str, Any]]:
    """An operation's parameter overrides its path's parameter of the same place and name."""
    parameters: dict[tuple[str, str], dict[str, Any]] = {}
    for owner in (published.item, published.operation):
        for entry in follow(document, owner.get("parameters")) or []:
            parameter = _resolved(document, entry)
            parts = [parameter]
            if parameter["in"] == "querystring":
                parts = list(_query_parameters(document, parameter))
            parameters |= {(part["in"], part["name"]): part for part in parts}
    return list(parameters.values())


def _with_fixed_query(parameters: list[dict[str, Any]], query: str) -> list[dict[str, Any]]:
    """Makes each `?name=value` of a path a parameter that takes only that value."""
    pairs = parse_qsl(query, keep_blank_values=True)
    fixed = dict(pairs)
    if "{" in query or len(fixed) < len(pairs) or not all(fixed.values()):
        raise Unsupported("its path has a query that is not a list of name=value")
    others = [one for one in parameters if one["in"] != "query" or one["name"] not in fixed]
    for name, value in pairs:
        schema = {"type": "string", "enum": [value]}
        others.append({"in": "query", "name": name, "required": True, "schema": schema})
    return others


def _query_parameters(document: Spec, whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Splits OpenAPI 3.2's `querystring`, which describes the whole query as one value."""
    media = whole["content"].get(_FORM, {})
    schema = follow(document, media.get("schema", {}))
    if "properties" not in schema or schema.keys() & {"allOf", "anyOf", "oneOf"}:
        raise Unsupported("its querystring is not a form with one list of named fields")
    for name, part in schema["properties"].items():
        encoding = media.get("encoding", {}).get(name, {})
        required = name in schema.get("required", [])
        yield encoding | {"in": "query", "name": name, "required": required, "schema": part}


def _resolved(document: Spec, node: Any) -> dict[str, Any]:
    """Resolves a parameter, a body or a response, and each of its media types."""
    found = dict(follow(document, node))
    if found.get("content"):
        content = found["content"]
        found["content"] = {kind: follow(document, content[kind]) or {} for kind in content}
    return found
