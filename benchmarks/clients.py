"""One user's conversation with each kind of server. Every answer is checked."""

import json
import time
from http.client import HTTPConnection

from benchmarks import script
from benchmarks.processes import expect


class Client:
    def __init__(self, server, token=""):
        self._connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.first_word = None
        """Seconds from the latest request to its first streamed word."""

    def close(self):
        self._connection.close()

    def json(self, path, body=None):
        return json.load(self._send(path, body))

    def _send(self, path, body):
        encoded = None if body is None else json.dumps(body).encode()
        self._sent = time.perf_counter()
        self.first_word = None
        self._connection.request("POST" if encoded else "GET", path, encoded, self._headers)
        response = self._connection.getresponse()
        if response.status != 200:
            expect(False, f"200 from {path}", f"{response.status} {response.read()}")
        return response

    def _events(self, path, body):
        for line in self._send(path, body):
            if line.startswith(b"data:") and line[5:].strip() != b"[DONE]":
                yield json.loads(line[5:])

    def _heard(self, text):
        if self.first_word is None and text.strip():
            self.first_word = time.perf_counter() - self._sent
        return text

    def _complete(self, body):
        """The text, the tool calls, and what the gateway adds."""
        path = "/v1/chat/completions"
        body = {"model": "scripted", **body}
        text = ""
        calls = []
        account = {}
        for part in self._events(path, body) if body["stream"] else [self.json(path, body)]:
            expect("choices" in part, "a completion", part)
            account = part.get("doorward", account)
            for choice in part["choices"]:
                said = choice["delta" if body["stream"] else "message"]
                text += self._heard(said.get("content") or "")
                calls += said.get("tool_calls") or []
        return text, calls, account


def _check(message, reply, calls):
    expect(reply == script.reply_to(message), "the scripted reply", reply)
    wanted = [(call[0], "allowed")] if (call := script.call_for(message)) else []
    expect([(c["tool"], c["outcome"]) for c in calls] == wanted, wanted, calls)


class Native(Client):
    """A client of the native route, where the gateway stores the conversation."""

    _id = None

    def turn(self, message, stream=False):
        path = "/api/v1/chatbot/message"
        body = {"message": message, "conversation_id": self._id, "stream": stream}
        if stream:
            text = ""
            for answer in self._events(path, body):
                text += self._heard(answer.get("text", ""))
            expect(answer.get("reply") == text, "the deltas to add up to the reply", answer)
        else:
            answer = self.json(path, body)
        _check(message, answer["reply"], answer["calls"])
        self._id = answer["conversation_id"]

    def confirm(self, command, receipt):
        """Types a command that writes, and says yes to its proposal."""
        path = "/api/v1/chatbot/message"
        proposed = self.json(path, {"message": command, "conversation_id": self._id})
        expect(proposed["pending_action"], "a proposal", proposed)
        self._id = proposed["conversation_id"]
        answer = self.json(path, {"message": "yes", "conversation_id": self._id})
        expect(receipt in answer["reply"], receipt, answer)


class OpenAI(Client):
    """An OpenAI client, which keeps the history. The gateway adds the prompt and the tools."""

    _history = ()

    def turn(self, message, stream=False):
        messages = [*self._history, {"role": "user", "content": message}]
        reply, _, account = self._complete({"messages": messages, "stream": stream})
        _check(message, reply, account["calls"])
        self._history = [*messages, {"role": "assistant", "content": reply}]


class RunsTool(Client):
    """An OpenAI client that runs a tool of its own in each turn. A turn is two requests."""

    _history = ()

    def turn(self, message, stream=False):
        message = f"{script.IN_CLIENT} {message}"
        messages = [*self._history, {"role": "user", "content": message}]
        tools = [{"type": "function", "function": {"name": script.CLIENT_TOOL}}]
        body = {"messages": messages, "tools": tools, "stream": stream}
        _, calls, account = self._complete(body)
        expect(calls, "a call for the client", account)
        exchange = [
            {"role": "assistant", "content": "", "tool_calls": calls},
            {"role": "tool", "tool_call_id": calls[0]["id"], "content": script.CLIENT_RESULT},
        ]
        reply, _, _ = self._complete(body | {"messages": messages + exchange})
        _check(message, reply, account["calls"])
        self._history = [*messages, {"role": "assistant", "content": reply}]


class Responses(Client):
    """A client of the Responses route, which continues the response that the gateway stored."""

    _id = None

    def turn(self, message, stream=False):
        path = "/v1/responses"
        body = {"input": message, "previous_response_id": self._id, "stream": stream}
        if stream:
            reply = ""
            for event in self._events(path, body):
                if event["type"] == "response.output_text.delta":
                    reply += self._heard(event["delta"])
            expect(event["type"] == "response.completed", "a completed response", event)
            response = event["response"]
        else:
            response = self.json(path, body)
            reply = response["output"][0]["content"][0]["text"]
        _check(message, reply, response["doorward"]["calls"])
        self._id = response["id"]


class Messages(Client):
    """An Anthropic client, which keeps the history."""

    _history = ()

    def turn(self, message, stream=False):
        path = "/v1/messages"
        messages = [*self._history, {"role": "user", "content": message}]
        body = {"model": "scripted", "max_tokens": 1024, "messages": messages, "stream": stream}
        if stream:
            reply = ""
            for event in self._events(path, body):
                if event["type"] == "content_block_delta":
                    reply += self._heard(event["delta"]["text"])
                elif event["type"] == "message_delta":
                    answer = event
        else:
            answer = self.json(path, body)
            reply = answer["content"][0]["text"]
        _check(message, reply, answer["doorward"]["calls"])
        self._history = [*messages, {"role": "assistant", "content": reply}]


class Bare(Client):
    """A client of the proxy or the model. It sends what the gateway sent to the model."""

    def __init__(self, seen, server, token=""):
        super().__init__(server, token)
        self._seen = seen
        self._history = [{"role": "system", "content": seen["system"]}]

    def turn(self, message, stream=False):
        messages = [*self._history, {"role": "user", "content": message}]
        body = {"messages": messages, "tools": self._seen["tools"], "stream": stream}
        reply, calls, _ = self._complete(body)
        names = [call["function"]["name"] for call in calls]
        if names:
            result = self._seen["results"].get(names[0], "{}")
            exchange = [
                {"role": "assistant", "content": "", "tool_calls": calls},
                {"role": "tool", "tool_call_id": calls[0]["id"], "content": result},
            ]
            reply, _, _ = self._complete(body | {"messages": messages + exchange})
        _check(message, reply, [{"tool": name, "outcome": "allowed"} for name in names])
        self._history = [*messages, {"role": "assistant", "content": reply}]
