"""Typed commands, such as `/get_orders status=open`: a tool call with no model."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from doorward.gateway.chat import command_arguments
from doorward.gateway.chat.events import Event
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate import tool_schemas
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.tools import Pack, Tool

_COMMAND = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)
_TOOL_NAME = re.compile(r"[\w-]{1,64}")
_ARGUMENTS = re.compile(r"[\w-]{1,64}=|\{")
_FOLDERS = re.compile(
    "api|app|applications|bin|boot|data|dev|docs|etc|home|lib|lib64|library|logs?|media|mnt|opt"
    "|private|proc|root|run|sbin|src|srv|sys|te?mp|users|usr|var|volumes|workspace|www",
    re.IGNORECASE,
)
"""One of these alone is a path. Any other word alone is taken for a mistyped command."""
_LONGEST_COMMAND = 8000
_LONGEST_ANSWER = 200_000
_TOO_LONG = f"The result is over {_LONGEST_ANSWER:,} characters, so its end is left out."
_NO_TOOLS = "Your role is granted no tools, or only tools that an app must attach."
_NO_MODEL = (
    "No language model is set, so I can only run typed commands. To set one, give the gateway "
    "`GROQ_API_KEY`, or `DOORWARD_MODEL` and `DOORWARD_MODEL_URL`."
)


def split(message: str) -> tuple[str, str] | None:
    """The tool's name and the text after it, if the message is a command."""
    found = _COMMAND.fullmatch(message.strip())
    return (command_arguments.as_on_a_keyboard(found[1]), found[2] or "") if found else None


def is_command(message: str, pack: Pack) -> bool:
    """Whether it calls a tool, or tries to. "/tmp is full" only starts with a path."""
    name, text = split(message) or ("", "")
    if name.lower() == "help":  # "/help me write a note" is for the model.
        return not text or text.removeprefix("/") in pack.tools_by_name
    if pack.aliases.get(name, name) in pack.tools_by_name:
        return True
    if text:
        return bool(_TOOL_NAME.fullmatch(name) and _ARGUMENTS.match(text))
    return bool(_TOOL_NAME.fullmatch(name)) and not _FOLDERS.fullmatch(name)


async def run(transcript: Transcript, message: str, tools: Sequence[Tool[Any, Any]]) -> list[Event]:
    """Runs a command. After an unknown tool or invalid arguments, the reply adds help."""
    if len(message) > _LONGEST_COMMAND:
        raise Refusal(Reason.TOO_LARGE, f"A command has at most {_LONGEST_COMMAND} characters.")
    name, text = split(transcript.placeholders.conceal_command(message)) or ("", "")
    by_name = {tool.name: tool for tool in tools}
    if name.lower() == "help":
        asked = by_name.get(text.removeprefix("/"))
        return [transcript.state(_help(asked) if asked else listing(tools))]
    name = transcript.caller.policy.pack.aliases.get(name, name)
    fields = tool_schemas.fields(by_name[name]) if name in by_name else {}
    result = await transcript.call(name, lambda: command_arguments.read(text, fields))
    events: list[Event] = [transcript.calls[-1]]
    if not (result.held or result.handed):
        answer = await offload(result.in_words, result.data)
        events += await transcript.relay(_first_lines(answer), last=True)
    if result.reason is Reason.NOT_GRANTED and tools:
        events.append(transcript.state(_closest(name, tools)))
    elif result.reason is Reason.INVALID and name in by_name:
        events.append(transcript.state(_help(by_name[name])))
    return events


def _first_lines(text: str) -> str:
    """Only whole lines are kept, since part of one could leave its markup open."""
    if len(text) <= _LONGEST_ANSWER:
        return text
    lines = text[:_LONGEST_ANSWER].rpartition("\n")[0]
    return f"{lines}\n\n{_TOO_LONG}".lstrip()


def _help(tool: Tool[Any, Any]) -> str:
    lines = (
        f"- `{name}={command_arguments.shape(field)}`"
        for name, field in tool_schemas.fields(tool).items()
    )
    return "\n".join([f"`{_usage(tool)}`: {tool.description}\n", *lines]).strip()


def listing(tools: Sequence[Tool[Any, Any]]) -> str:
    lines = (f"- `{_usage(tool)}`: {tool.description.partition('. ')[0]}" for tool in tools)
    return "\n".join(lines) or _NO_TOOLS


def without_model(message: str, tools: Sequence[Tool[Any, Any]]) -> str:
    """The reply to a message that is no command, when no model is set."""
    if not tools:
        return f"{_NO_MODEL} {listing(tools)}"
    return f"{_NO_MODEL}\n\n{_closest(message, tools)}"


def _closest(text: str, tools: Sequence[Tool[Any, Any]]) -> str:
    typed_stems = _stems(text)

    def similarity(tool: Tool[Any, Any]) -> float:
        shared = 2 * len(typed_stems & _stems(tool.name)) + len(
            typed_stems & _stems(tool.description)
        )
        return shared + SequenceMatcher(None, text[:64].lower(), tool.name).ratio()

    best = sorted(tools, key=similarity, reverse=True)[:3]
    return f"The closest commands:\n\n{listing(best)}\n\n`/help` lists them all."


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def _usage(tool: Tool[Any, Any]) -> str:
    schema = tool_schemas.input_schema(tool)
    required = schema.get("required", ())
    names = (f"{name}=" if name in required else f"[{name}=]" for name in schema["properties"])
    return " ".join([f"/{tool.name}", *names])
