"""Decodes a request of Anthropic's Messages API. `chat/` decides what of it is believed."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema

from doorward.gateway.chat import messages
from doorward.gateway.chat.client_request import ClientRequest
from doorward.gateway.chat.model_request import (
    JsonOutput,
    ModelSettings,
    ToolChoice,
    ToolDefinition,
)
from doorward.gateway.chat.question import MAX_HISTORY
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.server.api.openai_request import PLAIN_MODEL
from doorward.gateway.server.api.wire import Level, Wire, refuse_provider_tool, unread
from doorward.tools import given, schema_rules

_MEDIUM_BUDGET = 4096
_HIGH_BUDGET = 16_384


class Source(Wire):
    type: str
    media_type: str = "application/octet-stream"
    data: str = ""
    url: str | None = None


class Block(Wire):
    """A block of a system prompt, of a tool's result or of a message."""

    type: str
    text: str = ""
    source: Source | str | None = None
    title: str | None = None


class MessageBlock(Block):
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: str | Annotated[list[Block], Field(fail_fast=True)] | dict[str, Any] | None = None
    is_error: bool | None = None
    # The SDKs send these back with a reply. They ask for nothing.
    caller: Any = None
    parsed_output: Any = None


class InputMessage(Wire):
    role: Literal["user", "assistant", "system"]
    content: str | Annotated[list[MessageBlock], Field(fail_fast=True)]


class InputTool(Wire):
    type: Annotated[str, Field(json_schema_extra={"enum": ["custom", ""]})] | None = None
    name: str = ""
    description: str | None = None
    input_schema: dict[str, Any] = Field(default_factory=dict)


class InputToolChoice(Wire):
    model_config = schema_rules(
        {"if": given("type", const="tool"), "then": given("name", minLength=1)}
    )

    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class Thinking(Wire):
    type: str
    budget_tokens: int | None = None


class OutputFormat(Wire):
    type: Literal["json_schema"]
    json_schema: dict[str, Any] = Field(alias="schema")


class OutputConfig(Wire):
    effort: Level | None = None
    format: OutputFormat | None = None


class CountRequest(Wire):
    """Any other field is named in `ignored`."""

    model: Annotated[str, Field(max_length=200)] | None = None
    messages: list[InputMessage] = Field(min_length=1, max_length=MAX_HISTORY, fail_fast=True)
    system: str | Annotated[list[Block], Field(fail_fast=True)] | None = None
    tools: Annotated[list[InputTool], Field(fail_fast=True)] | None = None
    mcp_servers: Annotated[list[Any], Field(json_schema_extra={"maxItems": 0})] | None = None
    """Refused, since the provider would call them."""


class MessagesRequest(CountRequest):
    """Any other field is named in `ignored`."""

    max_tokens: int = Field(ge=1)
    stream: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    stop_sequences: Annotated[list[str], Field(fail_fast=True)] | None = None
    tool_choice: InputToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None
    """The earlier place of `output_config.format`."""
    thread: Annotated[Any, WithJsonSchema({"type": "null"})] = None
    """Refused, with the code on which the SDK's tool runner sends whole conversations instead."""


def decode(body: MessagesRequest) -> ClientRequest:
    if body.thread is not None:
        message = "`thread` is refused: this route stores no conversation. Send all its messages."
        raise Refusal(Reason.THREAD_UNSUPPORTED, message)
    return ClientRequest(
        messages=conversation(body),
        tools=tools(body),
        settings=_settings(body),
        unread=unread(body, _untranslated(body)),
        plain=body.model == PLAIN_MODEL,
        stream=bool(body.stream),
    )


def conversation(body: CountRequest) -> list[messages.Message]:
    decoded: list[messages.Message] = []
    if body.system:
        decoded.append(messages.SystemMessage(_content(body.system)))
    for message in body.messages:
        decoded += _messages(message)
    return decoded


def tools(body: CountRequest) -> list[ToolDefinition]:
    if body.mcp_servers:
        refuse_provider_tool("tools", "mcp_servers")
    definitions = []
    for tool in body.tools or ():
        if tool.type and tool.type != "custom":
            refuse_provider_tool("tools", tool.type)
        definitions.append(
            ToolDefinition(
                name=tool.name, description=tool.description or "", parameters=tool.input_schema
            )
        )
    return definitions


def _untranslated(body: MessagesRequest) -> Iterator[str]:
    if body.thinking and body.thinking.type not in ("enabled", "adaptive"):
        yield "thinking"  # Providers have no common way to turn reasoning off.
    for message in body.messages:
        if message.role == "assistant" and isinstance(message.content, list):
            for block in message.content:
                if block.type not in ("text", "tool_use"):
                    yield f"messages.content.{block.type}"


def _messages(message: InputMessage) -> Iterator[messages.Message]:
    """A user's message holds the results of calls, which are messages of their own in `chat/`."""
    blocks = message.content
    if isinstance(blocks, str):
        blocks = [MessageBlock(type="text", text=blocks)]
    if message.role == "system":
        yield messages.SystemMessage(_content(blocks))
    elif message.role == "assistant":
        texts = tuple(block.text for block in blocks if block.type == "text")
        calls = tuple(_call(block) for block in blocks if block.type == "tool_use")
        yield messages.AssistantMessage(texts, tool_calls=calls)
    else:
        results = [_result(block) for block in blocks if block.type == "tool_result"]
        said = messages.UserMessage(_content([b for b in blocks if b.type != "tool_result"]))
        yield from results
        if said.text.strip() or said.attachments or not results:
            yield said


def _call(block: MessageBlock) -> messages.ToolCall:
    return messages.ToolCall(id=block.id, name=block.name, arguments=json.dumps(block.input))


def _result(block: MessageBlock) -> messages.ToolResultMessage:
    content = block.content or ""
    parts = _content(json.dumps(content) if isinstance(content, dict) else content)
    if block.is_error:
        parts = ("The tool failed:", *parts)
    return messages.ToolResultMessage(parts, call_id=block.tool_use_id)


def _content(content: str | Sequence[Block]) -> tuple[messages.Part, ...]:
    if isinstance(content, str):
        return (content,)
    return tuple(_part(block) for block in content)


def _part(block: Block) -> messages.Part:
    if block.type == "text":
        return block.text
    if block.type == "image":
        return messages.Attachment(kind="image", url=_url(block.source))
    return messages.Attachment(kind="file", url=_url(block.source), filename=block.title)


def _url(source: Source | str | None) -> str | None:
    match source:
        case Source(type="base64"):
            return f"data:{source.media_type};base64,{source.data}"
        case Source(type="text"):
            return f"data:text/plain;base64,{b64encode(source.data.encode()).decode()}"
        case Source(type="url"):
            return source.url
    return None


def _settings(body: MessagesRequest) -> ModelSettings:
    config = body.output_config or OutputConfig()
    output = config.format or body.output_format
    parallel = None
    if body.tool_choice and body.tool_choice.disable_parallel_tool_use is not None:
        parallel = not body.tool_choice.disable_parallel_tool_use
    return ModelSettings(
        model=body.model,
        temperature=body.temperature,
        top_p=body.top_p,
        stop=tuple(body.stop_sequences or ()),
        max_output_tokens=body.max_tokens,
        reasoning_effort=config.effort or _effort(body.thinking),
        tool_choice=_tool_choice(body.tool_choice) if body.tool_choice else None,
        parallel_tool_calls=parallel,
        output=JsonOutput(schema=output.json_schema) if output else None,
    )


def _effort(thinking: Thinking | None) -> str | None:
    """The effort that is nearest to a budget of thinking tokens."""
    if thinking is None or thinking.type != "enabled" or thinking.budget_tokens is None:
        return None
    if thinking.budget_tokens < _MEDIUM_BUDGET:
        return "low"
    return "medium" if thinking.budget_tokens < _HIGH_BUDGET else "high"


def _tool_choice(choice: InputToolChoice) -> ToolChoice:
    if choice.type == "any":
        return ToolChoice(mode="required")
    if choice.type != "tool":
        return ToolChoice(mode=choice.type)
    if not choice.name:
        raise Refusal(Reason.INVALID, "tool_choice.name: Field required")
    return ToolChoice(mode="required", names=(choice.name,))
