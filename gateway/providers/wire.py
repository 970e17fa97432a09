"""Reads an HTTP response of the chat completions protocol, within a size limit."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import httpx

from doorward.gateway.providers.errors import ModelError, classify

MAX_BYTES = 16 * 2**20
_LINGER = 0.1
_OTHER_FIELDS = (b"", b"event", b"id", b"retry")  # A comment is a field with no name.


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Arguments may arrive as an object, and a repeated key must not vanish from them."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ModelError("model_malformed")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _parse(data: bytes) -> object:
    try:
        return _DECODER.decode(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise ModelError("model_malformed") from None


async def _blocks(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    async for block in response.aiter_raw():
        if response.num_bytes_downloaded > MAX_BYTES:
            raise ModelError("model_too_large")
        yield block


async def _body(response: httpx.Response) -> bytes:
    return b"".join([block async for block in _blocks(response)])


async def refuse_errors(response: httpx.Response) -> None:
    """A response hook. It runs before the SDK would read an error's body without a limit."""
    if response.is_success:
        return
    try:
        body = _parse(await _body(response))
    except (ModelError, httpx.HTTPError):
        body = None
    error = body.get("error", body) if isinstance(body, dict) else None
    raise ModelError(classify(response.status_code, error))


async def read(response: httpx.Response, *, stream: bool) -> AsyncGenerator[object, None]:
    """Yield the completion, or each chunk. Some servers answer a stream request in one piece."""
    if not stream or "json" in response.headers.get("content-type", "").lower():
        if body := await _body(response):
            yield _parse(body)
        return
    unread = bytearray()
    data: list[bytes] = []
    async with aclosing(_blocks(response)) as blocks:
        async for block in blocks:
            unread += block
            if b"\n" not in block:
                continue
            *lines, unread = unread.split(b"\n")
            for line in lines:
                field, _, value = bytes(line).removeprefix(b"\xef\xbb\xbf").strip().partition(b":")
                if field == b"data" and value.strip() == b"[DONE]" and not data:
                    await _linger(blocks)
                    return
                if field == b"data":
                    data.append(value)
                elif field not in _OTHER_FIELDS:
                    raise ModelError("model_malformed")
                elif not line.strip():
                    event, data = b"\n".join(data).strip(), []
                    if event:
                        yield _parse(event)
    if data or bytes(unread).strip() not in (b"", b"data: [DONE]"):
        raise ModelError("model_malformed")


async def _linger(blocks: AsyncIterator[bytes]) -> None:
    """Only a connection that was read to its end can be used again."""
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_LINGER):
            async for _ in blocks:
                pass
