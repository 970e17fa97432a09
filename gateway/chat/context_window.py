"""Estimates of how much of a model's context a text, a message or a request takes.

They err high for prose and JSON, so they need no provider's tokenizer.

A result may take a third of the context. The user's message may take three quarters of what the
prompt and the tools leave, and the history has the rest.
"""

from doorward.gateway.chat.compact_json import json_bytes
from doorward.gateway.chat.messages import AssistantMessage, Message, ToolResultMessage
from doorward.gateway.chat.model_request import ModelRequest, ToolDefinition

_BYTES_PER_TOKEN = 3
_TOKENS_PER_TEXT = 4
_ATTACHMENT_TOKENS = 1600
"""About the most that a provider counts for an image or a page. A long file takes more."""
# The bytes that an encoding puts around each of these: its keys, its role and its punctuation.
_MESSAGE_FRAME = 28
_RESULT_FRAME = 14
_CALL_FRAME = 69
_DEFINITION_FRAME = 69


def input_budget(context: int) -> int:
    """The tokens that a request may take. An eighth of the context is kept for the reply."""
    return context * 7 // 8


def tokens(text: str) -> int:
    return _tokens_in(len(text.encode()))


def message_tokens(*messages: Message) -> int:
    return _tokens_in(sum(_message_bytes(message) for message in messages))


def definition_tokens(tool: ToolDefinition) -> int:
    return _tokens_in(_definition_bytes(tool))


def request_tokens(request: ModelRequest) -> int:
    messages = sum(_message_bytes(message) for message in request.messages)
    tools = sum(_definition_bytes(tool) for tool in request.tools)
    return _tokens_in(messages + tools)


def bytes_within(budget: int) -> int:
    """The size of a text that takes this many tokens."""
    return (budget - _TOKENS_PER_TEXT) * _BYTES_PER_TOKEN


def _tokens_in(size: int) -> int:
    return size // _BYTES_PER_TOKEN + _TOKENS_PER_TEXT


def _message_bytes(message: Message) -> int:
    size = _MESSAGE_FRAME + json_bytes(message.text)
    size += len(message.attachments) * _ATTACHMENT_TOKENS * _BYTES_PER_TOKEN
    if isinstance(message, ToolResultMessage):
        size += _RESULT_FRAME + json_bytes(message.call_id)
    elif isinstance(message, AssistantMessage):
        for call in message.tool_calls:
            size += _CALL_FRAME + json_bytes([call.id, call.name, call.arguments])
        if message.tool_calls and message.tool_calls[0].provider_fields:  # The reply's reasoning
            size += len(str(message.tool_calls[0].provider_fields))
    return size


def _definition_bytes(tool: ToolDefinition) -> int:
    return _DEFINITION_FRAME + tool.json_size
