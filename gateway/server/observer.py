"""Reports each request and each call to the log, the metrics and the traces."""

import asyncio
import logging
from time import time_ns

from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import cite
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.infra.telemetry.logs import REQUESTS
from doorward.gateway.infra.telemetry.metrics import Metrics
from doorward.gateway.infra.telemetry.timeline import Attributes, Span, Timeline, note

_log = logging.getLogger(REQUESTS)
_POLLED = ("/healthz", "/readyz", "/metrics")


class Observer:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._metrics = metrics
        self._traces = None
        if settings.otlp_endpoint:
            try:
                from doorward.gateway.infra.telemetry.traces import Traces
            except ImportError:
                raise SetupError(
                    "OTEL_EXPORTER_OTLP_ENDPOINT is set, which needs OpenTelemetry. In Doorward's "
                    "checkout, run `pip install '.[otel]'`."
                ) from None
            self._traces = Traces(settings.otlp_endpoint, settings.otel_service)

    def call(self, result: CallResult) -> None:
        tool = result.name if result.tool else ""  # Any other name is a caller's own text.
        outcome = result.outcome
        reason = result.reason.value
        self._metrics.decisions.labels(tool, outcome, reason).inc()
        fields: Attributes = {"tool": tool, "outcome": outcome, "reason": reason}
        fields |= {"rule": cite(result.rule) or "", "decision_id": result.id}
        principal = result.caller.principal
        who = {
            "user": principal.email,
            "user_id": str(principal.id),
            "org_id": str(principal.org_id),
        }
        _log.info("decision", extra={"fields": fields | who})  # Spans name nobody.
        if self._traces:
            timings = result.request.trace.timings
            ends = [*(start for _, start in timings[1:]), time_ns()]
            timed = zip(timings, ends, strict=True)
            parts = [Span(name, start=start, end=end) for (name, start), end in timed]
            note(Span("call", fields, parts[0].start, parts=parts, failed=outcome == "failed"))

    def request(
        self, timeline: Timeline, method: str, route: str, status: int, traceparent: str
    ) -> None:
        """`route` is the path's pattern, since a path or a query can hold anything."""
        end = time_ns()
        seconds = (end - timeline.start) / 1e9
        self._metrics.requests.labels(route, status).observe(seconds)
        model_calls = [span for span in timeline.spans if span.name == "model"]
        for span in model_calls:
            for kind in ("input", "output"):
                count = int(span.attributes.get(f"gen_ai.usage.{kind}_tokens", 0))
                self._metrics.tokens.labels(kind).inc(count)
        if route in _POLLED and status == 200:
            return
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1e3, 1)}
        _log.info("request", extra={"fields": fields})
        if self._traces:
            attributes: Attributes = {
                "http.request.method": method,
                "http.route": route,
                "http.response.status_code": status,
                "request_id": timeline.id,
            }
            name = f"{method} {route}"
            span = Span(
                name,
                attributes,
                start=timeline.start,
                end=end,
                parts=timeline.spans,
                failed=status >= 500,
            )
            self._traces.send(span, traceparent)

    async def close(self) -> None:
        if self._traces:
            await asyncio.to_thread(self._traces.close)
