"""Answers every error with the same fields, in the shape of the request's protocol."""

import math
from collections.abc import Mapping
from http import HTTPMethod
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from doorward.gateway.chat.confirmation import ConfirmationRequired
from doorward.gateway.chat.providers import ModelError
from doorward.gateway.gate.proposals.store import PendingAction
from doorward.gateway.infra.errors import Candidate, Reason, Refusal, ServiceText, as_refusal, cite

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
_RESPONSES_PATHS = ("/v1/responses", "/openai/v1/responses")


class Problem(BaseModel):
    message: str
    type: str
    code: str
    rule: str | None = None
    """The policy line that denied it."""
    candidates: list[Candidate] | None = None
    """The rows that an ambiguous name matches."""
    pending_action: PendingAction | None = Field(default=None, exclude_if=lambda one: one is None)
    """With the code `confirmation_required`, the proposal that waits."""
    service_error: ServiceText | None = Field(default=None, exclude_if=lambda one: one is None)
    """What an outside service said, if it answered with an error."""


class Error(BaseModel):
    error: Problem


class AnthropicProblem(Problem):
    details: dict[str, str]
    """Has the code again as `error_code`, where Anthropic's SDK looks for it."""


class AnthropicError(BaseModel):
    error: AnthropicProblem
    type: Literal["error"] = "error"


RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused"},
    "5XX": {"model": Error, "description": "The gateway, a server or the model failed"},
}


def as_json(
    model: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(model.model_dump_json(), status, headers, "application/json")


def describe(error: Exception) -> tuple[Error, int, Mapping[str, str]]:
    """The body, status and headers that answer an error."""
    known = error if isinstance(error, ModelError) else as_refusal(error)
    kind = _TYPES.get(known.status, "invalid_request_error" if known.status < 500 else "api_error")
    problem = Problem(message=str(known), type=kind, code=known.code)
    if isinstance(known, ModelError):
        headers = {}
        if known.retry_after:
            seconds = math.ceil(known.retry_after)
            headers["Retry-After"] = str(seconds)
            # A stream that has begun can send no header.
            problem.message += f" The provider asks for a wait of {seconds} s."
        return Error(error=problem), known.status, headers
    problem.message = known.message
    problem.rule = cite(known.rule)
    problem.candidates = list(known.candidates) or None
    problem.service_error = known.service_error
    if isinstance(known, ConfirmationRequired):
        problem.pending_action = known.pending
    return Error(error=problem), known.status, known.headers


def speaks_anthropic(request: Request) -> bool:
    """Whether a request is of Anthropic's API, which shares the path of its models with OpenAI."""
    path = request.scope["path"]
    if path.startswith("/v1/messages"):
        return True
    return path.startswith("/v1/") and "anthropic-version" in request.headers


def for_anthropic(body: Error) -> AnthropicError:
    problem = AnthropicProblem(**dict(body.error), details={"error_code": body.error.code})
    if problem.code == Reason.TOO_LARGE:
        problem.type = "request_too_large"
    return AnthropicError(error=problem)


def error_response(request: Request, error: Exception) -> Response:
    body, status, headers = describe(error)
    is_anthropic = speaks_anthropic(request)
    is_responses = request.scope["path"].startswith(_RESPONSES_PATHS)
    if status == Reason.INVALID.status and (is_anthropic or is_responses):
        status = 400  # Neither API has 422.
    return as_json(for_anthropic(body) if is_anthropic else body, status, headers)


async def translate(request: Request, error: Exception) -> Response:
    """Answers the framework's own errors, which would have other shapes and echo the input."""
    if isinstance(error, RequestValidationError):
        problems = (f"{found['loc'][-1]}: {found['msg']}" for found in error.errors())
        error = Refusal(Reason.INVALID, "; ".join(problems))
    elif isinstance(error, HTTPException) and error.status_code == 405:
        message = "This route does not take that method."
        error = Refusal(Reason.WRONG_METHOD, message, headers={"Allow": _allowed_methods(request)})
    else:
        error = Refusal(Reason.NOT_FOUND, "No such route. /openapi.json lists them.")
    return error_response(request, error)


def _allowed_methods(request: Request) -> str:
    """The methods of every route on the path. The framework would name only the first route's."""
    asked = {key: request.scope[key] for key in ("type", "path", "root_path", "headers")}
    return ", ".join(
        method
        for method in HTTPMethod
        if any(r.matches(asked | {"method": method})[0] is Match.FULL for r in request.app.routes)
    )


class ErrorMiddleware:
    """Answers any exception, and keeps its text from the server's log.

    It runs inside the CORS middleware, so that a browser can read the error.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = False

        async def sending(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                private = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *private]
            await send(message)

        try:
            return await self._app(scope, receive, sending)
        except Exception as error:  # noqa: BLE001
            response = error_response(Request(scope), error)
        if not started:
            await response(scope, receive, sending)
        return None
