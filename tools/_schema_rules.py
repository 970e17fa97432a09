"""States in JSON Schema what a validator or a handler requires of several arguments together."""

from typing import Any

from pydantic import ConfigDict


def schema_rules(*rules: dict[str, Any]) -> ConfigDict:
    """A `model_config` that publishes these schemas in /openapi.json. It enforces nothing."""
    return ConfigDict(json_schema_extra={"allOf": list(rules)})


def given(name: str, **keywords: Any) -> dict[str, Any]:
    """The schema of an object whose `name` fits the keywords, or with none is not null."""
    return {"required": [name], "properties": {name: keywords or {"not": {"type": "null"}}}}
