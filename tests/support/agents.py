"""For tests of agents: a mail server, signed webhooks, and following a run."""

import base64
import hmac
import json
import re
import time
from dataclasses import dataclass, replace
from email import message_from_bytes, policy
from functools import cache
from uuid import uuid4

import pytest
from aiosmtpd.controller import Controller

from tests.support import servers
from tests.support.world import World, eventually

AGENTS, LIMITS = "policies/agents.yaml", "policies/limits.yaml"
SECRET = "whsec_" + base64.b64encode(b"w" * 32).decode()
JOHN, MARIA = 10, 11
PHONES = {JOHN: "+19725550110", MARIA: "+19725550111"}
ENDED = ("done", "failed", "cancelled", "expired", "drained")
one_database = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


@cache
def edit(*pairs):
    """A change for `copy_policy` that replaces the first of each text. Equal ones load once."""

    def change(text):
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            assert old in text
            text = text.replace(old, new, 1)
        return text

    return change


SCHEDULING = {AGENTS: edit("schedules: 0", "schedules: 2")}
EVERY_OPT_IN = {
    AGENTS: edit(
        *("schedules: 0", "schedules: 2", "learns: false", "learns: true"),
        *("sms: suggest", "sms: autonomous"),
    )
}


class Mailbox(Controller):
    """An SMTP server on loopback. `answer` may be replaced by an async function."""

    def __init__(self, **options):
        super().__init__(self, hostname="127.0.0.1", port=servers.free_port(), **options)
        self.received, self.answer = [], None
        self.env = {
            "DOORWARD_SMTP_URL": f"smtp://127.0.0.1:{self.port}",
            "DOORWARD_MAIL_FROM": "LynkedUp <desk@lynkedup.example>",
        }

    async def handle_DATA(self, server, _session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        self.received.append((envelope.rcpt_tos, message))
        return await self.answer(server) if self.answer else "250 OK"

    @property
    def texts(self):
        return [(*to, message.get_content().strip()) for to, message in self.received]


@pytest.fixture
def mailbox():
    server = Mailbox()
    server.start()
    yield server
    server.stop()


def signed(body, at=None, secret=SECRET):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    name, at = uuid4().hex, str(at or int(time.time()))
    digest = hmac.digest(base64.b64decode(secret[6:]), f"{name}.{at}.".encode() + data, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    headers = {"webhook-id": name, "webhook-timestamp": at, "webhook-signature": signature}
    return {"content": data, "headers": headers}


@dataclass
class Staff:
    """A world, as one person sees its inbox."""

    world: World
    user: str = "agent"

    def of(self, user):
        return replace(self, user=user)

    async def post(self, path, status=200, **body):
        response = await self.world.request(self.user, "POST", f"/api/v1/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    async def get(self, path, status=200):
        response = await self.world.request(self.user, "GET", f"/api/v1/{path}")
        assert response.status_code == status, response.text
        return response.json()

    async def items(self, path="inbox"):
        return (await self.get(path))["items"]

    async def until(self, run_id, *states):
        """The run, once it is in one of the states: by default, once it waits or has ended."""
        states = states or ("waiting", "sleeping", *ENDED)

        async def reached():
            ((state,),) = await self.world.sql(
                "select state from doorward_runs where id = :id", id=run_id
            )
            assert state in states or state not in ENDED, await self.get(f"runs/{run_id}")
            return state in states

        await eventually(reached)
        return await self.get(f"runs/{run_id}")

    async def give(self, *steps, agent="front_desk", contact=JOHN, **order):
        """Start a run in which the model takes these steps, and follow it until it pauses."""
        self.world.model.script(*steps)
        order = order if "template" in order else {"prompt": "See to it.", **order}
        return await self.until(
            (await self.post("runs", 201, agent=agent, contact=contact, **order))["id"]
        )

    async def deliver(self, event, **body):
        body = {"id": uuid4().hex, "organisation": 1, "contact": PHONES[JOHN], **body}
        return await self.world.http.post(f"/api/v1/webhooks/{event}", **signed(body))

    async def text(self, text, *steps, **fields):
        self.world.model.script(*steps)
        response = await self.deliver("message", text=text, **{"channel": "sms", **fields})
        assert response.status_code == 202, response.text
        return await self.until(*response.json()["runs"])

    async def settle(self, how, *steps, status=200, **body):
        """Settle the one request that waits, and follow its run."""
        self.world.model.script(*steps)
        (request,) = [one for one in await self.items() if one["kind"] != "escalation"]
        await self.post(f"inbox/{request['id']}/{how}", status, **body)
        return await self.until(request["run_id"])

    async def delivered(self):
        async def settled():
            return not await self.world.sql(
                "select 1 from doorward_outbox where state in ('queued', 'sending')"
            )

        await eventually(settled)
        return (await self.items("outbox"))[::-1]

    async def calls(self, run):
        """The tool and the reason of each call that the trail has for a run."""
        records = await self.world.audit("tool.call")
        return [(r["tool"], r["reason"]) for r in records if r.get("run") == run["id"]]

    def offered(self):
        return {tool["function"]["name"] for tool in self.world.model.requests[-1]["tools"]}

    def revise(self, policy):
        """As a reload does, without the seconds that vetting takes."""
        live = self.world.gateway.live
        live.callers = replace(live.callers, policy=policy)


def said(run, kind):
    return [event["text"] for event in run["timeline"] if event["kind"] == kind]


def found_in(request, pattern):
    return re.search(pattern, json.dumps(request["messages"]))[1]


@pytest.fixture
def new_staff(new_world):
    async def make(policy=None, env=None):
        variables = {"DOORWARD_WEBHOOK_SECRET": SECRET, **(env or {})}
        return Staff(await new_world(policy=policy, env=variables))

    return make


@pytest.fixture
async def staff(new_staff):
    return await new_staff()
