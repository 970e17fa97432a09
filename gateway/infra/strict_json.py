"""JSON from a client, a model or a service: its limits, and the refusal of what breaks them."""

import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from doorward.gateway.infra.errors import Reason, Refusal, conflict
from doorward.gateway.policy.files.json_reader import (
    JsonReader,
    JsonTooLargeError,
    RefusedJsonError,
)
from doorward.redaction import mask
from doorward.tools import Conflict

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""The most values in a request, or in a call's arguments."""
MAX_CONTAINERS = 20_000
"""How many of those values may be objects or lists, which take far more memory."""
MAX_KEYS = 10_000
"""The most keys in one of those objects, since pydantic reports all unknown keys in one call."""
MAX_ANSWER_VALUES = 200_000
MAX_ANSWER_CONTAINERS = 50_000
_MAX_PROBLEMS_READ = 1000
_UNION_BRANCH = re.compile(r"constrained-|^(int|str|bool|float)$|\[")

M = TypeVar("M", bound=BaseModel)


def quotable(text: str) -> str:
    """A caller's word (a field's or a tool's name), safe to show in an error or a record."""
    without_long_numbers = re.sub(r"\d(?=(\D{0,3}\d){4})", "*", text[:200])
    return re.sub(r"[^\x20-\x7e]", "?", without_long_numbers)[:64]


_REQUESTS = JsonReader(
    max_depth=MAX_DEPTH,
    max_values=MAX_VALUES,
    max_containers=MAX_CONTAINERS,
    max_keys=MAX_KEYS,
    int64=True,
    quote=quotable,
)
_ANSWERS = JsonReader(
    max_depth=MAX_DEPTH,
    max_values=MAX_ANSWER_VALUES,
    max_containers=MAX_ANSWER_CONTAINERS,
    int64=True,
    quote=quotable,
)


def parse_object(text: str | bytes) -> dict[str, Any]:
    """Reads a request's body, or a call's arguments."""
    if isinstance(text, bytes) and text.isspace():  # Only an empty body stands for no arguments.
        raise Refusal(Reason.INVALID, "Expected a JSON object.")
    value = _read(_REQUESTS, text)
    if not isinstance(value, dict):
        raise Refusal(Reason.INVALID, "Expected a JSON object.")
    return value


def parse_json(text: str | bytes) -> Any:
    """Reads any value, such as a service's answer."""
    return _read(_ANSWERS, text)


def parse_query(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Reads a query string that becomes a call's arguments, under the rules of a body."""
    try:
        arguments = _REQUESTS.as_object(pairs)
        _REQUESTS.check(arguments, "the query")
    except RefusedJsonError as error:
        raise _refusal(error) from None
    return arguments


def _read(reader: JsonReader, given: str | bytes) -> Any:
    text = given.strip()
    try:
        if not isinstance(text, str):  # It is decoded as `json.loads` would decode it.
            text = text.decode(json.detect_encoding(text), "surrogatepass")
        return reader.read(text or "{}", "the body")
    except (RefusedJsonError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise _refusal(error) from None


def _refusal(error: ValueError) -> Refusal:
    if isinstance(error, JsonTooLargeError):
        return Refusal(Reason.TOO_LARGE, f"The JSON is over the limit of {error}.")
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg} at character {error.pos}"
    elif isinstance(error, UnicodeDecodeError):
        cause = "it is not UTF-8"
    else:
        cause = str(error)
    return Refusal(Reason.INVALID, f"The JSON is refused: {cause}.")


def validate(model: type[M], data: object, *, strict: bool = True) -> M:
    """Builds a model from JSON data, or refuses with a message that quotes no value."""
    try:
        return model.model_validate_json(json.dumps(data), strict=strict)
    except ValidationError as error:
        refusal = Refusal(Reason.INVALID, _problems(error))
    except Conflict as error:  # A pack's validator raised it.
        refusal = conflict(str(error))
    raise refusal  # Raised here, it keeps no input of the error alive.


def _problems(error: ValidationError) -> str:
    if error.error_count() > _MAX_PROBLEMS_READ:  # pydantic can only list them all at once.
        return f"Over {_MAX_PROBLEMS_READ} values are missing, unknown or of a wrong type."
    problems: dict[str, str] = {}
    for found in error.errors(include_url=False, include_input=False)[:10]:
        path = (step for step in found["loc"] if not _UNION_BRANCH.search(str(step)))
        message = "unknown field" if found["type"] == "extra_forbidden" else found["msg"]
        problems.setdefault(quotable_path(path), message.removeprefix("Value error, "))
    return mask("; ".join(f"{name}: {text}" if name else text for name, text in problems.items()))


def quotable_path(path: Iterable[object]) -> str:
    return ".".join(quotable(str(step)) for step in path)
