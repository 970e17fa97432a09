"""Keeps a write from putting a mask in the place of the value behind it.

A client that reads a row, changes a field and writes the row back would otherwise do just that.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regex

from doorward.gateway.caller import Caller
from doorward.gateway.masking.placeholders import PLACEHOLDER
from doorward.gateway.masking.values import HIDDEN, Masker, folded
from doorward.gateway.parsing import quotable
from doorward.gateway.policy.fields import LAST4, FieldClass, Fields
from doorward.gateway.policy.outside import OutsideTool
from doorward.gateway.policy.own_tools import OwnTool
from doorward.gateway.refusals import Reason, Refusal
from doorward.tools import Tool

# A tool's name may start with its service's, as in `slack_post_message`.
_VERB = regex.compile(
    r"(?<![a-z])(?:(?P<adds>add|append|create|draft|log|notify|post|record|reply|send|submit)"
    r"|change|edit|modify|patch|put|replace|save|set|store|sync|update|upsert|write)(?![a-z])"
)
_SHORTEST_IN_TEXT = 4
"""A shorter mask with no digits, such as "***", is also ordinary writing."""


@dataclass(frozen=True)
class Quoted:
    """A mask within the text of an argument."""

    argument: str
    mask: str


def refuse_masks(
    caller: Caller, tool: Tool[Any, Any], arguments: Mapping[str, Any], *, nulls: bool = True
) -> list[Quoted]:
    """Refuse an argument that is a mask. With `nulls`, so is a null where a class shows null.

    It returns the masks within texts that only the call's target can clear: see `refuse_held`.
    """
    if not tool.writes or isinstance(tool, OwnTool):  # The gateway's own tables hold masked text.
        return []
    # A webhook or a pipeline files what an outsider said, which may be no more than a mask.
    files_text = caller.principal.kind == "service"
    fields = caller.policy.fields
    whole, within = _patterns(fields)
    values = {name: value for name, value in arguments.items() if name not in tool.refs}
    quoted: dict[str, Quoted] = {}
    for path, name, value in _leaves(fields, values, (), None):
        if value is None:
            if nulls and name and _reads_as_null(caller, name):
                raise _refusal(path, "is null, as its hidden value is shown to you")
            continue
        is_mask = whole.fullmatch(value.strip()) is not None
        if name:
            is_mask = is_mask or _is_short_mask(fields.classes[name], value)
        if is_mask and (name or not files_text):
            raise _refusal(path, "is a mask, and not the value behind it")
        if not _only_adds(tool):
            for mask in within.findall(value):
                quoted.setdefault(mask, Quoted(_named(path), mask))
    if quoted and not _shows_its_target(tool, arguments):
        raise _within_text(next(iter(quoted.values())))
    return list(quoted.values())


def refuse_held(fields: Fields, quoted: Sequence[Quoted], stored: object) -> None:
    """Refuse a mask within a text if the `stored` rows have a value that is shown as that mask."""
    text = json.dumps(stored, default=str, ensure_ascii=False)
    masker = Masker(fields, show=lambda secret: secret.mask or HIDDEN)
    shown = json.dumps(masker.data(json.loads(text)), ensure_ascii=False)
    within = _patterns(fields)[1]
    masks = Counter(within.findall(shown)) - Counter(within.findall(text))
    for one in quoted:
        if one.mask in masks or PLACEHOLDER.fullmatch(one.mask):
            raise _within_text(one)


def _leaves(
    fields: Fields, value: Any, path: tuple[str, ...], name: str | None
) -> Iterator[tuple[tuple[str, ...], str | None, str | None]]:
    """Each text, key and null, with its path and the class of the field that it is in."""
    if isinstance(value, dict):
        for key, item in value.items():
            if path:
                yield path, None, key
            yield from _leaves(fields, item, (*path, key), fields.by_name.get(folded(key), name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(fields, item, (*path, str(index)), name)
    elif value is None or isinstance(value, str):
        yield path, name, value


def _patterns(fields: Fields) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """What any class's mask looks like: as a whole value, and within a text."""
    return _compiled(tuple(c.mask for c in fields.classes.values() if c.mask))


@lru_cache(64)
def _compiled(masks: tuple[str, ...]) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    whole, within = [PLACEHOLDER.pattern], [PLACEHOLDER.pattern]
    for mask in sorted({*masks, HIDDEN} - {LAST4}, key=len, reverse=True):
        stem = regex.escape(mask.removesuffix(LAST4))
        if mask.endswith(LAST4):
            whole.append(rf"{stem}(?![A-Za-z]{{4}})[A-Za-z0-9]{{4}}")
            within.append(rf"{whole[-1]}(?![A-Za-z0-9])")
        else:
            whole.append(stem)
            within += [stem] if len(mask) >= _SHORTEST_IN_TEXT else []
    return regex.compile("|".join(whole)), regex.compile("|".join(within))


def _is_short_mask(field_class: FieldClass, text: str) -> bool:
    """The mask of a short value has fewer than four of its characters, or none."""
    if field_class.mask is None or not field_class.mask.endswith(LAST4):
        return False
    stem = field_class.mask.removesuffix(LAST4)
    return bool(text) and text.startswith(stem) and len(text) <= len(stem) + 4


def _reads_as_null(caller: Caller, name: str) -> bool:
    field_class = caller.policy.fields.classes[name]
    may_read = field_class.model_may_read or caller.channel == "api"
    return field_class.mask is None and not (may_read and name in caller.reveals)


@lru_cache(2048)
def _only_adds(tool: Tool[Any, Any]) -> bool:
    """Whether the tool's texts are new ones, which replace nothing."""
    operation = tool.pin.operation if isinstance(tool, OutsideTool) else None
    if operation and operation.method != "POST":
        return False
    if tool.sends or tool.action == "create":
        return True
    name = regex.sub(r"(?<=[a-z])(?=[A-Z])", "_", tool.name).lower()
    verbs = list(_VERB.finditer(name))
    if not verbs or not all(verb["adds"] for verb in verbs):
        return False
    return verbs[0].start() == 0 or verbs[0].end() < len(name)  # In `fix_post` it is a noun.


def _shows_its_target(tool: Tool[Any, Any], arguments: Mapping[str, Any]) -> bool:
    if isinstance(tool, OutsideTool):
        return tool.fetch is not None
    return any(
        ref.model is tool.target and arguments.get(name) is not None
        for name, ref in tool.refs.items()
    )


def _named(path: tuple[str, ...]) -> str:
    return ".".join(map(quotable, path))


def _refusal(path: tuple[str, ...], fault: str) -> Refusal:
    message = (
        f"The argument {_named(path)} {fault}. Writing it would replace the real value. "
        "Leave it out, or give the value itself."
    )
    return Refusal(Reason.INVALID, message)


def _within_text(quoted: Quoted) -> Refusal:
    message = (
        f"The argument {quoted.argument} has a mask within its text. Writing it could replace "
        "the real value. Leave the argument out, or write its text without the mask."
    )
    return Refusal(Reason.INVALID, message)
