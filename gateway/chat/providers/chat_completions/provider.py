"""The provider for every server that speaks chat completions, over one of three transports."""

from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.messages import ToolCall, ToolResultMessage, UserMessage
from doorward.gateway.chat.model_request import JsonOutput, ModelRequest
from doorward.gateway.chat.providers.chat_completions import reasoning
from doorward.gateway.chat.providers.chat_completions.dialect import (
    Concessions,
    Dialect,
    conceded,
    corrected,
    likely,
)
from doorward.gateway.chat.providers.chat_completions.reply import ReplyDecoder
from doorward.gateway.chat.providers.chat_completions.request import encode, schema_rules
from doorward.gateway.chat.providers.errors import ModelError
from doorward.gateway.chat.providers.events import ModelEvent
from doorward.gateway.chat.providers.interface import Reply
from doorward.gateway.chat.providers.sent_tools import SchemaCache, SentTools
from doorward.gateway.policy.bounded_cache import BoundedCache

_MAX_CORRECTIONS = 8
"""The most times that one request is changed and sent again."""

PayloadBatches = AsyncGenerator[Iterable[object], None]
"""A whole completion, or its chunks, grouped as they arrived."""


class Transport(Protocol):
    url: str
    """The server's base URL. It is empty where a library chooses the server."""
    is_groq: bool

    def send(self, body: dict[str, Any], is_flowing: Callable[[], bool]) -> PayloadBatches:
        """Sends a request. While the reply's text flows, chunks may be gathered for a moment."""

    async def aclose(self) -> None: ...


@dataclass(kw_only=True)
class _KnownModel:
    """What this process has learnt of one model, from requests that succeeded once changed."""

    id: str
    origin: str
    dialect: Dialect
    concessions: BoundedCache[int, Concessions] = field(default_factory=lambda: BoundedCache(256))
    """Each combination of settings has its own, so one client's bad value affects no other."""


class ChatCompletions:
    def __init__(self, transport: Transport, context: int) -> None:
        """`context` is the size of the models' context, in tokens."""
        self.takes_tools_with_format = not transport.is_groq
        self._transport = transport
        self._context = context
        self._schemas = SchemaCache()
        self._models: dict[str, _KnownModel] = {}

    def reply(self, request: ModelRequest, *, model_id: str, name: str) -> Reply:
        if name not in self._models:
            url = self._transport.url
            dialect = likely(url, model_id, is_groq=self._transport.is_groq)
            default_limit = min(dialect.default_limit, self._context // 2)
            self._models[name] = _KnownModel(
                id=model_id,
                origin=f"{url} {name}",
                dialect=replace(dialect, default_limit=default_limit),
            )
        return _Reply(self._transport, self._schemas, self._models[name], request, name)

    async def aclose(self) -> None:
        await self._transport.aclose()


class _Reply(ReplyDecoder):
    """A decoder that sends the request, in a form that the server takes, and reads the answer."""

    _tools: SentTools

    def __init__(
        self,
        transport: Transport,
        schemas: SchemaCache,
        model: _KnownModel,
        request: ModelRequest,
        name: str,
    ) -> None:
        super().__init__(name, model.origin)
        self._transport = transport
        self._schemas = schemas
        self._model = model
        self._request = request
        self._dialect = model.dialect
        self._concessions = Concessions()
        if model.concessions:
            self._concessions = model.concessions.get(_settings_key(request), self._concessions)
        self._corrections = 0
        self._first_refused: dict[str, Dialect] = {}
        """For each refusal, the dialect that first met it."""
        self._lacked_room = False

    async def read(self) -> AsyncGenerator[str, None]:
        while True:
            body = self._body()
            has_begun = False
            try:
                async with aclosing(self._texts(body)) as texts:
                    async for text in texts:
                        if self._corrections and not has_begun:
                            self._remember()
                        has_begun = True
                        yield text
            except ModelError as error:
                if error.code == "model_bad_call":
                    self._model.dialect = replace(self._model.dialect, validates_calls=True)
                if has_begun or not self._correct(error, body):
                    raise
            else:
                return

    def finish(self) -> list[ModelEvent]:
        results = [m for m in self._request.messages if isinstance(m, ToolResultMessage)]
        self.usage = replace(self.usage, unsent=self._unsent())
        events = self.end(used_ids=[result.call_id for result in results])
        for position, event in enumerate(events):
            if isinstance(event, ToolCall):
                events[position] = self._tools.restore(event)
                self._expect_back(event)
        return events

    def _body(self) -> dict[str, Any]:
        request = self._request
        if self._concessions.schema_in_prompt:
            request = _with_schema_in_prompt(request)
        dialect = self._dialect
        rules = schema_rules(request, dialect)
        self._tools = SentTools(request.tools, self._schemas, rules, dialect.refused_tools)
        body = encode(request, self._tools, dialect, self._model.origin)
        body["model"] = self._model.id
        if request.stream and not self._transport.is_groq:  # Groq reports its usage unasked.
            body["stream_options"] = {"include_usage": True}
        if self._concessions.output_limit:
            body[dialect.limit_field] = self._concessions.output_limit
        for name in self._concessions.dropped:
            body.pop(name, None)
        return body

    async def _texts(self, body: dict[str, Any]) -> AsyncGenerator[str, None]:
        async with aclosing(self._transport.send(body, self.is_flowing)) as batches:
            async for payloads in batches:
                text = ""
                try:
                    for payload in payloads:
                        text += self.add(payload)
                except ModelError:
                    if text:  # What came before the fault is still passed on.
                        yield text
                    raise
                yield text

    def _correct(self, error: ModelError, body: dict[str, Any]) -> bool:
        """Changes the request as its refusal asks. It returns False if nothing would help."""
        is_refusal = error.code in ("model_rejected", "model_context") and not self.cost(error)
        if not is_refusal or self._corrections == _MAX_CORRECTIONS:
            return False
        self._corrections += 1
        self._lacked_room |= error.code == "model_context"
        refusal = error.provider_text.lower()
        self._first_refused.setdefault(refusal, self._dialect)
        dialect = corrected(self._dialect, refusal, self._request, body)
        if dialect != self._dialect:
            self._dialect = dialect
            return True
        # No change of dialect helped. It must not be remembered, as a refusal may quote a client.
        self._dialect = self._first_refused[refusal]
        before = self._concessions
        self._concessions = conceded(before, refusal, body)
        return self._concessions != before

    def _remember(self) -> None:
        self._model.dialect = self._dialect
        concessions = self._concessions
        if self._lacked_room:  # A shorter request may have room for the whole limit.
            concessions = replace(concessions, output_limit=None)
        self._model.concessions[_settings_key(self._request)] = concessions

    def _expect_back(self, call: ToolCall) -> None:
        """A model that writes such a field also wants it on the calls that it did not write."""
        if carried := reasoning.carried_by(call, self._model.origin):
            dialect = self._model.dialect
            required = dialect.required_fields | reasoning.with_stand_ins(carried)
            self._model.dialect = replace(
                dialect, required_fields=required - dialect.refused_fields
            )

    def _unsent(self) -> tuple[str, ...]:
        names = self._concessions.dropped - {"stream_options"}
        if self._concessions.output_limit and self._request.settings.max_output_tokens:
            names |= {"max_tokens"}
        if self._concessions.schema_in_prompt:
            names |= {"response_format"}
        return tuple(sorted(names))


def _settings_key(request: ModelRequest) -> int:
    return hash((repr(request.settings), bool(request.tools)))


def _with_schema_in_prompt(request: ModelRequest) -> ModelRequest:
    output = request.settings.output or JsonOutput()
    hint = f"(From the system: answer with JSON of this schema: {compact(output.schema)})"
    return replace(
        request,
        messages=[*request.messages, UserMessage(hint)],
        settings=replace(request.settings, output=JsonOutput()),
    )
