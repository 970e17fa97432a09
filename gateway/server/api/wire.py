"""What the decoders of all protocols share: naming what they do not read, and refusing tools."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, NoReturn

from pydantic import BaseModel, ConfigDict, Field

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import quotable

_MOST_NAMED = 32
_DATED_NAME = re.compile(r"[a-z_]{1,48}_20[0-9]{6}")
"""Anthropic's tools end in a date, which `quotable` would mask."""

Level = Annotated[str, Field(pattern=r"^[a-z]{1,16}$")]
"""A reasoning effort or a verbosity, such as "low"."""


class Wire(BaseModel):
    """A part of a request. It keeps the fields that it does not declare, for `unread` to name."""

    model_config = ConfigDict(extra="allow")


def unread(body: Wire, others: Iterable[str] = ()) -> list[str]:
    """The dotted names of the undeclared fields that ask for something, after `others`.

    The names are safe in a header. Past a bound, one name stands for the rest.
    """
    found = list(dict.fromkeys([*others, *_undeclared(body, "")]))
    names = [re.sub(r"[^\w.*-]", "?", quotable(name)) or "?" for name in found[:_MOST_NAMED]]
    if len(found) > _MOST_NAMED:
        names.append("more_fields")
    return names


def _undeclared(value: object, prefix: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _undeclared(item, prefix)
    elif isinstance(value, Wire):
        for name, given in (value.model_extra or {}).items():
            if given is not False and given not in (None, "", [], {}):
                yield prefix + name
        for name, given in vars(value).items():
            if isinstance(given, list | Wire):
                yield from _undeclared(given, f"{prefix}{name}.")


def refuse_provider_tool(field: str, name: str) -> NoReturn:
    """Refuses a tool whose calls the gate would not see."""
    shown = name if _DATED_NAME.fullmatch(name) else quotable(name)
    raise Refusal(
        Reason.INVALID,
        f"{field}: `{shown}` is refused, because the gateway could not judge its calls. "
        "Attach a function tool, or declare the service in the policy.",
    )
