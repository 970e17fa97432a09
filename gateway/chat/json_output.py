"""Asks for JSON beside tools, also where a provider takes only one of the two in a request."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.messages import ToolCall
from doorward.gateway.chat.metering import MeteredModel
from doorward.gateway.chat.model_request import JsonOutput, ModelRequest, ModelSettings
from doorward.gateway.chat.providers import ModelError, ModelEvent, Text
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.strict_json import parse_object

_ANSWER_IN_JSON = "Give your final answer as one JSON object, with no other text."


class JsonModel:
    """The model for one turn whose reply must be JSON.

    Where it cannot be sent tools and a format together, it is sent the tools and reads of the
    format in its prompt. Its final answer is then asked for again, with the format and no tools.
    """

    def __init__(self, model: MeteredModel, *, takes_both: bool) -> None:
        self._model = model
        self._takes_both = takes_both

    async def complete(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        request = replace(request, stream=False)  # JSON is masked whole, and Groq streams none.
        if request.tools and self._takes_both:
            try:
                async with aclosing(self._with_format(request)) as reply:
                    async for event in reply:
                        yield event
                return
            except ModelError as error:
                if error.code != "model_rejected":
                    raise
                self._takes_both = False
        ask = self._apart if request.tools else self._with_format
        async with aclosing(ask(request)) as reply:
            async for event in reply:
                yield event

    def _with_format(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        output = request.settings.output
        if output and output.schema is None:  # Providers refuse it unless the prompt says "JSON".
            request = _instructed(request, _ANSWER_IN_JSON)
        return self._model.complete(request)

    async def _apart(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        output = request.settings.output or JsonOutput()
        instruction = _ANSWER_IN_JSON
        if output.schema is not None:
            instruction += f" Its JSON Schema: {compact(output.schema)}"
        settings = replace(request.settings, output=None)
        with_tools = _instructed(replace(request, settings=settings), instruction)
        draft = ""
        has_calls = False
        try:
            async with aclosing(self._model.complete(with_tools)) as reply:
                async for event in reply:
                    has_calls |= isinstance(event, ToolCall)
                    if isinstance(event, Text):
                        draft += event.text
                    else:
                        yield event
        except ModelError:
            yield Text(draft)  # It is the reply, if the output limit was the fault.
            raise
        if has_calls or await offload(partial(_suffices, draft, output), draft, output.schema):
            yield Text(draft)
            return
        async with aclosing(self._with_format(replace(request, tools=()))) as reply:
            async for event in reply:
                yield event


def for_output(model: MeteredModel, settings: ModelSettings) -> MeteredModel | JsonModel:
    """The model to ask for the output that the settings name."""
    if settings.output is None:
        return model
    return JsonModel(model, takes_both=model.model.takes_tools_with_format(settings.model))


def _instructed(request: ModelRequest, instruction: str) -> ModelRequest:
    system, *rest = request.messages
    longer = system.with_text(f"{system.text}\n\n{instruction}")
    return replace(request, messages=[longer, *rest])


def _suffices(draft: str, output: JsonOutput) -> bool:
    """Whether a draft is known to have the format, so that it needs no second request."""
    from doorward.gateway.policy.catalog.json_schema import Constraints

    try:
        return Constraints(output.schema or {}).complaint(parse_object(draft)) is None
    except (ValueError, Refusal):  # It is no object, or its schema is one that is not checked here.
        return False
