"""Typed commands, such as `/get_orders status=open`: a tool call with no model."""

import re
import shlex
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from doorward.gateway import catalog, markdown
from doorward.gateway.chat.events import Event
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.parsing import parse_json, parse_object, quotable
from doorward.gateway.refusals import Reason, Refusal
from doorward.tools import Tool

_COMMAND = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_JSON = re.compile(r'\[\s*(?:"|\{\s*"|\]|\d+\s*[,\]])|\{\s*"')
_CURLY_QUOTES = str.maketrans("\u201c\u201d", '""')
_NO_MODEL = (
    "No language model is set, so I can only run typed commands. To set one, give the gateway "
    "`GROQ_API_KEY`, or `DOORWARD_MODEL` and `DOORWARD_MODEL_URL`."
)


def split(message: str) -> tuple[str, str] | None:
    """The tool's name and the text after it, if the message is a command."""
    found = _COMMAND.fullmatch(message.strip())
    return (found[1], found[2] or "") if found else None


async def run(transcript: Transcript, message: str, tools: Sequence[Tool[Any, Any]]) -> list[Event]:
    name, text = split(transcript.placeholders.conceal(message, typed=True)) or ("", "")
    if name == "help":
        return [transcript.state(listing(tools))]
    passage = await transcript.call(name, lambda: _arguments(text))
    events: list[Event] = [transcript.calls[-1]]
    if refusal := passage.refusal:
        candidates = (f"\n- #{c.id}: {markdown.escape(c.label)}" for c in refusal.candidates)
        events += await transcript.relay(
            markdown.escape(refusal.message) + "".join(candidates), last=True
        )
        if refusal.reason is Reason.NOT_GRANTED and tools:
            events.append(transcript.state(_closest(name, tools)))
        elif refusal.reason is Reason.INVALID:
            events.append(transcript.state(listing([t for t in tools if t.name == name])))
    elif not passage.held:
        events += await transcript.relay(passage.in_words(), last=True)
    return events


def _arguments(text: str) -> dict[str, Any]:
    """`name=value` pairs, or one JSON object."""
    if text.startswith("{"):
        return parse_object(text)
    try:
        words = shlex.split(text.translate(_CURLY_QUOTES))
    except ValueError:
        raise Refusal(Reason.INVALID, 'A quote is not closed. Write name="some words".') from None
    pairs: dict[str, Any] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise Refusal(Reason.INVALID, 'Write each argument as name=value or name="two words".')
        if name in pairs:
            raise Refusal(Reason.INVALID, f"{quotable(name)} is given twice.")
        pairs[name] = parse_json(value) if _JSON.match(value) else value
    return pairs


def listing(tools: Sequence[Tool[Any, Any]]) -> str:
    lines = (f"- `{_usage(tool)}`: {tool.description.partition('. ')[0]}" for tool in tools)
    return "\n".join(lines) or "Your role is granted no tools."


def without_model(message: str, tools: Sequence[Tool[Any, Any]]) -> str:
    if not tools:
        return f"{_NO_MODEL} {listing(tools)}"
    return f"{_NO_MODEL}\n\n{_closest(message, tools)}"


def _closest(text: str, tools: Sequence[Tool[Any, Any]]) -> str:
    said = _stems(text)

    def likeness(tool: Tool[Any, Any]) -> float:
        shared = 2 * len(said & _stems(tool.name)) + len(said & _stems(tool.description))
        return shared + SequenceMatcher(None, text[:64].lower(), tool.name).ratio()

    best = sorted(tools, key=likeness, reverse=True)[:3]
    return f"The closest commands:\n\n{listing(best)}\n\n`/help` lists them all."


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def _usage(tool: Tool[Any, Any]) -> str:
    schema = catalog.input_schema(tool)
    required = schema.get("required", ())
    names = (f"{name}=" if name in required else f"[{name}=]" for name in schema["properties"])
    return " ".join([f"/{tool.name}", *names])
