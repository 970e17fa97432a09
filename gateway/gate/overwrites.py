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

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.names import HIDDEN, PLACEHOLDER, ClassMatch, ClassNames
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.infra.errors import Refusal, conflict
from doorward.gateway.infra.strict_json import quotable_path
from doorward.gateway.policy.files.fields import LAST4, Fields
from doorward.redaction.keys import LONGEST_KEY
from doorward.tools import Tool

# A tool's name may start with its service's, as in `slack_post_message`.
_VERB = regex.compile(
    r"(?<![a-z])(?:(?P<adds>add|append|create|draft|log|notify|post|record|reply|send|submit)"
    r"|change|edit|modify|patch|put|replace|save|set|store|sync|update|upsert|write)(?![a-z])"
)
_ADVICE = "Leave it out, or give the value itself."
_ADVICE_FOR_A_PUT = (
    "This tool replaces the whole row, so give the value itself, or use a tool that changes "
    "single fields."
)
_SHORTEST_IN_TEXT = 4
"""A shorter mask with no digits, such as "***", is also ordinary writing."""
_SHOWN = r"[\p{L}\p{N}]"
"""A character that `{last4}` may show."""
_WORDS = r"\p{L}+(?: \p{L}+){0,20}[.:!?]?"
"""Between two equal runs of asterisks, these are in bold."""


Path = tuple[str | int, ...]


@dataclass(frozen=True)
class _Masks:
    """What the masks of a policy's classes look like."""

    start: regex.Pattern[str]
    whole: regex.Pattern[str]
    within: regex.Pattern[str]
    """Within a longer text."""


@dataclass(frozen=True)
class QuotedMask:
    """A mask within the text of an argument."""

    path: Path
    mask: str


def refuse_masks(
    caller: Caller, tool: Tool[Any, Any], arguments: Mapping[str, Any], *, nulls: bool = True
) -> list[QuotedMask]:
    """Refuses an argument that is a mask. With `nulls`, so is a null where a class shows null.

    It returns the masks within texts, which `refuse_hidden_values` compares with the call's target.
    """
    if not tool.writes or traits(tool).stores_masked_text:
        return []
    fields = caller.policy.fields
    masks = _masks_of(fields)
    names = ClassNames(fields, readable=())
    # A webhook or a pipeline files what an outsider said, which may be no more than a mask.
    files_text = caller.principal.kind == "service"
    values = {name: value for name, value in arguments.items() if name not in tool.refs}
    quoted: dict[str, QuotedMask] = {}
    for path, text in _leaves(values, ()):
        if text is not None and not masks.start.search(text):
            continue
        classed = names.of(tuple(step for step in path if isinstance(step, str)))
        if text is None:
            if nulls and classed and names.hides_whole(classed) and not _only_adds(tool):
                _refuse_hidden_null(caller, tool, classed.name, path)
            continue
        is_mask = not files_text and masks.whole.fullmatch(text.strip())
        if is_mask or (classed and _shows_mask(fields, classed, text)):
            raise _refusal(tool, path, "is a mask, and not the value behind it")
        if not _only_adds(tool):
            for mask in masks.within.findall(text):
                quoted.setdefault(mask, QuotedMask(path, mask))
    if quoted and not _shows_its_target(tool, arguments):
        raise _within_text(next(iter(quoted.values())))
    return list(quoted.values())


def refuse_hidden_values(fields: Fields, quoted: Sequence[QuotedMask], stored: object) -> None:
    """Refuses a mask within a text if the `stored` rows have a value shown as that mask."""
    text = json.dumps(stored, default=str, ensure_ascii=False)
    masker = Masker(fields, show=lambda secret: secret.mask or HIDDEN)
    shown = json.dumps(masker.data(json.loads(text)), ensure_ascii=False)
    within = _masks_of(fields).within
    added = Counter(within.findall(shown)) - Counter(within.findall(text))
    for one in quoted:
        if one.mask in added or PLACEHOLDER.fullmatch(one.mask):
            raise _within_text(one)


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, str | None]]:
    """Each text, nested key and null, with its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            if path:
                yield path, key
            yield from _leaves(item, (*path, key[-LONGEST_KEY:]))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, (*path, index))
    elif value is None or isinstance(value, str):
        yield path, value


def _masks_of(fields: Fields) -> _Masks:
    return _compiled(tuple(one.mask for one in fields.classes.values() if one.mask))


@lru_cache(64)
def _compiled(masks: tuple[str, ...]) -> _Masks:
    start = [PLACEHOLDER.pattern]
    whole = [PLACEHOLDER.pattern]
    within = [PLACEHOLDER.pattern]
    for mask in sorted({*masks, HIDDEN}, key=len, reverse=True):
        stem = regex.escape(mask.removesuffix(LAST4))
        start.append(stem)
        if not mask.endswith(LAST4):
            whole.append(stem)
            if len(mask) >= _SHORTEST_IN_TEXT:
                within.append(stem)
        elif stem:
            is_asterisks = not mask.removesuffix(LAST4).strip("*")
            not_bold = rf"(?!{_WORDS}{stem}(?!{_SHOWN}))" if is_asterisks else ""
            whole.append(rf"{stem}{not_bold}{_SHOWN}{{1,4}}")
            within.append(rf"{whole[-1]}(?![A-Za-z0-9])")
    return _Masks(
        start=regex.compile("|".join(start)),
        whole=regex.compile("|".join(whole)),
        within=regex.compile("|".join(within)),
    )


def _shows_mask(fields: Fields, classed: ClassMatch, text: str) -> bool:
    """Whether a classed field's text has a mask. That of a short value has no digits."""
    masks = _masks_of(fields)
    if masks.whole.fullmatch(text) or masks.within.search(text):
        return True
    mask = fields.classes[classed.name].mask or ""
    if mask == LAST4:
        return not classed.part and len(text) == 4
    stem = mask.removesuffix(LAST4)
    return stem != mask and text.startswith(stem) and len(text) <= len(stem) + 4


def _refuse_hidden_null(caller: Caller, tool: Tool[Any, Any], name: str, path: Path) -> None:
    field_class = caller.policy.fields.classes[name]
    may_read = field_class.model_may_read or caller.channel == "api"
    if field_class.mask is None and not (may_read and name in caller.reveals):
        raise _refusal(tool, path, "is null, which is how its hidden value is shown to you")


@lru_cache(2048)
def _only_adds(tool: Tool[Any, Any]) -> bool:
    """Whether the tool's values are new ones, which replace nothing.

    That is so if it is no PUT, PATCH or DELETE, and it sends, creates, or is named with a verb
    such as `add` and none such as `update`.
    """
    if traits(tool).changes_existing:
        return False
    if tool.sends or tool.action == "create":
        return True
    name = regex.sub(r"(?<=[a-z])(?=[A-Z])", "_", tool.name).lower()
    verbs = list(_VERB.finditer(name))
    if not verbs or not all(verb["adds"] for verb in verbs):
        return False
    return verbs[0].start() == 0 or verbs[0].end() < len(name)  # In `fix_post` it is a noun.


def _shows_its_target(tool: Tool[Any, Any], arguments: Mapping[str, Any]) -> bool:
    return traits(tool).fetches_target or any(
        ref.model is tool.target and arguments.get(name) is not None
        for name, ref in tool.refs.items()
    )


def _refusal(tool: Tool[Any, Any], path: Path, fault: str) -> Refusal:
    advice = _ADVICE_FOR_A_PUT if path[0] in traits(tool).replaced_fields else _ADVICE
    name = quotable_path(path)
    message = f"The argument {name} {fault}. Writing it would replace the real value. {advice}"
    return conflict(message)


def _within_text(quoted: QuotedMask) -> Refusal:
    name = quotable_path(quoted.path)
    message = (
        f"The argument {name} has a mask within its text. Writing it could replace "
        "the real value. Give the text with the value itself, or without the mask."
    )
    return conflict(message)
