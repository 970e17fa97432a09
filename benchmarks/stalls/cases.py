"""The costliest requests that are known, by group. Each is a function of the user who sends it."""

import json
import secrets
from contextlib import suppress
from functools import partial

from benchmarks.processes import expect
from benchmarks.stalls.shapes import ANSWERS, FULL, TEXTS

_CLIENT_TOOLS = [{"type": "function", "function": {"name": "by_client"}}]
_NEAR_MISS = "a" * 60 + "!"


def warm_up(user):
    """Calls each route once with a small input, since a first use loads modules."""
    small = {"shape": "365 short lists"}
    user.mcp("by_mcp", small)
    user.chat(_order("by_api", small))
    user.complete([_asked("Hello")])
    _confirmed(user, {"text": "Hello"})
    _call_ended(user, "Hello")


def by_group():
    texts = {name: make(FULL) for name, make in TEXTS.items()}
    return {
        "Bodies": _bodies(),
        "Arguments and previews": _arguments(texts),
        "Answers of an API": {name: partial(_read, "by_api", name) for name in ANSWERS}
        | {"rows that policy filters": partial(_read, "rows_by_api", "rows")},
        "Answers of an MCP server": {
            name: partial(_read, "by_mcp", name) for name in ("rows", "tiny lists", "digits")
        },
        "Answers for a model": {name: partial(_read_in_chat, name) for name in ANSWERS},
        "Answers to a typed command": {name: partial(_typed, name) for name in ANSWERS},
        "Calls over /mcp": {name: partial(_over_mcp, name) for name in ANSWERS}
        | {"100,000 arguments": lambda user: user.mcp("save", {"words": ["a"] * 99_000})},
        "Histories": {name: partial(_history, text) for name, text in texts.items()}
        | {"arguments sought in a history": partial(_sought, texts["digits"])},
        "Results of a client's tools": {
            f"{name}, in {count}": partial(_client_results, text, count)
            for name, text in texts.items()
            for count in (1, 320)
        },
        "Replies of a model": {
            f"{name}, {'streamed' if stream else 'whole'}": partial(_reply, name, stream)
            for name in TEXTS
            for stream in (False, True)
        },
        "Webhooks": {
            name: partial(_call_ended, transcript=text[:60_000]) for name, text in texts.items()
        },
    }


def _bodies():
    def parts(count, part, status):
        messages = [{"role": "user", "content": [part] * count}, _asked("Hello")]
        return lambda user: user.complete(messages, status)

    calls = [{"role": "assistant", "tool_calls": [{}] * 100}] * 190
    keys = dict.fromkeys((f"{n:x}" for n in range(10_000)), 0)
    return {
        "340,000 empty parts": parts(340_000, {}, 413),
        "19,000 empty parts": parts(19_000, {}, 422),
        "19,000 short parts": parts(19_000, {"type": "text", "text": "a"}, 200),
        "99,000 wrong parts": parts(99_000, 1, 422),
        "19,000 tool calls": lambda user: user.complete([*calls, _asked("Hello")]),
        "10,000 unknown keys": lambda user: user.tool("get_all_properties", keys, 422),
        "a header of 30 MB": _long_header,
        "a recording of 25 MB": _recording,
    }


def _long_header(user):
    with suppress(ConnectionError):  # The refusal may come while it is still being sent.
        user.post("/api/v1/tools/save", {}, 400, {"X-Note": "a" * 30_000_000})


def _recording(user):
    user.post("/api/v1/chatbot/audio", bytes(25_000_000), headers={"Content-Type": "audio/wav"})


def _arguments(texts):
    def refused(**arguments):
        return lambda user: user.tool("save", arguments, 422)

    things = [{"id": n, "name": f"Thing {n}"} for n in range(19_000)]
    return {
        "19,000 unique objects": partial(_confirmed, arguments={"things": things}),
        "99,000 words": partial(_confirmed, arguments={"words": ["roof"] * 99_000}),
        "99,000 wrong words": refused(words=[1] * 99_000),
        "a backtracking pattern": refused(code=_NEAR_MISS),
        "a backtracking pattern of keys": refused(labels={_NEAR_MISS: ""}),
        "a slow pattern on a long text": refused(mail=texts["one word"]),
        "a list of long proposals": partial(_listed, texts["one word"]),
    } | {name: partial(_confirmed, arguments={"text": text}) for name, text in texts.items()}


def _confirmed(user, arguments):
    proposal = json.loads(user.tool("save", arguments, 202))["pending_action"]
    answer = user.post(f"/api/v1/actions/{proposal['id']}/confirm", b"")
    expect(b'"outcome":"allowed"' in answer, "the write to run", answer[:500])


def _listed(text, user):
    for _ in range(20):
        user.tool("save", {"text": text}, 202)
    user.post("/api/v1/actions", b"", method="GET")


def _asked(text):
    return {"role": "user", "content": text}


def _order(tool, arguments, times=1):
    return f"call {times} {tool} {json.dumps(arguments, separators=(',', ':'))}"


def _allowed(answer):
    expect(b'"reason":"granted"' in answer, "the call to run", answer[-1000:])


def _read(tool, shape, user):
    user.tool(tool, {"shape": shape})


def _read_in_chat(shape, user):
    _allowed(user.chat(_order("by_api", {"shape": shape})))


def _typed(shape, user):
    _allowed(user.chat(f'/by_api shape="{shape}"'))


def _over_mcp(shape, user):
    user.mcp("by_api", {"shape": shape})


def _pieces(text, count):
    size = 900_000 // count  # The rest of the body needs room too.
    return [text[number * size : (number + 1) * size] for number in range(count)]


def _history(text, user):
    roles = ("user", "assistant") * 499
    history = [{"role": r, "content": p} for r, p in zip(roles, _pieces(text, 998), strict=True)]
    user.complete([{"role": "system", "content": text[:16_000]}, *history, _asked("Hello")])
    user.complete([*history, _asked(text[:90_000])], model="doorward-plain")
    user.chat("Hello", conversation_history=history)


def _sought(text, user):
    """A call whose arguments nearly match the user's text in many places."""
    words = [f"{number:03}" for number in range(1000)]
    user.complete([_asked(text), _asked(_order("save", {"words": words}, times=4))])


def _client_results(text, count, user):
    pieces = iter(_pieces(text, count))
    order = _asked(_order("by_client", {"shape": "any"}, times=min(count, 32)))
    history = []
    for _ in range(max(1, count // 32)):
        said = json.loads(user.complete([order], tools=_CLIENT_TOOLS))["choices"][0]["message"]
        history += [order, said]
        for call in said["tool_calls"]:
            history.append({"role": "tool", "tool_call_id": call["id"], "content": next(pieces)})
    user.complete(history, tools=_CLIENT_TOOLS)


def _reply(text, stream, user):
    """A reply that follows untrusted history, so that the gateway checks its links too."""
    history = [_asked("Hello"), {"role": "assistant", "content": "Hello."}]
    user.chat(f"say {text}", stream=stream, conversation_history=history)


def _call_ended(user, transcript):
    event = {"id": secrets.token_hex(8), "organisation": 1, "contact": "+19725550110"}
    user.webhook("call-ended", event | {"transcript": transcript})
