"""The messages of a stored response: masked, and with nothing that was not believed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from doorward.gateway.backends.external.client_tools import (
    ClientToolResult,
    masked_result,
    was_handed,
)
from doorward.gateway.backends.external.responses import read_answer
from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.messages import (
    AssistantMessage,
    Attachment,
    Content,
    Message,
    SystemMessage,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from doorward.gateway.chat.tool_messages import well_formed
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking import echoes
from doorward.gateway.gate.masking.names import HIDDEN
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.masking.secret import Secret
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.strict_json import parse_object

_NOT_KEPT = "(From the system: what was attached to this message is no longer available.)"


class StoredReply(BaseModel):
    role: Literal["assistant"] = "assistant"
    text: str
    calls: list[ToolCall] = []
    stored: bool = False
    untrusted: bool = False

    def message(self) -> AssistantMessage:
        return AssistantMessage(
            self.text, tool_calls=tuple(self.calls), stored=self.stored, untrusted=self.untrusted
        )


class StoredText(BaseModel):
    role: Literal["system", "user", "tool"]
    text: str
    call_id: str | None = None
    attachments: list[Literal["image", "audio", "file"]] = []
    """Only their kinds are kept, since they cannot be masked."""

    def message(self) -> Message:
        notice = _NOT_KEPT if self.attachments and self.role == "user" else ""
        content: Content = (self.text, notice, *(Attachment(kind) for kind in self.attachments))
        if self.role == "tool":
            return ToolResultMessage(content, call_id=self.call_id)
        return UserMessage(content, stored=True) if self.role == "user" else SystemMessage(content)


StoredItem = StoredReply | StoredText


def typed_values(caller: Caller, keys: Keys, sent: Sequence[Message]) -> dict[str, str]:
    """The masks of the protected values that the user typed, by each value's keyed hash."""
    masks = {}

    def note(secret: Secret) -> str:
        if echoes.can_be_found(str(secret.value)):
            masks[_digest(caller, keys, str(secret.value))] = secret.mask or HIDDEN
        return HIDDEN

    masker = Masker(caller.policy.fields, show=note, memo=caller.memo)
    for message in sent:
        if isinstance(message, UserMessage):
            masker.text(message.text)
    return masks


def without_echoes(
    caller: Caller, keys: Keys, typed: Mapping[str, str], sent: Sequence[Message]
) -> Sequence[Message]:
    """The messages with a mask wherever a call or a result repeats one of `typed_values`."""
    if not typed:
        return sent

    def masked(text: str) -> str:
        is_json = isinstance(read_answer(text), dict | list)
        replace_in = echoes.replace_in_json if is_json else echoes.replace_in_text
        return replace_in(text, lambda word: typed.get(_digest(caller, keys, word)))

    messages: list[Message] = []
    for message in sent:
        if isinstance(message, ToolResultMessage):
            messages.append(replace(message, content=(masked(message.text), *message.attachments)))
        elif isinstance(message, AssistantMessage):
            calls = (replace(c, arguments=masked(c.arguments)) for c in message.tool_calls)
            messages.append(replace(message, tool_calls=tuple(calls)))
        else:
            messages.append(message)
    return messages


def _digest(caller: Caller, keys: Keys, value: str) -> str:
    return keys.digest("typed values", f"{caller.owner}\0{value}")[:32]


def masked_items(
    caller: Caller, keys: Keys, earlier: Sequence[Message], sent: Sequence[Message]
) -> list[StoredItem]:
    """What is stored of the messages that a client sent. They may answer `earlier` calls."""
    masker = Masker(caller.policy.fields, memo=caller.memo)
    handed = {
        call.id: call
        for message in (*earlier, *sent)
        if isinstance(message, AssistantMessage)
        for call in message.tool_calls
        if was_handed(keys, caller, call.id, call.name)
    }
    items: list[StoredItem] = []
    for message in sent:
        kinds = [attachment.kind for attachment in message.attachments]
        if isinstance(message, AssistantMessage):
            calls = [masked_call(masker, c) for c in message.tool_calls if handed.get(c.id) == c]
            items.append(
                StoredReply(
                    text=masker.text(message.text),
                    calls=calls,
                    stored=message.stored,
                    untrusted=message.untrusted,
                )
            )
        elif not isinstance(message, ToolResultMessage):
            role: Literal["user", "system"] = (
                "user" if isinstance(message, UserMessage) else "system"
            )
            items.append(StoredText(role=role, text=masker.text(message.text), attachments=kinds))
        elif call := handed.get(message.call_id or ""):
            text = _masked_result(caller, call, message.text)
            items.append(StoredText(role="tool", text=text, call_id=call.id, attachments=kinds))
    return items


def masked_call(masker: Masker, call: ToolCall) -> ToolCall:
    arguments = parse_object(well_formed(call).arguments)
    return replace(call, arguments=compact(masker.data(arguments)))


def _masked_result(caller: Caller, call: ToolCall, result: str) -> str:
    """What the model read of a result, with a mask for each placeholder."""
    placeholders = Placeholders(caller.policy.fields)
    ran = ClientToolResult(id=call.id, name=call.name, arguments=call.arguments, result=result)
    read = masked_result(caller, ran, placeholders)
    data = read.get("data", read)
    if isinstance(data, str):
        return placeholders.masks_in(data, escape=str)
    return placeholders.masks_in(compact(data), escape=lambda mask: json.dumps(mask)[1:-1])
