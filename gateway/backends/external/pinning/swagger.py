"""Restates the parts of a Swagger 2.0 document as OpenAPI 3 has them. Schemas stay in place."""

from typing import Any

from doorward.gateway.backends.external.pinning.document import Spec, Unsupported

_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_JSON = "application/json"
_OF_THE_PARAMETER = ("name", "in", "description", "required", "allowEmptyValue")
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def servers(document: Spec) -> list[dict[str, str]]:
    base = "/" + str(document.get("basePath") or "").lstrip("/")
    if not document.get("host"):
        return [{"url": base}]
    schemes = document.get("schemes") or []
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    return [{"url": f"{scheme}://{document['host']}{base.rstrip('/')}"}]


def operation(document: Spec, old: dict[str, Any]) -> dict[str, Any]:
    """Converts an operation whose parameters are resolved, and include those of its path."""
    listed = old["parameters"]
    bodies = [one for one in listed if one["in"] == "body"]
    fields = [one for one in listed if one["in"] == "formData"]
    others = [one for one in listed if one["in"] not in ("body", "formData")]
    new = old | {"parameters": [_parameter(one) for one in others]}
    consumes = old.get("consumes", document.get("consumes")) or []
    if len(bodies) + bool(fields) > 1:
        raise Unsupported("it declares more than one body")
    if bodies:
        content = {kind: {"schema": bodies[0].get("schema", {})} for kind in consumes or [_JSON]}
        new["requestBody"] = bodies[0] | {"content": content}
    if fields:
        new["requestBody"] = _form(fields, consumes)
    return new


def response(document: Spec, of: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    if "schema" not in old:
        return old
    produces = of.get("produces", document.get("produces")) or [_JSON]
    return old | {"content": {kind: {"schema": old["schema"]} for kind in produces}}


def schema(old: dict[str, Any]) -> dict[str, Any]:
    """Converts one level of a schema."""
    new = dict(old)
    if old.get("x-nullable") is True:
        new["nullable"] = True
    if old.get("type") == "file":
        new |= {"type": "string", "format": "binary"}
    new.pop("collectionFormat", None)
    return new


def _parameter(old: dict[str, Any]) -> dict[str, Any]:
    new = {key: old[key] for key in _OF_THE_PARAMETER if key in old}
    return new | {"schema": _schema_of(old)} | _style(old)


def _schema_of(parameter: dict[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in parameter.items() if key not in _OF_THE_PARAMETER}
    return schema(own.pop("schema", {}) | own)


def _style(parameter: dict[str, Any]) -> dict[str, Any]:
    if parameter.get("type") != "array":
        return {}
    joined = parameter.get("collectionFormat", "csv")
    with_commas = "form" if parameter["in"] in ("query", "formData") else "simple"
    return {"style": _STYLES.get(joined, with_commas), "explode": joined == "multi"}


def _form(fields: list[dict[str, Any]], consumes: list[str]) -> dict[str, Any]:
    properties = {}
    for field in fields:
        properties[field["name"]] = _schema_of(field)
        if "description" in field:
            properties[field["name"]]["description"] = field["description"]
    required = [field["name"] for field in fields if field.get("required") is True]
    media = {
        "schema": {"type": "object", "properties": properties, "required": required},
        "encoding": {field["name"]: style for field in fields if (style := _style(field))},
    }
    kinds = [kind for kind in consumes if kind.lower().startswith((_FORM, _MULTIPART))]
    if not kinds:
        has_file = any(field.get("type") == "file" for field in fields)
        kinds = [_MULTIPART if has_file else _FORM]
    return {"required": bool(required), "content": dict.fromkeys(kinds, media)}
