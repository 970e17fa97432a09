"""What a service answers, as data that can be masked, stored and sent on."""

import json
import logging
import re
from typing import Any

from doorward.gateway.parsing import parse_json
from doorward.gateway.refusals import Reason, Refusal

MAX_BYTES = 1024 * 1024
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\u0000|\\ud[89a-f][0-9a-f]{2})", re.I)


class Lost(Exception):
    """The call may have run, but no usable answer came."""


def read_answer(text: str, *, is_json: bool = False) -> Any:
    """JSON that is refused never passes as text, where no field's name would be masked.

    NUL and lone surrogates are replaced, or one outsider's note could spoil a whole list.
    """
    text = _UNSTORABLE.sub("\ufffd", text.removeprefix("\ufeff"))
    if not text.strip():
        return None
    if not is_json and not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return parse_json(_ESCAPES.sub(lambda found: r"\ufffd" if found[1] else found[0], text))
    except Refusal:
        if is_json or not _is_prose(text):
            raise Lost("its JSON is malformed or past the limits") from None
        return text


def no_such_row() -> Refusal:
    return Refusal(Reason.NOT_FOUND, "No such row.", cause="the service found none")


def invalid(service: str) -> Refusal:
    return Refusal(Reason.INVALID, f"{service} refused the arguments.")


def unavailable(service: str, cause: str) -> Refusal:
    """The cause is in the gateway's words, never the service's."""
    logging.getLogger("doorward").error("The service %s took no call: %s.", service, cause)
    message = f"{service} did not take the call. Nothing was done."
    return Refusal(Reason.UNAVAILABLE, message, cause=cause)


def _is_prose(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError)
    return False
