"""Gathers the arguments of one OpenAPI operation, beginning with its parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from doorward.gateway.backends.external.openapi_request import SLOT
from doorward.gateway.backends.external.pinning.schemas import Inliner, Unsupported
from doorward.gateway.backends.external.settings import KEY_HEADER, PRINCIPAL_HEADER
from doorward.gateway.policy.catalog.operation import Style, is_json

BRANCHES = ("allOf", "anyOf", "oneOf")
_OUR_HEADERS = {
    name.lower()
    for name in (
        "Accept", "Accept-Encoding", "Authorization", "Content-Length", "Content-Type", "Host",
        KEY_HEADER, PRINCIPAL_HEADER,
    )
}  # fmt: skip
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"),
}
_HEADER_ADVICE = "set it in the service's HEADERS, or list it in the tool's `headers`"


@dataclass
class Arguments:
    """One flat set of arguments, with the place of each in the request."""

    properties: dict[str, Any] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    constraints: dict[str, Any] = field(default_factory=dict)
    """The keywords that relate a body's fields to each other."""
    query: list[str] = field(default_factory=list)
    styles: dict[str, Style] = field(default_factory=dict)
    sent_as: dict[str, str] = field(default_factory=dict)
    required_headers: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, schema: Any, *, place: str, required: bool) -> str:
        """Returns the argument's name, which begins with its place if its own name is taken."""
        argument = name
        while argument in self.properties:
            argument = f"{place}_{argument}"
        self.properties[argument] = schema
        if argument != name:
            self.sent_as[argument] = name
        if required:
            self.required.append(argument)
        return argument

    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": self.properties,
            "required": self.required,
            "additionalProperties": False,
            **self.constraints,
        }


def read_parameters(
    spec: dict[str, Any], path: str, listed: list[Any], inline: Inliner
) -> Arguments:
    parameters = {(one["in"], one["name"]): one for one in listed}
    slots = SLOT.findall(path)
    for slot in slots:
        parameters.setdefault(("path", slot), {"in": "path", "schema": {"type": "string"}})
    credentials = set(_api_keys(spec))
    arguments = Arguments()
    # A path argument keeps its name, so a query parameter of the same name comes after it.
    for place, name in sorted(parameters, key=lambda key: key[0] != "path" and key[1] in slots):
        parameter = parameters[place, name]
        needed = place == "path" or parameter.get("required") is True
        if place == "path" and name not in slots:
            arguments.left_out[name] = "the path has no place for it"
        elif (place, name) in credentials:
            arguments.left_out[name] = "it is a credential, which the service's settings give"
        elif place in ("header", "cookie"):
            _leave_out_header(arguments, place, name, needed=needed)
        else:
            try:
                _add_parameter(arguments, name, parameter, inline, needed=needed)
            except Unsupported as reason:
                if needed:
                    raise
                arguments.left_out[name] = str(reason)
    return arguments


def types(schema: Any) -> set[str]:
    """The JSON types that a schema names or implies. It is empty if the schema takes anything."""
    if not isinstance(schema, dict):
        return set()
    if own := schema.get("type"):
        return {own} if isinstance(own, str) else set(own)
    if "items" in schema:
        return {"array"}
    found = {"object"} if schema.keys() & {"properties", "additionalProperties"} else set()
    return found.union(*(types(part) for key in BRANCHES for part in schema.get(key, [])))


def declared_style(declared: dict[str, Any], place: str) -> Style:
    """The style of a parameter, or of a field in a form's `encoding`."""
    name = declared.get("style", _STYLES[place][0])
    if name not in _STYLES[place]:
        raise Unsupported(f"{name} is no style for a {place}")
    explode = name != "deepObject" and declared.get("explode", name == "form")
    return Style(name=name, explode=explode)


def _api_keys(spec: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for listed in (spec.get("components", {}).get("securitySchemes") or {}).values():
        if listed.get("type") == "apiKey":
            yield listed.get("in"), listed.get("name")


def _leave_out_header(arguments: Arguments, place: str, name: str, *, needed: bool) -> None:
    header = "Cookie" if place == "cookie" else name
    if header.lower() in _OUR_HEADERS:
        arguments.left_out[name] = "it is a header that the gateway sets"
        return
    advice = "set Cookie in the service's HEADERS" if place == "cookie" else _HEADER_ADVICE
    kind = f"required {place}" if needed else place
    arguments.left_out[name] = f"it is a {kind}: {advice}"
    if needed and header not in arguments.required_headers:
        arguments.required_headers.append(header)


def _add_parameter(
    arguments: Arguments, name: str, parameter: dict[str, Any], inline: Inliner, *, needed: bool
) -> None:
    place = parameter["in"]
    if place not in _STYLES:
        raise Unsupported(f"{name} goes in the {place}, where no argument goes")
    media_type, media = next(iter(parameter.get("content", {}).items()), ("", parameter))
    stated = media.get("schema")
    schema = inline(stated if stated and stated is not True else {"type": "string"})
    style = Style(name="json") if is_json(media_type) else declared_style(parameter, place)
    if media_type and style.name != "json" and types(schema) & {"array", "object"}:
        raise Unsupported(f"{name} is written as {media_type}")
    if "description" in parameter:
        schema = schema | {"description": parameter["description"]}
    argument = arguments.add(name, schema, place=place, required=needed)
    if place == "query":
        arguments.query.append(argument)
    if _needs_saying(style, types(schema)):
        arguments.styles[argument] = style


def _needs_saying(style: Style, kinds: set[str]) -> bool:
    """A pin names no style for one plain value, or for a list that repeats its query key."""
    if style.name in ("json", "label", "matrix", "deepObject") or "object" in kinds:
        return True
    return "array" in kinds and (style.name == "simple" or not style.explode)
