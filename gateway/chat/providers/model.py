"""The configured models as one: time limits, falling back, and waiting out a rate limit."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from doorward.gateway.chat.model_request import ModelRequest
from doorward.gateway.chat.providers.errors import ModelError
from doorward.gateway.chat.providers.events import Cost, ModelEvent, Text
from doorward.gateway.chat.providers.interface import Provider
from doorward.gateway.infra.telemetry.timeline import Span, note

OVERALL = 10
"""A completion, with its fallbacks, may take this many times the timeout."""
_USAGE_SECONDS = 1
"""How long to wait for the usage of a reply that has failed."""
_MAX_WAIT_SECONDS = 20
"""How long one completion may wait in all for providers that ask it to."""
_MAX_WAITS = 3

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One of the configured models."""

    name: str
    """Its name in the settings, the logs and the audit trail."""
    provider: Provider
    model_id: str
    """Its name at the provider."""


class Model:
    def __init__(self, candidates: Sequence[Candidate], timeout: float) -> None:
        self.name = candidates[0].name
        self.names = [candidate.name for candidate in candidates]
        self._candidates = candidates
        self._timeout = timeout

    def takes_tools_with_format(self, name: str | None) -> bool:
        """False if the model of this name is known to refuse an output format beside tools."""
        return self._starting_with(name)[0].provider.takes_tools_with_format

    async def complete(
        self, request: ModelRequest, on_cost: Callable[[Cost], None] | None = None
    ) -> AsyncGenerator[ModelEvent, None]:
        """Yields text as it arrives; once the reply is whole, its calls and then its usage.

        Use it under `contextlib.aclosing`, so that leaving early closes the connection at once.
        `on_cost` is called for each model that did any work, however its reply ended.
        """
        now = asyncio.get_running_loop().time
        deadline = now() + OVERALL * self._timeout
        untried = self._starting_with(request.settings.model)
        ready_at: dict[Candidate, float] = {}
        waits: list[float] = []
        candidate = untried.pop(0)
        while True:
            has_begun = False
            try:
                async with aclosing(self._ask(candidate, request, deadline, on_cost)) as events:
                    async for event in events:
                        has_begun = True
                        yield event
            except ModelError as error:
                if has_begun or not error.falls_back or now() >= deadline:
                    raise
                if error.retry_after is not None:
                    ready_at[candidate] = now() + error.retry_after
                if untried:
                    candidate = untried.pop(0)
                    continue
                if not ready_at:
                    raise
                candidate = min(ready_at, key=ready_at.__getitem__)
                waits.append(max(ready_at.pop(candidate) - now(), 0))
                is_short = sum(waits) <= _MAX_WAIT_SECONDS and now() + waits[-1] < deadline
                if not is_short or len(waits) > _MAX_WAITS:
                    error.retry_after = waits[-1]
                    raise
                await asyncio.sleep(waits[-1])
            else:
                return

    def _starting_with(self, name: str | None) -> list[Candidate]:
        return sorted(self._candidates, key=lambda candidate: candidate.name != name)

    async def _ask(
        self,
        candidate: Candidate,
        request: ModelRequest,
        deadline: float,
        on_cost: Callable[[Cost], None] | None,
    ) -> AsyncGenerator[ModelEvent, None]:
        now = asyncio.get_running_loop().time
        name = candidate.name
        reply = candidate.provider.reply(request, model_id=candidate.model_id, name=name)
        failure: ModelError | None = None
        span = Span("model", {"gen_ai.request.model": name}, failed=True)
        try:
            async with aclosing(reply.read()) as pieces:
                while (text := await self._next(pieces, deadline - now())) is not None:
                    if text:
                        yield Text(text)
                    if reply.failure:
                        deadline = min(deadline, now() + _USAGE_SECONDS)
            last_events = reply.finish()
            span.failed = False
        except ModelError as error:
            failure = error
        finally:
            if on_cost and (cost := reply.cost(failure)):
                on_cost(cost)
            span.attributes["gen_ai.usage.input_tokens"] = reply.usage.prompt_tokens
            span.attributes["gen_ai.usage.output_tokens"] = reply.usage.completion_tokens
            note(span)
        if failure is None:
            for event in last_events:
                yield event
            return
        # The error is made anew, since the first may hold the provider's words.
        safe_error = ModelError(reply.failure or failure.code)
        safe_error.retry_after = failure.retry_after
        if safe_error.code == "model_bad_call":  # The model is told why, and nobody else.
            safe_error.provider_text = failure.provider_text
        _log.warning("Model %s failed: %s", name, safe_error.code)
        raise safe_error

    async def aclose(self) -> None:
        for provider in {candidate.provider for candidate in self._candidates}:
            await provider.aclose()

    async def _next(self, pieces: AsyncGenerator[str, None], time_left: float) -> str | None:
        if time_left <= 0:
            raise ModelError("model_timeout")
        try:
            async with asyncio.timeout(min(self._timeout, time_left)):
                return await anext(pieces, None)
        except TimeoutError:
            raise ModelError("model_timeout") from None
