"""Decodes one reply from the payloads of a chat completion: the whole of it, or its chunks."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeVar

from doorward.gateway.chat.messages import ToolCall
from doorward.gateway.chat.providers.chat_completions import reasoning
from doorward.gateway.chat.providers.errors import (
    REFUSALS,
    Code,
    FailedGeneration,
    ModelError,
    failure_of,
)
from doorward.gateway.chat.providers.events import Cost, ModelEvent, Text, Usage
from doorward.gateway.chat.providers.text import TextCleaner, whole_characters

MAX_CALLS = 32
MAX_ARGUMENTS = 65_536
MAX_CHARACTERS = 262_144
_MAX_NAME = 256
_ID = re.compile(r"[!-~]{1,8192}")  # Some providers pack a signature into the id.
_FAILED_FINISHES: dict[str, Code] = {
    "length": "model_truncated",
    "model_length": "model_truncated",
    "content_filter": "model_filtered",
    "error": "model_unavailable",
    "abort": "model_unavailable",
}

_T = TypeVar("_T")


def _typed(value: object, kind: type[_T]) -> _T:
    """A field's value. One that is absent or null is empty."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise ModelError("model_malformed")
    return value


def token_count(value: object) -> int:
    """A provider's count, or zero if it is none."""
    return value if type(value) is int and 0 <= value < 2**31 else 0


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


@dataclass(slots=True)
class _PartialCall:
    """A call so far, or one delta of it."""

    index: object
    id: str
    name: str
    arguments: str
    reasoning_fields: dict[str, Any]

    @classmethod
    def read(cls, entry: object) -> "_PartialCall":
        fields = _typed(entry, dict)
        function = _typed(fields.get("function"), dict)
        arguments = function.get("arguments")
        if arguments is None:
            arguments = ""
        elif not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        return cls(
            index=fields.get("index"),
            id=str(fields.get("id") or ""),
            name=_typed(function.get("name"), str),
            arguments=arguments,
            reasoning_fields=reasoning.of_call(fields),
        )

    def is_continued_by(self, delta: "_PartialCall") -> bool:
        """An index alone cannot tell: some servers give all calls 0, some repeat id and name."""
        if not delta.name or not self.name:
            return True
        if delta.name != self.name or (delta.id and delta.id != self.id):
            return False
        so_far = self.arguments.strip()
        if not so_far:
            return bool(self.id)
        restarts = delta.arguments.lstrip().startswith("{") or not (self.id or delta.arguments)
        return not (restarts and _is_json(so_far))

    def to_tool_call(self, call_id: str) -> ToolCall:
        """NUL and lone surrogates stay visible, so that the gate refuses them and says why."""
        if not 0 < len(self.name) <= _MAX_NAME:
            raise ModelError("model_malformed")
        name = whole_characters(self.name).replace("\0", "\ufffd")
        joined = whole_characters(self.arguments, "surrogatepass")
        arguments = joined.encode(errors="backslashreplace").decode().replace("\0", r"\u0000")
        if arguments.strip() in ("", "null"):
            arguments = "{}"
        return ToolCall(id=call_id, name=name, arguments=arguments)


class ReplyDecoder:
    """Takes payloads one at a time. It gives text at once, and calls only from a whole reply."""

    def __init__(self, model: str, origin: str = "") -> None:
        self.usage = Usage(model=model, prompt_tokens=0, completion_tokens=0)
        self._origin = origin
        self._reasoning = reasoning.ReasoningCollector()
        self._text = TextCleaner()
        self._calls: list[_PartialCall] = []
        self._characters = 0
        self._finished = False
        self.failure: Code | None = None
        """It is set when the reply has failed, while its usage may still follow."""
        self._generated: list[str] = []
        self._usage_is_final = False

    def add(self, payload: object) -> str:
        """Takes a payload, and returns the text that can be passed on now."""
        fields = _typed(payload, dict)
        groq = _typed(fields.get("x_groq"), dict)
        if usage := fields.get("usage") or groq.get("usage"):
            self._count(_typed(usage, dict))
        if error := fields.get("error") or groq.get("error"):
            self._usage_is_final |= bool(usage)
            raise failure_of(None, error)
        choices = _typed(fields.get("choices"), list)
        if len(choices) > 1:
            raise ModelError("model_malformed")
        text = ""
        if choices and not self.failure:
            text = self._add_choice(_typed(choices[0], dict))
        if usage and (self._finished or not choices):
            self._usage_is_final = True
        if self.failure and self._usage_is_final and not text:
            raise ModelError(self.failure)
        return text

    def cost(self, error: ModelError | None) -> Cost | None:
        if isinstance(error, FailedGeneration):
            self._generated.append(error.text)
        began = self._generated or self.usage.prompt_tokens or self.usage.completion_tokens
        if error and error.code in REFUSALS and not began:
            return None
        return Cost(reported=self.usage, generated=self._generated, is_final=self._usage_is_final)

    def is_flowing(self) -> bool:
        """Whether its first word is out, and its end is not."""
        return self._text.started and not self._finished

    def end(self, used_ids: Iterable[object]) -> list[ModelEvent]:
        """The rest of the reply, if it is whole. No call gets one of `used_ids`."""
        if self.failure:
            raise ModelError(self.failure)
        rest = self._text.end()
        if not self._text.started and not self._calls:
            raise ModelError("model_empty")
        if not self._finished:
            raise ModelError("model_malformed")
        events: list[ModelEvent] = [Text(rest)] if rest else []
        taken = set(used_ids)
        fresh = (f"call{number:05}" for number in count(1))
        of_reply = self._reasoning.fields() if self._calls else {}
        for call in self._calls:
            own_id = call.id if _ID.fullmatch(call.id) else ""
            call_id = own_id
            while call_id in taken or not reasoning.is_common_id(call_id):
                call_id = next(fresh)
            taken.add(call_id)
            tool_call = call.to_tool_call(call_id)
            carried = reasoning.Carried(
                origin=self._origin,
                id=own_id,
                of_reply=of_reply,
                of_call=call.reasoning_fields,
                of_first_call=self._calls[0].reasoning_fields,
            )
            if reasoning.is_wanted_back(carried):
                tool_call = replace(tool_call, provider_fields=carried)
            events.append(tool_call)
        return [*events, self.usage]

    def _count(self, usage: dict[str, Any]) -> None:
        """Counts never go down. Some providers count reasoning only in the total."""
        prompt = max(self.usage.prompt_tokens, token_count(usage.get("prompt_tokens")))
        completion = max(self.usage.completion_tokens, token_count(usage.get("completion_tokens")))
        if prompt:
            completion = max(completion, token_count(usage.get("total_tokens")) - prompt)
        self.usage = Usage(
            model=self.usage.model, prompt_tokens=prompt, completion_tokens=completion
        )

    def _add_choice(self, choice: dict[str, Any]) -> str:
        whole = choice.get("delta") is None and choice.get("message") is not None
        message = _typed(choice.get("message" if whole else "delta"), dict)
        reason = _typed(choice.get("finish_reason"), str)
        self._finished = self._finished or whole or bool(reason)
        self.failure = _FAILED_FINISHES.get(reason)
        thoughts = message.get("reasoning") or message.get("reasoning_content")
        self._generated.append(thoughts if isinstance(thoughts, str) else "")
        self._reasoning.add(message)
        for entry in _typed(message.get("tool_calls"), list):
            call = _PartialCall.read(entry)
            self._generated.append(call.arguments)
            if not self.failure:
                self._add_call(call, whole=whole)
        content = message.get("content") or message.get("refusal")
        if isinstance(content, list):
            parts = (_typed(part, dict) for part in content)
            content = "".join(_typed(p.get("text"), str) for p in parts if p.get("type") == "text")
        text = _typed(content, str)
        self._generated.append(text)
        if self.failure and self.failure != "model_truncated":
            return ""
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise ModelError("model_too_large")
        if self.failure:  # A reply that the output limit cut off keeps its text, and no call.
            return self._text.add(text) + self._text.end()
        return self._text.add(text)

    def _add_call(self, delta: _PartialCall, *, whole: bool) -> None:
        calls = [call for call in self._calls if delta.index in (None, call.index)]
        with_same_id = [call for call in calls if delta.id and call.id == delta.id]
        if with_same_id:
            calls = with_same_id
        if whole or not calls or not calls[-1].is_continued_by(delta):
            call = delta
            self._calls.append(call)
        else:
            call = calls[-1]
            call.id = call.id or delta.id
            call.name = call.name or delta.name
            call.arguments += delta.arguments
            call.reasoning_fields |= delta.reasoning_fields
        if len(self._calls) > MAX_CALLS or len(call.arguments) > MAX_ARGUMENTS:
            raise ModelError("model_too_large")
