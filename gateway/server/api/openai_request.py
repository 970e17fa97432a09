"""Decodes the request of a chat completion. `chat/` decides what of it is believed."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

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
from doorward.gateway.server.api.wire import Level, Wire, refuse_provider_tool, unread
from doorward.tools import given, schema_rules

DEFAULT_MODEL = "doorward"
PLAIN_MODEL = "doorward-plain"
_PROVIDER_TOOL_FIELDS = ("web_search_options", "search_settings", "compound_custom")
_OF_THE_CLIENT: dict[str, Any] = {
    "not": {
        "type": "object",
        **given("type", type="string", **{"not": {"enum": ["function", "custom"]}}),
    }
}
"""The schema of a tool that no provider would run."""


class Image(BaseModel):
    url: str | None = None
    detail: str | None = None


class File(BaseModel):
    file_data: str | None = None
    filename: str | None = None


class Part(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: Image | str | None = None
    file: File | None = None


class Function(BaseModel):
    name: str = ""
    arguments: str = ""


class ToolCall(BaseModel):
    id: str = ""
    type: str = "function"
    function: Function = Function()


class ClientMessage(Wire):
    role: str
    content: str | Annotated[list[Part], Field(fail_fast=True)] | None = None
    tool_calls: Annotated[list[ToolCall], Field(fail_fast=True)] | None = Field(
        None, max_length=128
    )
    tool_call_id: str | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class JsonSchema(BaseModel):
    name: str = "output"
    description: str | None = None
    json_schema: dict[str, Any] | None = Field(None, alias="schema")
    strict: bool | None = None


class ResponseFormat(Wire):
    model_config = schema_rules(
        {"if": given("type", const="json_schema"), "then": given("json_schema")}
    )

    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class ChosenTool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class AllowedTools(BaseModel):
    mode: Literal["auto", "required"]
    tools: list[ChosenTool] = Field(min_length=1, fail_fast=True)


class ChosenTools(BaseModel):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class CompletionRequest(Wire):
    """Any other field is accepted, is not passed on, and is named in `doorward.ignored`."""

    model_config = schema_rules(
        {"properties": {name: {"type": "null"} for name in _PROVIDER_TOOL_FIELDS}}
    )

    model: Annotated[str, Field(max_length=200)] | None = None
    messages: list[ClientMessage] = Field(min_length=1, max_length=MAX_HISTORY, fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    tools: list[Annotated[Any, Field(json_schema_extra=_OF_THE_CLIENT)]] | None = None
    functions: list[Any] | None = None
    """The older form of `tools`, which is not read."""
    tool_choice: Literal["auto", "none", "required"] | ChosenTool | ChosenTools | None = None
    function_call: Any = None
    """The older form of `tool_choice`. Only "none" is read."""
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    seed: int | None = None
    stop: str | Annotated[list[str], Field(fail_fast=True)] | None = None
    max_completion_tokens: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    reasoning_effort: Level | None = None
    verbosity: Level | None = None
    # These are named in `ignored` unless they have their defaults.
    modalities: list[str] | None = None
    service_tier: str | None = None
    top_logprobs: int | None = None
    # These are the client's bookkeeping. They change no answer, and go nowhere.
    user: Any = None
    safety_identifier: Any = None
    metadata: Any = None
    store: Any = None
    prompt_cache_key: Any = None
    prompt_cache_retention: Any = None


def decode(body: CompletionRequest) -> ClientRequest:
    for field in _PROVIDER_TOOL_FIELDS:
        if (body.model_extra or {}).get(field) is not None:
            refuse_provider_tool("the request", field)
    tools = [_tool(tool) for tool in body.tools or ()]
    is_unread = {
        "tools": bool(body.functions) or None in tools,
        "tools.strict": any(_is_strict(tool) for tool in body.tools or ()),
        "function_call": body.function_call not in (None, "auto", "none"),
        "modalities": body.modalities not in (None, ["text"]),
        "service_tier": body.service_tier not in (None, "auto", "default", "on_demand"),
        "top_logprobs": bool(body.top_logprobs),
    }
    return ClientRequest(
        messages=[_message(message) for message in body.messages],
        tools=[tool for tool in tools if tool],
        settings=_settings(body),
        unread=unread(body, [name for name, is_so in is_unread.items() if is_so]),
        plain=body.model == PLAIN_MODEL,
        stream=bool(body.stream),
    )


def _settings(body: CompletionRequest) -> ModelSettings:
    stop = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return ModelSettings(
        model=body.model,
        temperature=body.temperature,
        top_p=body.top_p,
        frequency_penalty=body.frequency_penalty,
        presence_penalty=body.presence_penalty,
        seed=body.seed,
        stop=tuple(text for text in stop if text),
        max_output_tokens=body.max_completion_tokens or body.max_tokens,
        reasoning_effort=body.reasoning_effort,
        verbosity=body.verbosity,
        tool_choice=_tool_choice(body),
        parallel_tool_calls=body.parallel_tool_calls,
        output=_output(body.response_format),
    )


def _tool_choice(body: CompletionRequest) -> ToolChoice | None:
    choice = body.tool_choice
    if isinstance(choice, ChosenTool):
        return ToolChoice(mode="required", names=(choice.function.name,))
    if isinstance(choice, ChosenTools):
        names = tuple(tool.function.name for tool in choice.allowed_tools.tools)
        return ToolChoice(mode=choice.allowed_tools.mode, names=names)
    if choice is not None:
        return ToolChoice(mode=choice)
    return ToolChoice(mode="none") if body.function_call == "none" else None


def _output(response_format: ResponseFormat | None) -> JsonOutput | None:
    if response_format is None or response_format.type == "text":
        return None
    if response_format.type == "json_object":
        return JsonOutput()
    given = response_format.json_schema
    if given is None:
        raise Refusal(Reason.INVALID, "response_format.json_schema: it is required for this type.")
    return JsonOutput(
        schema=given.json_schema,
        name=given.name,
        description=given.description,
        strict=given.strict,
    )


def _tool(tool: Any) -> ToolDefinition | None:
    match tool:
        case {"type": str(kind)} if kind not in ("function", "custom"):
            refuse_provider_tool("tools", kind)
        case {"function": {"name": str(name), **rest}}:
            description = rest.get("description")
            parameters = rest.get("parameters")
            return ToolDefinition(
                name=name,
                description=description if isinstance(description, str) else "",
                parameters=parameters if isinstance(parameters, dict) else {},
            )
    return None


def _is_strict(tool: Any) -> bool:
    match tool:
        case {"function": {"strict": True}}:
            return True
    return False


def _message(message: ClientMessage) -> messages.Message:
    content = _content(message.content)
    match message.role:
        case "system" | "developer":
            return messages.SystemMessage(content)
        case "user":
            return messages.UserMessage(content)
        case "assistant":
            calls = tuple(_call(call) for call in message.tool_calls or ())
            return messages.AssistantMessage(content, tool_calls=calls)
        case "tool":
            return messages.ToolResultMessage(content, call_id=message.tool_call_id or "")
        case _:  # Such as `function`, the older form of `tool`.
            return messages.ToolResultMessage(content, call_id=None)


def _content(content: str | list[Part] | None) -> messages.Content:
    if isinstance(content, list):
        return tuple(_part(part) for part in content)
    return content or ""


def _part(part: Part) -> messages.Part:
    if part.text is not None:
        return part.text
    if part.type in ("text", "refusal"):
        return part.refusal or ""
    if part.type == "image_url":
        image = part.image_url if isinstance(part.image_url, Image) else Image(url=part.image_url)
        return messages.Attachment(kind="image", url=image.url, detail=image.detail)
    if part.type == "input_audio":
        return messages.Attachment(kind="audio")
    file = part.file or File()
    return messages.Attachment(kind="file", url=file.file_data, filename=file.filename)


def _call(call: ToolCall) -> messages.ToolCall:
    return messages.ToolCall(id=call.id, name=call.function.name, arguments=call.function.arguments)
