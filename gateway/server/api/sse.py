"""A turn's events, as one answer or as server-sent events."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from fastapi import Request, Response
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from doorward.gateway.chat.events import Answer, Event
from doorward.gateway.server.disconnects import disconnected, while_connected
from doorward.gateway.server.errors import Error, describe

_UNREAD_SECONDS = 15
"""A client that takes no event for between one and two of these is dropped."""

Events = AsyncGenerator[Event, None]


async def answer_of(request: Request, events: Events) -> Answer:
    """Runs a turn to its end. It is interrupted if the client leaves."""
    async with aclosing(events), while_connected(request.receive):
        return [event async for event in events if isinstance(event, Answer)][-1]


async def stream_of(
    request: Request, events: Events, encode: Callable[[Event | Error], str]
) -> Response:
    """Stream a turn. The first event is awaited here, so an early failure gets its own status."""
    async with while_connected(request.receive):
        return _Stream(await anext(events), events, encode)


def named_event(name: str, /, **fields: object) -> str:
    """A server-sent event whose data repeats its name as `type`."""
    return f"event: {name}\ndata: {to_json({'type': name, **fields}).decode()}\n\n"


class _Stream(Response):
    """A response of server-sent events that lets its turn finish its audit record.

    Starlette's `StreamingResponse` would cancel every await after a disconnect.
    """

    media_type = "text/event-stream"

    def __init__(self, first: Event, rest: Events, encode: Callable[[Event | Error], str]) -> None:
        self._first = first
        self._rest = rest
        self._encode = encode
        self._offered = 0
        self._taken = 0
        self.status_code = 200
        self.background = None
        self.init_headers({"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest), asyncio.TaskGroup() as group:
            sending = group.create_task(self._send(send))
            watching = group.create_task(disconnected(receive))
            both = [sending, watching]
            offered = 0
            while self._taken >= offered and not (sending.done() or watching.done()):
                offered = self._offered
                await asyncio.wait(
                    both, timeout=_UNREAD_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
            sending.cancel()
            watching.cancel()

    async def _send(self, send: Send) -> None:
        async def put(text: str) -> None:
            self._offered += 1
            await send(
                {"type": "http.response.body", "body": text.encode(), "more_body": bool(text)}
            )
            self._taken += 1

        async def emit(event: Event | Error) -> None:
            if text := self._encode(event):
                await put(text)

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await emit(self._first)
        try:
            async for event in self._rest:
                await emit(event)
        except Exception as error:  # noqa: BLE001 - the status has left, so it becomes an event
            await emit(describe(error)[0])
        await put("")
