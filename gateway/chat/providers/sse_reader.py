"""Reads an HTTP response of the chat completions protocol, within a size limit."""

import asyncio
import codecs
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, suppress

import aiohttp
from pydantic_core import from_json

from doorward.gateway.chat.providers.errors import ModelError, failure_of
from doorward.gateway.chat.providers.retry_after import seconds_to_wait
from doorward.gateway.infra.bounded_body import BodyTooLargeError, bounded
from doorward.gateway.policy.files.json_reader import JsonReader

MAX_BYTES = 16 * 2**20
_DRAIN_SECONDS = 0.1
_SLICE_BYTES = 16_384
_PAUSE_SECONDS = 0.005
_OTHER_FIELDS = (b"", b"event", b"id", b"retry")  # A comment is a field with no name.
_READER = JsonReader()


def _parse(data: bytes) -> object:
    """Arguments may arrive as an object, and a repeated key must not vanish from them.

    Most payloads have no arguments, and need no reader that looks at each key.
    """
    if b"arguments" not in data and b"\\u00" not in data:
        with suppress(ValueError):  # Such as for half of a surrogate pair.
            return from_json(data, cache_strings="keys")
    try:
        return _READER.decode(data.decode().removeprefix("\ufeff"))
    except ValueError:
        raise ModelError("model_malformed") from None


async def _blocks(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(bounded(response.content.iter_any(), MAX_BYTES)) as blocks:
            async for block in blocks:
                yield block
    except BodyTooLargeError:
        raise ModelError("model_too_large") from None


async def _slices(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """A stream that has piled up is read in parts, with time for other requests between them."""
    async with aclosing(_blocks(response)) as blocks:
        async for block in blocks:
            for start in range(0, len(block), _SLICE_BYTES):
                if start:
                    await asyncio.sleep(_PAUSE_SECONDS)
                yield block[start : start + _SLICE_BYTES]


async def _body(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([block async for block in _blocks(response)])


async def _failure(response: aiohttp.ClientResponse) -> ModelError:
    try:
        body = _parse(await _body(response))
    except (ModelError, aiohttp.ClientError):
        body = None
    if isinstance(body, list) and body:  # Gemini sends its error in a list.
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else None
    failure = failure_of(response.status, error)
    failure.retry_after = seconds_to_wait(response.headers)
    return failure


async def read(
    response: aiohttp.ClientResponse, *, stream: bool
) -> AsyncGenerator[Iterable[object], None]:
    """Yields the completion, or the chunks that arrive together, each parsed when it is reached."""
    if not 200 <= response.status < 300:
        raise await _failure(response)
    # Some servers answer a stream request in one piece.
    if not stream or "json" in response.headers.get("content-type", "").lower():
        if body := await _body(response):
            yield [_parse(body)]
        return
    parser = _EventParser()
    async with aclosing(_slices(response)) as blocks:
        async for block in blocks:
            if events := parser.feed(block):
                yield (_parse(event) for event in events)
            if parser.done:
                if not response.content.at_eof():
                    await _drain(blocks)
                return
    if parser.is_cut_short:
        raise ModelError("model_malformed")


class _EventParser:
    """Splits a stream of server-sent events into the data of each, up to `[DONE]`."""

    def __init__(self) -> None:
        self.done = False
        self._last_line = bytearray()
        self._data: list[bytes] = []

    @property
    def is_cut_short(self) -> bool:
        return bool(self._data) or bytes(self._last_line).strip() not in (b"", b"data: [DONE]")

    def feed(self, block: bytes) -> list[bytes]:
        """The events that this block completes."""
        self._last_line += block
        if b"\n" not in block:
            return []
        *lines, self._last_line = self._last_line.split(b"\n")
        events = []
        for line in lines:
            field, _, value = bytes(line).removeprefix(codecs.BOM_UTF8).strip().partition(b":")
            if field == b"data":
                if value.strip() == b"[DONE]" and not self._data:
                    self.done = True
                    break
                self._data.append(value)
            elif field not in _OTHER_FIELDS:
                events.append(b"")  # It fails to parse, after those before it.
            elif not line.strip():
                if event := b"\n".join(self._data).strip():
                    events.append(event)
                self._data = []
        return events


async def _drain(blocks: AsyncIterator[bytes]) -> None:
    """Only a connection that was read to its end can be used again."""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in blocks:
                pass
