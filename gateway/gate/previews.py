"""Writes the preview of a held call. Two different calls of a tool never read alike."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from doorward.gateway.gate import tool_schemas
from doorward.gateway.gate.text import markdown, money, notation
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.infra.keys import Keys
from doorward.tools import Tool

_DOUBT = (
    f"{notation.DOUBTED} Not from your own words or from trusted data, and this chat has read "
    "text that outsiders wrote. Check it."
)
_CODE_LENGTH = 8
# A code has no digit, which could pass for part of a number, and no vowel, so it spells no word.
_CODE_LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqrstv")


def check_code(keys: Keys, owner: str, masked_arguments: Mapping[str, Any]) -> str:
    """Tells apart values that share a mask. It is keyed, so no one else can test a guess by it."""
    digest = keys.digest("preview", json.dumps([owner, masked_arguments], sort_keys=True))
    return digest[:_CODE_LENGTH].translate(_CODE_LETTERS)


def describe(
    tool: Tool[Any, Any],
    arguments: Mapping[str, Any],
    effects: Sequence[str],
    *,
    ids: Mapping[str, int | str],
    doubted: Collection[str],
    code: str = "",
) -> str:
    """Lists the arguments in full, and then what the rehearsal did.

    An argument that names a row is given as its label. `ids` has those whose label is shared.
    `code` is the check code of the arguments that are masked or `NotShown`, if any are.
    """
    title = traits(tool).title
    heading = markdown.escape(title) if title else markdown.literal(notation.label(tool.name))
    lines = [f"**{heading}**"]
    lines += _arguments(tool, arguments, ids, doubted)
    left_out = [name for name in traits(tool).replaced_fields if name not in arguments]
    if left_out:
        listed = ", ".join(notation.label(name) for name in left_out)
        lines += ["", markdown.literal(f"Left out, so the service may clear: {listed}")]
    if effects:
        lines += ["", "This will:", *(f"- {markdown.escape(effect)}" for effect in effects)]
    if code:
        hidden = "not shown" if tool.not_shown else "masked"
        lines += ["", f"Check code for what is {hidden}: {code}"]
    if doubted:
        lines += ["", _DOUBT]
    return "\n".join(lines)


def _arguments(
    tool: Tool[Any, Any],
    arguments: Mapping[str, Any],
    ids: Mapping[str, int | str],
    doubted: Collection[str],
) -> Iterator[str]:
    currencies = money.Currencies(arguments, traits(tool).currency)
    names = {*tool_schemas.input_schema(tool).get("properties", ()), *arguments}
    for name, value in arguments.items():
        if name in tool.not_shown and name not in doubted:
            continue
        end = f" (#{notation.inline(ids[name], None)})" if name in ids else ""
        if name in doubted:
            end += f" {notation.DOUBTED}"
        currency = currencies.of(name)
        if notation.is_amount(name, value) or (name in tool.amounts and type(value) is int):
            line = f"{_title(name, money.CENTS, names)}: {money.written(value, currency)}"
            yield f"- {markdown.literal(line + end)}"
        else:
            yield from notation.bullets(_title(name, "_id", names), value, currency, end)


def _title(name: str, ending: str, names: Collection[str]) -> str:
    """A name loses its ending unless that would make it another argument's."""
    short = name.removesuffix(ending)
    return notation.label(name if short in names or not short else short)
