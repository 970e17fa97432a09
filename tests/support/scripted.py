"""A scripted model: a real HTTP server on loopback that answers as Groq or as OpenAI would.

    with ScriptedModel() as model:  # GROQ_BASE_URL=model.url, DOORWARD_MODEL_URL=model.url + "/v1"
        model.script(call("find", name="Oak"), say("Found it."))

Each request takes the next step, or `model.default` when none is left. Any function from the
request's body to a step is a step too.
"""

import asyncio
import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

REASONING = "Private reasoning that no client may see."
PROVIDER_TEXT = "Provider text that no client may see."
DONE = "[DONE]"
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
_GROQ_PATH, _OPENAI_PATH = "/openai/v1/chat/completions", "/v1/chat/completions"


class Pause:
    """Among the pieces of `say` or `chunks`, holds the reply there until `release()`."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self):
        self.released.set()


@dataclass(frozen=True)
class _Answer:
    pieces: tuple = ()
    calls: tuple = ()
    finish: str | None = None


@dataclass(frozen=True)
class _Response:
    parts: tuple
    status: int = 200
    content_type: str = "application/json"
    headers: tuple = ()
    cut: bool = False


def say(*pieces, chunk=None, finish=None):
    """Text, streamed as these pieces or `chunk` characters at a time. A piece may be a Pause."""
    if chunk:
        text = "".join(pieces)
        pieces = tuple(text[start : start + chunk] for start in range(0, len(text), chunk))
    return _Answer(pieces, finish=finish)


def call(tool, /, **arguments):
    return raw_call(tool, json.dumps(arguments))


def raw_call(tool, *arguments):
    """A call with exactly this text as its arguments. Several pieces are several deltas."""
    return _Answer(calls=((tool, arguments or ("",)),))


def calls(*steps):
    """Several calls in one reply, after the text of any `say` among them."""
    return _Answer(sum((s.pieces for s in steps), ()), sum((s.calls for s in steps), ()))


def echo(request):
    """A model that leaks whatever it was shown last."""
    return say(request["messages"][-1]["content"])


def fail(status, code=None, message=PROVIDER_TEXT, headers=None):
    error = {"message": message, "type": "invalid_request_error", "code": code}
    if code == "tool_use_failed":
        error["failed_generation"] = message
    return body({"error": error}, status=status, headers=headers)


def stall():
    """Never answers, not even with a status line."""
    return _Response((Pause(),))


def hang_up():
    """Closes the connection without a status line."""
    return _Response((), status=0)


def body(content, status=200, content_type="application/json", headers=None):
    """Exactly this response: bytes, or a value to send as JSON."""
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return _Response((data,), status, content_type, tuple((headers or {}).items()))


def chunks(*payloads, cut=False):
    """Exactly this stream, so end it with DONE. `cut` drops the connection after the last one.

    A dict or a string is an event's data, bytes go out as they are, a float is seconds to wait.
    """

    def encoded(payload):
        data = json.dumps(payload) if isinstance(payload, dict) else payload
        return f"data: {data}\n\n".encode() if isinstance(data, str) else data

    return _Response(tuple(map(encoded, payloads)), content_type="text/event-stream", cut=cut)


def delta(finish=None, **fields):
    """One chunk for `chunks`, such as `delta(content="Hi")` or `delta(finish="stop")`."""
    return _envelope("chat.completion.chunk", {"delta": fields, "finish_reason": finish})


def _envelope(kind, choice):
    head = {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": "scripted"}
    return head | {"choices": [{"index": 0, "logprobs": None, **choice}]}


def _entry(tool, arguments):
    function = {"name": tool, "arguments": arguments}
    return {"id": f"fc_{uuid4().hex[:6]}", "type": "function", "function": function}


def _plain(answer, finish):
    text = "".join(piece for piece in answer.pieces if isinstance(piece, str))
    message = {"role": "assistant", "content": text or None, "reasoning": REASONING}
    if answer.calls:
        message["tool_calls"] = [_entry(tool, "".join(parts)) for tool, parts in answer.calls]
    completion = _envelope("chat.completion", {"message": message, "finish_reason": finish})
    pauses = (piece for piece in answer.pieces if not isinstance(piece, str))
    return _Response((*pauses, json.dumps(completion | {"usage": USAGE}).encode()))


def _streamed(answer, finish, request, path):
    sent = [delta(role="assistant", content=""), delta(reasoning=REASONING, channel="analysis")]
    sent += [delta(content=piece) if isinstance(piece, str) else piece for piece in answer.pieces]
    for index, (tool, (first, *rest)) in enumerate(answer.calls):
        sent.append(delta(tool_calls=[_entry(tool, first) | {"index": index}]))
        sent += [delta(tool_calls=[{"index": index, "function": {"arguments": p}}]) for p in rest]
    sent.append(delta(finish))
    if path == _GROQ_PATH:
        sent[-1]["x_groq"] = {"id": "req_scripted", "usage": USAGE}
    elif request.get("stream_options", {}).get("include_usage"):
        sent.append(delta() | {"choices": [], "usage": USAGE})
    return chunks(*sent, DONE)


class ScriptedModel:
    """`requests` has each parsed body, `headers` and `paths` the rest of each request.

    `closed_early` is a threading.Event, set when a client hangs up on a paused or stalled reply.
    `connections` counts those that were opened.
    """

    def __init__(self):
        self.reset()

    def reset(self):
        self.default = say("Done.")
        self.requests, self.headers, self.paths = [], [], []
        self.closed_early = threading.Event()
        self.connections = 0
        self._steps = deque()

    def script(self, *steps):
        self._steps = deque(steps)

    def __enter__(self):
        ready = threading.Event()
        self._faults = []
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(ready)], daemon=True)
        self._thread.start()
        assert ready.wait(30), "The scripted model did not start"
        return self

    def __exit__(self, *_):
        self._stop()
        self._thread.join(10)
        if self._faults:
            raise AssertionError("A step of the scripted model raised") from self._faults[0]

    async def _run(self, ready):
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        self._stop = lambda: loop.call_soon_threadsafe(stopped.set)
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set()
        await stopped.wait()
        server.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while await self._exchange(reader, writer):
                pass
        writer.close()

    async def _exchange(self, reader, writer):
        """Answer one request, and say whether the connection stays open."""
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        request = json.loads(
            await reader.readexactly(int(headers.get("content-length", 0))) or "{}"
        )
        path, closed_early = first.split()[1], self.closed_early
        self.headers.append(headers)
        self.paths.append(path)
        self.requests.append(request)
        response = self._respond(request, path)
        if not response.status:
            return False
        head = f"HTTP/1.1 {response.status} Scripted\r\nTransfer-Encoding: chunked\r\n"
        for name, value in (("Content-Type", response.content_type), *response.headers):
            head += f"{name}: {value}\r\n"
        unsent = f"{head}\r\n".encode()
        for position, part in enumerate(response.parts):
            if isinstance(part, bytes):
                unsent += b"%x\r\n%b\r\n" % (len(part), part) if part else b""
                continue
            if position:
                writer.write(unsent)
                unsent = b""
            if not await _wait(part, reader):
                closed_early.set()
                return False
        writer.write(unsent if response.cut else unsent + b"0\r\n\r\n")
        await writer.drain()
        return not response.cut

    def _respond(self, request, path):
        if path not in (_GROQ_PATH, _OPENAI_PATH):
            return fail(404, "unknown_url")
        step = self._steps.popleft() if self._steps else self.default
        try:
            while callable(step):
                step = step(request)
            if isinstance(step, _Response):
                return step
            finish = step.finish or ("tool_calls" if step.calls else "stop")
            if request.get("stream"):
                return _streamed(step, finish, request, path)
            return _plain(step, finish)
        except Exception as error:  # noqa: BLE001 - raised again when the block ends.
            self._faults.append(error)
            return fail(400, "step_raised")


async def _wait(part, reader):
    """Wait out a Pause or a number of seconds. False if the client hung up meanwhile."""
    if isinstance(part, Pause):
        part.reached.set()
        while not (part.released.is_set() or reader.at_eof() or reader.exception()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    else:
        await asyncio.sleep(part)
    return not (reader.at_eof() or reader.exception())
