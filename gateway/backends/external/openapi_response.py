"""Reads an HTTP answer as data, or as the service's error."""

import asyncio
import re
import zlib
from contextlib import suppress
from functools import partial

import aiohttp

from doorward.gateway.backends.external import responses
from doorward.gateway.backends.external.error_text import without_markup
from doorward.gateway.backends.external.responses import (
    MAX_BYTES,
    Answer,
    AnswerBrokeOff,
    AnswerLeftOut,
)
from doorward.gateway.infra.bounded_body import BodyTooLargeError, read_bounded
from doorward.gateway.infra.errors import Reason, ServiceError
from doorward.gateway.infra.offload import offload
from doorward.gateway.policy.catalog.external_tool import OutsideTool

_REASONS = {
    401: Reason.SERVICE_UNAUTHENTICATED,
    403: Reason.SERVICE_REFUSED,
    404: Reason.NOT_FOUND,
    407: Reason.SERVICE_UNAUTHENTICATED,
    409: Reason.WRONG_STATE,
    410: Reason.NOT_FOUND,
    412: Reason.WRONG_STATE,
    423: Reason.WRONG_STATE,
    429: Reason.RATE_LIMITED,
}
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel\s*=\s*"?(?:[\w ]* )?next(?![\w-])', re.I)


async def read_response(
    tool: OutsideTool, response: aiohttp.ClientResponse, deadline: float
) -> Answer:
    """`deadline` is the event loop's time by which the body must have come."""
    if 300 <= response.status < 400:
        raise _redirect(tool, response.status)
    if not 200 <= response.status < 300:
        raise await _error(tool, response, deadline)
    try:
        text = await _text(response, deadline)
    except (aiohttp.ClientError, OSError):
        raise AnswerBrokeOff(f"its answer (HTTP {response.status}) broke off") from None
    is_json = response.content_type.endswith(("/json", "+json"))
    data = await offload(partial(responses.read_answer, text, is_json=is_json), text)
    link = _NEXT_LINK.search(", ".join(response.headers.getall("Link", ())))
    return Answer(data=data, next_link=link[1] if link else None)


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, inflated if it came compressed. The limit holds before and after that."""
    too_large = AnswerLeftOut(f"its answer is over {limit} bytes")
    try:
        body = await read_bounded(response.content.iter_any(), limit)
    except BodyTooLargeError:
        raise too_large from None
    if not body or response.headers.get("Content-Encoding", "identity").lower() == "identity":
        return body
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    with suppress(zlib.error):
        body = inflater.decompress(body, limit + 1)
    if len(body) > limit:
        raise too_large
    if not inflater.eof or inflater.unused_data:
        raise AnswerLeftOut("its answer is compressed, and not as one whole gzip or zlib stream")
    return body


async def _text(response: aiohttp.ClientResponse, deadline: float, errors: str = "strict") -> str:
    async with asyncio.timeout_at(deadline):
        body = await read_body(response, MAX_BYTES)
    with suppress(ValueError, LookupError):
        text = body.decode(response.charset or "utf-8", errors)
        if "\0" not in text or re.search("^text/|json$", response.content_type):
            return text
    raise AnswerLeftOut(f"its answer is {len(body)} bytes that are not text")


async def _error(
    tool: OutsideTool, response: aiohttp.ClientResponse, deadline: float
) -> ServiceError:
    """The status decides what happened, whether or not the body can be read."""
    status = f"HTTP {response.status}"
    text = ""
    try:
        text = await _text(response, deadline, errors="replace")
    except AnswerLeftOut as left_out:
        status += f"; {left_out}, and is left out"
    except (aiohttp.ClientError, OSError):
        status += "; its answer broke off"
    if "html" in response.content_type:
        text = await offload(partial(without_markup, text), text)
    reason = _reason(response)
    error = responses.service_error(tool, reason, text, status)
    wait = response.headers.get("Retry-After", "")
    if reason is Reason.RATE_LIMITED and re.fullmatch("[0-9]{1,6}", wait):
        error.message += f" Try again in {wait} s."
        error.headers = {"Retry-After": wait, "x-should-retry": "false"}
    return error


def _reason(response: aiohttp.ClientResponse) -> Reason:
    if not 400 <= response.status < 500:
        return Reason.BAD_ANSWER
    if response.status == 403 and response.headers.get("X-RateLimit-Remaining") == "0":
        return Reason.RATE_LIMITED  # As GitHub reports its limit.
    return _REASONS.get(response.status, Reason.INVALID)


def _redirect(tool: OutsideTool, status: int) -> ServiceError:
    """The address is not passed on, since it is often signed. A write may have been done."""
    reason = Reason.BAD_ANSWER
    return responses.service_error(tool, reason, "", f"HTTP {status}, a redirect, never followed")
