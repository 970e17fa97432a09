"""Decodes a request of OpenAI's Responses API. `chat/` decides what of it is believed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Annotated, Any, Literal, cast

from pydantic import Field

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

_READ_ITEMS = ("message", "function_call", "function_call_output", "item_reference")
_UNSUPPORTED = {
    "background": "a response is made while its request is open",
    "conversation": "continue a conversation with `previous_response_id`",
    "prompt": "the gateway has no stored prompts, so send `instructions`",
}
"""The fields without which an answer would not be what was asked for."""
_EMPTY: list[Any] = [None, False, 0, "", [], {}]


class InputPart(Wire):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    parsed: Any = None
    """The SDKs send it back with a reply. It asks for nothing."""


_Parts = str | Annotated[list[InputPart], Field(fail_fast=True)] | None


class InputItem(Wire):
    model_config = schema_rules(
        {
            "anyOf": [
                given("role"),
                given("type", type="string", minLength=1, **{"not": {"const": "message"}}),
                {
                    "required": ["id"],
                    "properties": {
                        "id": {"type": "string", "minLength": 1},
                        "type": {"enum": [None, ""]},
                    },
                },
            ]
        }
    )

    type: str | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: _Parts = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | dict[str, Any] | None = None
    output: _Parts | dict[str, Any] = None
    # The SDKs send these back with a reply. They ask for nothing.
    status: str | None = None
    parsed_arguments: Any = None

    @property
    def kind(self) -> str:
        """A message and a reference may leave their type out."""
        return self.type or ("message" if self.role or not self.id else "item_reference")


class FunctionName(Wire):
    type: Annotated[str, Field(json_schema_extra={"const": "function"})]
    name: str = ""


class FunctionTool(FunctionName):
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ChosenFunctions(FunctionName):
    """One function, or `allowed_tools` with its `mode` and `tools`."""

    type: Annotated[str, Field(json_schema_extra={"enum": ["function", "allowed_tools"]})]
    mode: Literal["auto", "required"] = "auto"
    tools: list[FunctionName] = Field(default_factory=list, fail_fast=True)


class TextFormat(Wire):
    model_config = schema_rules({"if": given("type", const="json_schema"), "then": given("schema")})

    type: Literal["text", "json_object", "json_schema"]
    name: str = "output"
    description: str | None = None
    json_schema: dict[str, Any] | None = Field(None, alias="schema")
    strict: bool | None = None


class TextConfig(Wire):
    format: TextFormat | None = None
    verbosity: Level | None = None


class Reasoning(Wire):
    effort: Level | None = None


class ResponsesRequest(Wire):
    """Any other field is named in `ignored`."""

    model_config = schema_rules({"properties": {name: {"enum": _EMPTY} for name in _UNSUPPORTED}})

    model: Annotated[str, Field(max_length=200)] | None = None
    input: str | Annotated[list[InputItem], Field(max_length=MAX_HISTORY, fail_fast=True)]
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    tools: Annotated[list[FunctionTool], Field(fail_fast=True)] | None = None
    tool_choice: Literal["auto", "none", "required"] | ChosenFunctions | None = None
    parallel_tool_calls: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1)] | None = None
    reasoning: Reasoning | None = None
    text: TextConfig | None = None

    @property
    def items(self) -> Sequence[InputItem]:
        if isinstance(self.input, str):
            return [InputItem(role="user", content=self.input)]
        return self.input

    @property
    def references(self) -> list[str]:
        """The ids of the earlier output that the input names in place of holding it."""
        return [item.id or "" for item in self.items if item.kind == "item_reference"]


def decode(
    body: ResponsesRequest, referenced: Mapping[str, messages.AssistantMessage]
) -> ClientRequest:
    """The request with the messages of its `input` alone. `instructions` are not among them."""
    for field, advice in _UNSUPPORTED.items():
        if (body.model_extra or {}).get(field):
            raise Refusal(Reason.INVALID, f"{field}: it is not supported: {advice}.")
    unread_items = [f"input.{item.kind}" for item in body.items if item.kind not in _READ_ITEMS]
    return ClientRequest(
        messages=list(_joined([_message(item, referenced) for item in body.items])),
        tools=[_tool(tool) for tool in body.tools or ()],
        settings=_settings(body),
        unread=unread(body, unread_items),
        plain=body.model == PLAIN_MODEL,
        stream=bool(body.stream),
    )


def _message(
    item: InputItem, referenced: Mapping[str, messages.AssistantMessage]
) -> messages.Message:
    match item.kind, item.role:
        case "message", "system" | "developer":
            return messages.SystemMessage(_content(item.content))
        case "message", "user":
            return messages.UserMessage(_content(item.content))
        case "message", "assistant":
            return messages.AssistantMessage(_content(item.content))
        case "message", None:
            raise Refusal(Reason.INVALID, "input: a message needs a role.")
        case "item_reference", _:
            return referenced[item.id or ""]
        case "function_call", _:
            call = messages.ToolCall(
                id=item.call_id or "", name=item.name or "", arguments=_text(item.arguments)
            )
            return messages.AssistantMessage("", tool_calls=(call,))
        case "function_call_output", _:
            return messages.ToolResultMessage(_content(item.output), call_id=item.call_id or "")
        case "reasoning", _:
            return messages.AssistantMessage("")
    return messages.ToolResultMessage("", call_id=None)  # Such as another provider's web search.


def _joined(decoded: Sequence[messages.Message]) -> Iterator[messages.Message]:
    """A reply's text and each of its calls are items of their own, but one message in `chat/`."""
    for is_reply, run in groupby(decoded, lambda m: isinstance(m, messages.AssistantMessage)):
        if not is_reply:
            yield from run
            continue
        pieces = cast(list[messages.AssistantMessage], list(run))
        texts = [piece.text for piece in pieces]
        attachments = [attachment for piece in pieces for attachment in piece.attachments]
        yield messages.AssistantMessage(
            (*texts, *attachments),
            tool_calls=tuple(call for piece in pieces for call in piece.tool_calls),
            untrusted=any(piece.untrusted for piece in pieces),
            stored=all(piece.stored for piece in pieces if piece.text),
        )


def _content(content: _Parts | dict[str, Any]) -> messages.Content:
    if isinstance(content, list):
        return tuple(_part(part) for part in content)
    return _text(content)


def _text(value: str | dict[str, Any] | None) -> str:
    return json.dumps(value) if isinstance(value, dict) else value or ""


def _part(part: InputPart) -> messages.Part:
    if part.type in ("input_text", "output_text", "text", "refusal"):
        return part.text or part.refusal or ""
    if part.type == "input_image":
        return messages.Attachment(kind="image", url=part.image_url, detail=part.detail)
    if part.type == "input_audio":
        return messages.Attachment(kind="audio")
    url = part.file_data or part.file_url
    return messages.Attachment(kind="file", url=url, filename=part.filename)


def _tool(tool: FunctionTool) -> ToolDefinition:
    return ToolDefinition(
        name=_function_name("tools", tool),
        description=tool.description or "",
        parameters=tool.parameters or {},
    )


def _function_name(field: str, tool: FunctionName) -> str:
    if tool.type != "function":
        refuse_provider_tool(field, tool.type)
    return tool.name


def _settings(body: ResponsesRequest) -> ModelSettings:
    text = body.text or TextConfig()
    return ModelSettings(
        model=body.model,
        temperature=body.temperature,
        top_p=body.top_p,
        max_output_tokens=body.max_output_tokens,
        reasoning_effort=body.reasoning.effort if body.reasoning else None,
        verbosity=text.verbosity,
        tool_choice=_tool_choice(body.tool_choice) if body.tool_choice else None,
        parallel_tool_calls=body.parallel_tool_calls,
        output=_output(text.format),
    )


def _tool_choice(choice: Literal["auto", "none", "required"] | ChosenFunctions) -> ToolChoice:
    if isinstance(choice, str):
        return ToolChoice(mode=choice)
    if choice.type != "allowed_tools":
        return ToolChoice(mode="required", names=(_function_name("tool_choice", choice),))
    names = tuple(_function_name("tool_choice", tool) for tool in choice.tools)
    return ToolChoice(mode=choice.mode if names else "none", names=names)


def _output(given: TextFormat | None) -> JsonOutput | None:
    if given is None or given.type == "text":
        return None
    if given.type == "json_object":
        return JsonOutput()
    if given.json_schema is None:
        raise Refusal(Reason.INVALID, "text.format.schema: Field required")
    return JsonOutput(
        schema=given.json_schema,
        name=given.name,
        description=given.description,
        strict=given.strict,
    )
