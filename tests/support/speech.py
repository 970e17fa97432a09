"""A speech provider on loopback, which answers as Groq or as OpenAI would."""

from dataclasses import dataclass, field

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.agents import edit

VOICE = {"policies/grants.csv": edit("# p, FIELD_AGENT, @voice", "p, FIELD_AGENT, @voice")}


@dataclass
class Speech:
    url: str = ""
    answer: tuple = 200, {"text": " Show my profile."}
    received: list = field(default_factory=list)

    async def handle(self, request):
        form = await request.post()
        file, key = form["file"], request.headers.get("Authorization")
        self.received.append((request.path, key, form["model"], file.filename, file.file.read()))
        return web.json_response(self.answer[1], status=self.answer[0])


@pytest.fixture
async def speech():
    provider, app = Speech(), web.Application()
    app.router.add_post("/{base:.*}/audio/transcriptions", provider.handle)
    async with TestServer(app) as server:
        provider.url = str(server.make_url("")).rstrip("/")
        yield provider
