"""Inlines the local references of a JSON Schema, and drops what a pin does not need."""

from typing import Any
from urllib.parse import unquote

from doorward.gateway.backends.external.pinning import dialect

_MAX_PARTS = 2000
_MAX_DEPTH = 20
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_NESTED = (
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema",
    "else", "if", "items", "not", "oneOf", "prefixItems", "propertyNames", "then",
    "unevaluatedItems", "unevaluatedProperties",
)  # fmt: skip
_UNUSED = (
    "$anchor", "$comment", "$defs", "$id", "definitions", "discriminator", "example", "examples",
    "externalDocs", "nullable", "xml",
)  # fmt: skip
_ANNOTATIONS = {"default", "deprecated", "description", "readOnly", "summary", "title", "writeOnly"}


class Unsupported(Exception):
    """A tool cannot be pinned, and is skipped. The message says why."""


def follow(root: Any, node: Any) -> Any:
    """Resolves a `$ref` to something other than a schema, such as an OpenAPI parameter."""
    for _ in range(_MAX_DEPTH):
        if not isinstance(node, dict) or "$ref" not in node:
            return node
        node = _target(root, node["$ref"])
    raise Unsupported("its references go round in a circle")


class Inliner:
    """Inlines the schemas of one tool, which share one size limit.

    It also turns OpenAPI 3.0's dialect into JSON Schema 2020-12.
    """

    def __init__(self, root: Any, *, for_result: bool = False, defaults: bool = True) -> None:
        self._root = root
        self._is_openapi = isinstance(root, dict) and "paths" in root
        self._for_result = for_result
        self._parts_left = _MAX_PARTS
        self._unused = set(_UNUSED)
        if not for_result:
            self._unused.add("title")
        if not defaults:
            self._unused.add("default")

    def __call__(self, schema: Any, within: tuple[str, ...] = (), depth: int = 0) -> Any:
        self._parts_left -= 1
        if self._parts_left < 0 or depth > _MAX_DEPTH:
            raise Unsupported(f"its schema has over {_MAX_PARTS} parts or {_MAX_DEPTH} levels")
        if isinstance(schema, list):
            return [self(part, within, depth + 1) for part in schema]
        if not isinstance(schema, dict):
            return schema
        inlined: dict[str, Any] = {}
        for key, value in schema.items():
            if key in _BY_NAME and isinstance(value, dict):
                inlined[key] = {name: self(part, within, depth + 1) for name, part in value.items()}
            elif key in _NESTED:
                inlined[key] = self(value, within, depth + 1)
            elif key not in self._unused and key != "$ref" and not key.startswith("x-"):
                inlined[key] = value
        if "$ref" in schema:
            inlined = self._with_reference(inlined, schema["$ref"], within, depth)
        if self._is_openapi and not self._for_result:
            inlined = dialect.as_meant(inlined, schema)
        inlined = dialect.standard(inlined, schema)
        if depth == 0 and not self._for_result:
            return dialect.without_read_only(inlined)
        return inlined

    def _with_reference(
        self, siblings: dict[str, Any], ref: Any, within: tuple[str, ...], depth: int
    ) -> Any:
        if ref in within:
            if self._for_result:
                return {}
            raise Unsupported(f"its schema holds itself, at {ref}")
        named = self(_target(self._root, ref), (*within, ref), depth + 1)
        if isinstance(named, dict) and siblings.keys() <= _ANNOTATIONS:
            title = {"title": ref.rpartition("/")[2]} if self._for_result else {}
            return named | siblings | title
        return siblings | {"allOf": [named, *siblings.get("allOf", [])]}


def _target(root: Any, ref: Any) -> Any:
    if not isinstance(ref, str) or not (ref == "#" or ref.startswith("#/")):
        raise Unsupported(f"it refers to {ref}, and only a #/… in the same document is followed")
    try:
        for step in unquote(ref).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            root = root[int(key) if isinstance(root, list) else key]
    except (LookupError, TypeError, ValueError):
        raise Unsupported(f"it refers to {ref}, which is not there") from None
    return root
