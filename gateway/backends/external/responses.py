"""Parses a service's answer into data that can be masked and stored, and names its failures."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from doorward.gateway.backends.external.attachments import Attachment
from doorward.gateway.gate.refusals import outcome_unknown
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError
from doorward.gateway.infra.strict_json import parse_json
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.files.json_reader import UNSTORABLE

MAX_BYTES = 1024 * 1024
MAX_ERROR_LENGTH = 64 * 1024
"""How much of an error is read. Far less is passed on, once it is masked."""
_REFUSALS = {
    Reason.INVALID: "refused the call",
    Reason.NOT_FOUND: "did not find what the call names",
    Reason.WRONG_STATE: "refused the call in its present state",
    Reason.SERVICE_REFUSED: "does not let the gateway's account make this call",
    Reason.SERVICE_UNAUTHENTICATED: "did not accept the gateway's credential",
    Reason.RATE_LIMITED: "takes no more calls for now",
    Reason.BAD_ANSWER: "answered with an error",
}
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\u0000|\\ud[89a-f][0-9a-f]{2})", re.I)
_STRING_OR_NUMBER = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|(?P<number>NaN|-?Infinity|-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?)'
)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a service gave for a call that succeeded, before any filtering."""

    data: Any
    next_link: str | None = None
    """The address of the next page, from a `Link` header. It is never followed or passed on."""
    attachments: Sequence[Attachment] = ()


class NoUsableAnswer(Exception):
    """The call may have run, but no usable answer came. Its text must not quote the service."""


class AnswerBrokeOff(NoUsableAnswer):
    """A status of success came, but not the whole body, which may have reported a failure."""


class AnswerLeftOut(NoUsableAnswer):
    """The service reported success, but its answer cannot be passed on. The text says why."""


def read_answer(text: str, *, is_json: bool = False) -> Any:
    """Parses JSON, and returns anything else as text.

    JSON that is cut off, repeats a key or exceeds a limit stays text too. NUL and lone surrogates
    are replaced, so that one outsider's note cannot spoil a whole list. For the same reason, NaN
    and a number that is too large to store are read as strings.
    """
    text = UNSTORABLE.sub("\ufffd", text.removeprefix("\ufeff"))
    if not text.strip():
        return None
    if not is_json and not text.lstrip().startswith(("{", "[")):
        return text
    storable = _ESCAPES.sub(lambda found: r"\ufffd" if found[1] else found[0], text)
    with suppress(Refusal):
        return parse_json(storable)
    with suppress(Refusal):
        return parse_json(_STRING_OR_NUMBER.sub(_quoted_if_unstorable, storable))
    return text


def _quoted_if_unstorable(found: re.Match[str]) -> str:
    number = found["number"]
    if number is None:
        return found[0]
    if number.lstrip("-").isdigit():
        fits = len(number) < 21 and -(2**63) <= int(number) < 2**63
    else:
        fits = math.isfinite(float(number))
    return number if fits else f'"{number}"'


def service_error(
    tool: OutsideTool, reason: Reason, text: str, status: str | None = None
) -> ServiceError:
    """The refusal for a call that a service answered with an error, which `text` holds.

    `BAD_ANSWER` is for a failure of the service itself, after which a write may have been done.
    Every other reason means that nothing was done. `status` is the protocol's code, as "HTTP 409".
    """
    happened = f"{tool.service} {_REFUSALS[reason]}"
    if status:
        happened += f" ({status})"
    message = f"{happened}."
    if tool.writes and reason is Reason.BAD_ANSWER:
        reason = Reason.UNKNOWN
        message = outcome_unknown(tool.name, happened).message
    elif tool.writes:
        message += " Nothing was done."
    unmasked = read_answer(text[:MAX_ERROR_LENGTH])
    return ServiceError(reason, message, unmasked=unmasked, cause=happened)


def unavailable(service: str, cause: str) -> Refusal:
    """Logs and refuses a call that did not run. `cause` must not quote the service."""
    logging.getLogger("doorward").error("The service %s took no call: %s.", service, cause)
    message = f"{service} did not take the call. Nothing was done."
    return Refusal(Reason.UNAVAILABLE, message, cause=cause)
