"""The gateway's one bounded reader of HTTP bodies, for requests and for responses."""

import io
from collections.abc import AsyncGenerator, AsyncIterable


class BodyTooLargeError(Exception):
    """More bytes arrived than the limit allows."""


async def bounded(chunks: AsyncIterable[bytes], limit: int) -> AsyncGenerator[bytes, None]:
    """Yields the chunks as they arrive, and raises at the one that passes `limit` bytes in all."""
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise BodyTooLargeError
        yield chunk


async def read_bounded(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    """The whole body, of at most `limit` bytes. The caller sets the timeout."""
    body = io.BytesIO()  # It gives up its bytes with no copy.
    async for chunk in bounded(chunks, limit):
        body.write(chunk)
    return body.getvalue()
