"""A turn's events, as one answer or as server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from fastapi import Response
from starlette.types import Receive, Scope, Send

from doorward.gateway.api.errors import Error, describe
from doorward.gateway.chat.events import Answer, Event

Events = AsyncGenerator[Event, None]


async def answer_of(events: Events) -> Answer:
    async with aclosing(events):
        return [event async for event in events if isinstance(event, Answer)][-1]


async def stream_of(events: Events, encode: Callable[[Event | Error], str]) -> Response:
    """It waits for the first event, so that an early failure gets its own HTTP status."""
    return _Stream(await anext(events), events, encode)


class _Stream(Response):
    """Starlette's would cancel every await after a disconnect, and with them the turn's record."""

    media_type = "text/event-stream"

    def __init__(self, first: Event, rest: Events, encode: Callable[[Event | Error], str]) -> None:
        self._first, self._rest, self._encode = first, rest, encode
        self.status_code, self.background = 200, None
        self.init_headers({"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest), asyncio.TaskGroup() as group:
            sending = group.create_task(self._send(send))
            watching = group.create_task(_disconnected(receive))
            await asyncio.wait([sending, watching], return_when=asyncio.FIRST_COMPLETED)
            sending.cancel()
            watching.cancel()

    async def _send(self, send: Send) -> None:
        async def emit(event: Event | Error) -> None:
            if text := self._encode(event):
                await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await emit(self._first)
        try:
            async for event in self._rest:
                await emit(event)
        except Exception as error:  # noqa: BLE001 - the status has left, so it becomes an event
            await emit(describe(error)[0])
        await send({"type": "http.response.body", "body": b""})


async def _disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
