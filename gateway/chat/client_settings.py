"""Masks the text in a client's settings: its stop strings and the schema of its output."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from doorward.gateway.chat.compact_json import compact, json_bytes
from doorward.gateway.chat.model_request import JsonOutput, ModelSettings
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.infra.errors import Reason, Refusal

_MAX_BYTES = 256 * 1024
_LEVEL = re.compile(r"[a-z]{1,16}")
_EXAMPLES = ("const", "default", "enum", "example", "examples")
"""The keywords under which a schema holds values of the data that it describes."""
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")


def masked(settings: ModelSettings, placeholders: Placeholders) -> ModelSettings:
    """The settings as a provider may read them. It refuses those that cannot be masked."""
    levels = {"reasoning effort": settings.reasoning_effort, "verbosity": settings.verbosity}
    for name, level in levels.items():
        if level is not None and not _LEVEL.fullmatch(level):
            raise Refusal(Reason.INVALID, f'The {name} must be a word, such as "low".')
    output = settings.output
    if not (settings.stop or output):
        return settings
    texts = [settings.stop, output and [output.name, output.description, output.schema]]
    if json_bytes(texts) > _MAX_BYTES:
        message = f"The stop strings and the output's schema are over {_MAX_BYTES} bytes."
        raise Refusal(Reason.TOO_LARGE, message)
    return replace(
        settings,
        stop=tuple(placeholders.conceal(text) for text in settings.stop),
        output=output and _output(output, placeholders),
    )


def _output(output: JsonOutput, placeholders: Placeholders) -> JsonOutput:
    words = output.name.replace("_", " ")
    name_is_harmless = placeholders.conceal(words) == words
    return JsonOutput(
        name=output.name if name_is_harmless else "output",  # A placeholder is no valid name.
        description=output.description and placeholders.conceal(output.description),
        schema=_schema(output.schema, "", placeholders),
        strict=output.strict,
    )


def _schema(part: Any, field: str, placeholders: Placeholders) -> Any:
    """Masks a part of a schema that describes `field`.

    It is not masked as data is, since `{"ssn": {"type": "string"}}` holds no protected value.
    """
    conceal = placeholders.conceal
    if isinstance(part, str):
        return conceal(part)
    if isinstance(part, list):
        return [_schema(item, field, placeholders) for item in part]
    if not isinstance(part, Mapping):
        return part
    result = {}
    for keyword, value in part.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, Mapping):
            result[keyword] = {
                conceal(name): _schema(inner, name, placeholders) for name, inner in value.items()
            }
        elif keyword in _EXAMPLES:
            result[keyword] = placeholders.conceal_data(value, under=field)
        elif not _is_protected_number(value, placeholders):  # No placeholder can be a bound.
            result[conceal(keyword)] = _schema(value, field, placeholders)
    return result


def _is_protected_number(value: object, placeholders: Placeholders) -> bool:
    return isinstance(value, int | float) and placeholders.conceal(compact(value)) != compact(value)
