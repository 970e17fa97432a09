"""Inlines the references of a JSON Schema, and drops what a pin does not need."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from doorward.gateway.backends.external.pinning import dialect, swagger
from doorward.gateway.backends.external.pinning.document import Spec
from doorward.gateway.backends.external.pinning.document import Unsupported as Unsupported

_MAX_PARTS = 5000
_MAX_RESULT_PARTS = 2000
_MAX_DEPTH = 40
_MAX_NAMED_CUTS = 20
_CHOICES = ("anyOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_NESTED = (
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema",
    "else", "if", "items", "not", "oneOf", "prefixItems", "propertyNames", "then",
    "unevaluatedItems", "unevaluatedProperties",
)  # fmt: skip
_UNUSED = (
    "$anchor", "$comment", "$defs", "$id", "$recursiveAnchor", "$recursiveRef", "$ref",
    "definitions", "discriminator", "example", "examples", "externalDocs", "nullable", "xml",
)  # fmt: skip
_ANNOTATIONS = {"default", "deprecated", "description", "readOnly", "summary", "title", "writeOnly"}


class _Reach(NamedTuple):
    """How far a schema is inlined."""

    repeats: int
    """How many times a schema may appear inside itself, counting the outermost."""
    levels: int
    """How many levels of properties are kept."""


_REQUEST_REACHES: tuple[_Reach, ...] = (
    _Reach(3, 20),
    _Reach(2, 20),
    *(_Reach(1, n) for n in (20, 6, 4, 3, 2, 1)),
)
_RESULT_REACHES = (_Reach(1, 2), _Reach(1, 1), _Reach(1, 0))


class _Place(NamedTuple):
    """Where a part is in the schema that is being inlined."""

    path: tuple[str, ...] = ()
    """The properties that lead to it."""
    within: tuple[int, ...] = ()
    """The identity of each referenced schema that holds it."""
    depth: int = 0
    is_condition: bool = False
    """Whether it is under `not` or `if`, where a cut would let more values through."""
    anchor: Any = None
    """The nearest schema with a `$recursiveAnchor`, which a `$recursiveRef` means."""


class _TooLarge(Unsupported):
    """The schema is tried again with less reach."""


class _Cut(Unsupported):
    """A part is out of reach. The nearest optional part that holds it is left out."""


def follow(root: Any, node: Any, *, siblings: bool = False) -> Any:
    """Resolves a `$ref` to something other than a schema, such as an OpenAPI parameter.

    A summary or a description beside it overrides the target's, and with `siblings` any key does.
    """
    for _ in range(_MAX_DEPTH):
        if not isinstance(node, dict) or "$ref" not in node:
            return node
        kept = node.keys() - {"$ref"} if siblings else node.keys() & {"summary", "description"}
        beside = {key: value for key, value in node.items() if key in kept}
        target = Spec.of(root).target(node["$ref"])
        node = target | beside if isinstance(target, dict) else target
    raise Unsupported("its references go round in a circle")


class Inliner:
    """Inlines the schemas of one tool, which share one size limit, as JSON Schema 2020-12.

    A schema that holds itself is kept three deep, and what lies deeper is refused in a call. One
    that would be too large is kept less deep, if `shrink` allows.
    """

    def __init__(
        self, root: Any, *, for_result: bool = False, defaults: bool = True, shrink: bool = True
    ) -> None:
        self.left_out: dict[str, str] = {}
        """Maps each property that was cut, or is read-only, to the reason."""
        self._document = Spec.of(root)
        self._is_openapi = "paths" in self._document
        self._for_result = for_result
        self._reaches = _RESULT_REACHES if for_result else _REQUEST_REACHES
        if not shrink:
            self._reaches = self._reaches[:1]
        self._reach = self._reaches[0]
        self._parts_left = _MAX_RESULT_PARTS if for_result else _MAX_PARTS
        self._unused = set(_UNUSED)
        if not for_result:
            self._unused.add("title")
        if not defaults:
            self._unused.add("default")

    def __call__(self, schema: Any) -> Any:
        parts_left = self._parts_left
        left_out = self.left_out
        for reach in self._reaches:
            self._reach = reach
            self.left_out = dict(left_out)
            try:
                inlined = self._inline(schema, _Place())
            except _TooLarge:
                self._parts_left = parts_left
                continue
            return inlined if self._for_result else dialect.without_read_only(inlined)
        self.left_out = left_out
        raise Unsupported(f"its schema has over {_MAX_PARTS:,} parts or {_MAX_DEPTH} levels")

    def _inline(self, schema: Any, place: _Place) -> Any:
        self._parts_left -= 1
        if self._parts_left < 0 or max(place.depth, len(place.within)) > _MAX_DEPTH:
            raise _TooLarge
        if isinstance(schema, list):
            return [self._inline(part, place._replace(depth=place.depth + 1)) for part in schema]
        if not isinstance(schema, dict):
            return schema
        if "swagger" in self._document:
            schema = swagger.schema(schema)
        if schema.get("$recursiveAnchor") is True:
            place = place._replace(anchor=schema)
        properties = schema.get("properties")
        if isinstance(properties, dict) and isinstance(properties.get("$ref"), str):
            schema = schema | {"properties": follow(self._document, properties, siblings=True)}
        inlined: dict[str, Any] = {}
        for key, value in schema.items():
            if key in _BY_NAME or key in _NESTED:
                inlined[key] = self._keyword(key, schema, place)
            elif key not in self._unused and not key.startswith("x-"):
                inlined[key] = value
        if "$ref" in schema:
            target = self._document.target(schema["$ref"])
            inlined = self._with_reference(inlined, schema["$ref"], target, place)
        elif "$recursiveRef" in schema:
            if place.anchor is None:
                raise Unsupported("its schema has a $recursiveRef with no $recursiveAnchor")
            inlined = self._with_reference(inlined, "", place.anchor, place)
        if self._is_openapi and not self._for_result:
            inlined = dialect.as_meant(inlined, schema)
        return dialect.standard(_without_cuts(inlined), schema)

    def _keyword(self, key: str, schema: dict[str, Any], place: _Place) -> Any:
        value = schema[key]
        depth = place.depth + (2 if key in (*_BY_NAME, *_CHOICES) else 1)
        inner = place._replace(depth=depth, is_condition=place.is_condition or key in ("not", "if"))
        if key == "properties":
            return {name: self._property(name, part, inner) for name, part in value.items()}
        if key in _BY_NAME:
            return {name: self._inline(part, inner) for name, part in value.items()}
        if key in _CHOICES:
            return [self._or_cut(part, inner) for part in value]
        if key in ("items", "additionalProperties"):
            return self._or_cut(value, inner)
        return self._inline(value, inner)

    def _property(self, name: str, schema: Any, place: _Place) -> Any:
        inner = place._replace(path=(*place.path, name))
        if len(inner.path) > self._reach.levels and not self._for_result:
            schema = _Cut(f"the schema is so large that {self._reach.levels} levels are kept")
        inlined = self._or_cut(schema, inner)
        if isinstance(inlined, dict) and inlined.get("readOnly") is True:
            self.left_out[".".join(inner.path)] = "it is read-only"
        return inlined

    def _or_cut(self, schema: Any, place: _Place) -> Any:
        """The inlined part, or a `_Cut` in its place, which `_without_cuts` then removes."""
        try:
            inlined = schema if isinstance(schema, _Cut) else self._inline(schema, place)
        except _Cut as cut:
            inlined = cut
        if isinstance(inlined, _Cut):
            if place.is_condition:
                raise Unsupported("a `not` or an `if` in its schema is nested too deep")
            name = ".".join(place.path) or "a nested value"
            if len(self.left_out) >= _MAX_NAMED_CUTS:
                name = "other nested properties"
            self.left_out[name] = str(inlined)
        return inlined

    def _with_reference(
        self, siblings: dict[str, Any], ref: str, target: Any, place: _Place
    ) -> Any:
        is_repeat = place.within.count(id(target)) >= self._reach.repeats
        if self._for_result and (is_repeat or len(place.path) > self._reach.levels):
            return {}
        if is_repeat:
            raise _Cut(f"its schema holds itself, and is kept {self._reach.repeats} deep")
        named = self._inline(target, place._replace(within=(*place.within, id(target))))
        if isinstance(named, dict) and siblings.keys() <= _ANNOTATIONS:
            title = {"title": _title(ref)} if self._for_result else {}
            return named | siblings | title
        return siblings | {"allOf": [named, *siblings.get("allOf", [])]}


def with_descriptions(schema: Any, rewrite: Callable[[str], str]) -> Any:
    """Rewrites each description of an inlined schema, and no value that only looks like one."""
    if isinstance(schema, list):
        return [with_descriptions(part, rewrite) for part in schema]
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for key, value in schema.items():
        if key == "description" and isinstance(value, str):
            result[key] = rewrite(value)
        elif key in _BY_NAME:
            result[key] = {name: with_descriptions(part, rewrite) for name, part in value.items()}
        elif key in _NESTED:
            result[key] = with_descriptions(value, rewrite)
    return result


def _title(ref: str) -> str:
    return re.sub(r"\.(json|ya?ml)$", "", ref.rpartition("/")[2])


def _without_cuts(schema: dict[str, Any]) -> dict[str, Any]:
    """Makes one level refuse the values that would reach a cut. Raises the cut if all would."""
    cut = []
    for name, part in list(schema.get("properties", {}).items()):
        if isinstance(part, _Cut):
            if name in (schema.get("required") or ()):
                raise part
            del schema["properties"][name]
            cut.append(name)
    if cut:  # The object may be open to properties that it does not list.
        refusal = {"not": {"enum": cut}}
        stated = schema.get("propertyNames")
        schema["propertyNames"] = refusal if stated is None else {"allOf": [stated, refusal]}
    for key in _CHOICES:
        if branches := schema.get(key):
            schema[key] = [branch for branch in branches if not isinstance(branch, _Cut)]
            if not schema[key]:
                raise branches[0]
    if isinstance(schema.get("items"), _Cut):
        if schema.get("minItems"):
            raise schema["items"]
        schema |= {"items": {}, "maxItems": 0}
    if isinstance(schema.get("additionalProperties"), _Cut):
        schema["additionalProperties"] = False
    return schema
