"""Every reason that the gateway gives, and the one exception that carries a refusal."""

import logging
import traceback
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from doorward.gateway.policy import Location
from doorward.tools import Conflict, InvalidArguments, NotFound, WrongState


class Reason(StrEnum):
    """A code, with the HTTP status that it is sent under."""

    status: int

    def __new__(cls, code: str, status: int = 500) -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.status = status
        return member

    GRANTED = "granted", 200
    CONFIRMED = "confirmed", 200
    APPROVED = "approved", 200
    NEEDS_CONFIRMATION = "needs_confirmation", 202
    NEEDS_APPROVAL = "needs_approval", 202
    THREAD_UNSUPPORTED = "thread_unsupported_request", 400
    UNAUTHENTICATED = "unauthenticated", 401
    NOT_GRANTED = "not_granted", 403
    FORBIDDEN = "forbidden", 403
    ROW_DENIED = "row_denied", 403
    SERVICE_REFUSED = "service_refused", 403
    NOT_FOUND = "not_found", 404
    WRONG_METHOD = "wrong_method", 405
    TOO_SLOW = "too_slow", 408
    WRONG_STATE = "wrong_state", 409
    EXPIRED = "expired", 410
    STALE = "stale", 410
    CANCELLED = "cancelled", 410
    DECLINED = "declined", 410
    TOO_LARGE = "too_large", 413
    INVALID = "invalid_arguments", 422
    AMBIGUOUS = "ambiguous", 422
    SERVICE_UNAUTHENTICATED = "service_unauthenticated", 424
    CONFIRMATION_REQUIRED = "confirmation_required", 428
    RATE_LIMITED = "rate_limited", 429
    INTERNAL = "internal_error", 500
    BAD_ANSWER = "bad_answer", 502
    UNKNOWN = "outcome_unknown", 502
    UNAVAILABLE = "unavailable", 503


class Candidate(BaseModel):
    id: int | str
    label: str
    detail: str | None = Field(default=None, exclude_if=lambda detail: detail is None)
    """What tells it from the others, such as its amount and date."""


class ServiceText(BaseModel):
    """What a service said in an error, masked and bounded. An outsider may have written it."""

    untrusted: Literal[True] = True
    data: Any
    """Its JSON, or its text."""
    cut: bool
    """Whether it was longer."""


class Refusal(Exception):
    """A refused request or call.

    The caller and the model read its message, so that holds no value and no driver's text.
    """

    def __init__(
        self,
        reason: Reason,
        message: str,
        *,
        rule: Location | None = None,
        candidates: Sequence[Candidate] = (),
        headers: Mapping[str, str] | None = None,
        cause: str | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = reason.value
        self.status = reason.status
        self.message = message
        self.rule = rule
        self.candidates = candidates
        self.headers = headers or {}
        self.cause = cause
        """The true cause, where the caller must not learn it. Only the audit trail gets it."""
        self.service_error: ServiceText | None = None

    @property
    def is_temporary(self) -> bool:
        """Whether the call was not at fault, so that a proposal stays open for another yes."""
        passing = (Reason.RATE_LIMITED, Reason.SERVICE_UNAUTHENTICATED)
        return self.status >= 500 or (isinstance(self, ServiceError) and self.reason in passing)

    def quoted(self) -> dict[str, Any]:
        """The service's own error, as a field to add to a result. It is empty if there is none."""
        return {"service_error": self.service_error.model_dump()} if self.service_error else {}


class ServiceError(Refusal):
    """A service answered a call with an error. The message is the gateway's own.

    `unmasked` is what the service said. The gate masks it into `service_error`, and nothing else
    may show, log or store it.
    """

    def __init__(self, reason: Reason, message: str, *, unmasked: Any, cause: str) -> None:
        super().__init__(reason, message, cause=cause)
        self.unmasked = unmasked


def conflict(
    message: str, reason: Reason = Reason.INVALID, candidates: Sequence[Candidate] = ()
) -> Refusal:
    """Refuses a request that fits its schema, for a reason that no schema can state."""
    no_retry = {"x-should-retry": "false"}  # The SDKs would send it again after a 409.
    refusal = Refusal(reason, message, candidates=candidates, headers=no_retry)
    refusal.status = 409
    return refusal


def cite(rule: Location | None) -> str | None:
    return None if rule is None else str(rule)


_TOOL_ERRORS = {
    InvalidArguments: Reason.INVALID,
    NotFound: Reason.NOT_FOUND,
    WrongState: Reason.WRONG_STATE,
}


def as_refusal(error: Exception) -> Refusal:
    """The refusal that answers an error.

    An unexpected error is logged with its place but not its text, which may quote a row.
    """
    if isinstance(error, Refusal):
        return error
    if isinstance(error, Conflict):
        return conflict(str(error))
    for kind, reason in _TOOL_ERRORS.items():
        if isinstance(error, kind):
            return Refusal(reason, str(error))
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("doorward").error("%s at\n%s", type(error).__name__, frames)
    message = "The gateway hit an error of its own. Its log has the place."
    return Refusal(Reason.INTERNAL, message, cause=type(error).__name__)
