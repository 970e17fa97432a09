"""A seeded gateway on loopback, with a scripted model behind the real Groq SDK.

`world` is a fresh one for each test, on each kind of database. `await new_world(...)` makes one
with other settings, policy or pack. A user is "agent", "owner" and so on, or a whole address.
"""

import asyncio
import json
import re
import shutil
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import httpx
import pytest
from sqlalchemy import text

from doorward.gateway.cli.demo_data import seed_once
from doorward.gateway.cli.fuzz.loopback import serving
from doorward.gateway.infra.settings import load_settings, packaged_policy
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.vetting import vet
from doorward.gateway.server.app import create_app
from doorward.gateway.server.assembly import Gateway
from tests.support import office as office_pack
from tests.support import servers
from tests.support.policies import load_policy
from tests.support.scripted import ScriptedModel

SECRETS = {"DOORWARD_SECRET_KEY": "k" * 40, "DOORWARD_JWT_SECRET": "j" * 64}
NO_LIMITS = """
default: {messages_per_minute: 1000000, messages_per_day: 1000000, calls_per_minute: 1000000}
"""
_SHIPPED_LIMITS = (packaged_policy() / "policies/limits.yaml").read_text()
LIMITS_OF_ANY_PACK = _SHIPPED_LIMITS.partition("# Totals")[0]
_SHIPPED_TOTALS = _SHIPPED_LIMITS.removeprefix(LIMITS_OF_ANY_PACK)


@dataclass
class World:
    gateway: Gateway
    http: httpx.AsyncClient
    model: ScriptedModel
    url: str
    database_url: str

    def token(self, user):
        email = user if "@" in user else f"{user}@lynkedup.example"
        return self.gateway.tokens.issue(email, timedelta(hours=1))

    def headers(self, user):
        return {"Authorization": f"Bearer {self.token(user)}"}

    async def request(self, user, method, path, **options):
        headers = self.headers(user) | options.pop("headers", {})
        return await self.http.request(method, path, headers=headers, **options)

    async def call(self, user, tool, /, **arguments):
        return await self.request(user, "POST", f"/api/v1/tools/{tool}", json=arguments)

    async def read(self, user, tool, /, **arguments):
        return _ok(await self.call(user, tool, **arguments))["result"]

    async def propose(self, user, tool, /, **arguments):
        return _ok(await self.call(user, tool, **arguments), 202)["pending_action"]

    async def settle(self, user, pending, how="confirm"):
        return await self.request(user, "POST", f"/api/v1/actions/{pending['id']}/{how}")

    async def write(self, user, tool, /, **arguments):
        pending = await self.propose(user, tool, **arguments)
        return _ok(await self.settle(user, pending))["result"]

    async def send(self, user, message, **fields):
        body = {"message": message, **fields}
        return await self.request(user, "POST", "/api/v1/chatbot/message", json=body)

    async def chat(self, user, message, *steps, **fields):
        """The answer to a message, to which the model takes these steps."""
        self.model.script(*steps)
        response = await self.send(user, message, **fields)
        if not fields.get("stream"):
            return _ok(response)
        *earlier, (last, answer) = events(response)
        assert last == "done", answer
        assert "".join(e["text"] for name, e in earlier if name == "delta") == answer["reply"]
        assert [e for name, e in earlier if name == "call"] == answer["calls"]
        return answer

    async def sql(self, statement, **values):
        """Unscoped, and committed."""
        async with self.gateway.database.write() as db:
            result = await db.execute(text(statement), values)
            return result.all() if result.returns_rows else None

    async def audit(self, action="%"):
        """The records of an action, each with the fields of its `new_value` merged in."""
        rows = await self.sql(
            "select * from audit_logs where action like :a order by seq", a=action
        )
        return [dict(row._mapping) | json.loads(row.new_value) for row in rows]

    async def rows(self):
        """Every row of the pack, by table, to compare before and after."""
        async with self.gateway.database.read() as db:
            return {
                row.table.name: (await db.execute(row.table.select().order_by(row.key))).all()
                for row in self.gateway.pack.rows
            }

    def sent(self):
        """All that the provider has received, as text."""
        return json.dumps(self.model.requests, ensure_ascii=False)

    def sent_but_placeholders(self):
        """Their letters are random, and can spell any short word."""
        return re.sub(r"\{\{\w+:[a-z]{8}\}\}", "{{}}", self.sent())


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream"), response.text
    blocks = (block.split("\n") for block in response.text.strip().split("\n\n"))
    return [(name[len("event: ") :], json.loads(data[len("data: ") :])) for name, data in blocks]


async def eventually(condition, seconds=60):
    """Wait until an async function gives something true, and return that."""
    async with asyncio.timeout(seconds):
        while not (found := await condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return found


def _ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def copy_policy(folder, changes=None, *, own=None):
    """The shipped policy without cases or invariants, under a pack's `own` files and `changes`.

    `changes` has for a file its new text, or a function of the old.
    """
    folder.mkdir(exist_ok=True)
    skipped = shutil.ignore_patterns("tests", "invariants.*", "*.py", "__pycache__", "migrations")
    shutil.copytree(packaged_policy() / "policies", folder / "policies", ignore=skipped)
    for name in ("policies.polar", "model.conf"):
        shutil.copy(packaged_policy() / name, folder)
    if own:
        (folder / "policies/agents.yaml").unlink()
        (folder / "policies/pages.yaml").unlink()
        (folder / "policies/limits.yaml").write_text(LIMITS_OF_ANY_PACK)
        shutil.copytree(own, folder, ignore=skipped, dirs_exist_ok=True)
    for name, change in (changes or {}).items():
        old = (folder / name).read_text() if callable(change) else None
        new = change(old) if callable(change) else change
        assert new != old, f"the change to {name} changed nothing"
        if name == "policies/limits.yaml" and not own and "totals:" not in new:
            new += "\n" + _SHIPPED_TOTALS  # The shipped rules read them.
        (folder / name).write_text(new)
    return folder


@pytest.fixture(scope="session")
def shipped_pack():
    return load_settings({}).load_pack()


@pytest.fixture(scope="session")
def policy_of(tmp_path_factory):
    """`policy_of(pack, changes)` gives a vetted policy. Equal files are vetted only once."""
    by_changes = {}
    by_revision = {}

    def load(pack, changes=None):
        key = pack.name, *(changes or {}).items()
        if key not in by_changes:
            own = office_pack.FOLDER if pack.name == "office" else None
            texts = read_folder(copy_policy(tmp_path_factory.mktemp("policy"), changes, own=own))
            if (pack, texts.revision) not in by_revision:
                by_revision[pack, texts.revision] = vet(texts, pack)
            by_changes[key] = by_revision[pack, texts.revision]
        return by_changes[key]

    return load


@pytest.fixture(scope="session")
def database_templates():
    """URLs by backend and pack. They outlive `seeded`, which is made anew for each backend."""
    return {}


@pytest.fixture(scope="session")
def seeded(new_database, backend, database_templates):
    """`await seeded(pack)` gives the URL of a new, migrated database with the pack's demo data."""

    async def copy(pack):
        key = backend, pack.name
        if key not in database_templates:
            url = await new_database()
            database = Database(url)
            await migrate(database, pack)
            if pack.demo:
                await seed_once(database, pack)
            await database.close()
            database_templates[key] = url
        return await new_database(database_templates[key])

    return copy


async def drop(database_url):
    """Dropping is quick while the files are still in memory, and slow for hundreds at the end."""
    if database_url.startswith("postgresql"):
        server, name = database_url.rsplit("/", 1)
        await servers.administer(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def scripted_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
async def new_world(request, seeded, policy_of, scripted_model):
    scripted_model.reset()
    stack = AsyncExitStack()

    async def make(*, policy=None, pack=None, env=None, like=None, demo=False, folder=None):
        """`policy` holds changes for `copy_policy`. `like` is a world whose database to share.

        With a `folder`, the gateway runs the policy in it and follows its changes.
        """
        pack = pack or (like.gateway.pack if like else request.getfixturevalue("shipped_pack"))
        database_url = like.database_url if like else await seeded(pack)
        if not like:
            stack.push_async_callback(drop, database_url)
        groq = {"GROQ_API_KEY": "key", "GROQ_BASE_URL": scripted_model.url}
        variables = SECRETS | groq | {"DOORWARD_DATABASE_URL": database_url} | (env or {})
        loaded = load_policy(folder, pack) if folder else policy_of(pack, policy)
        gateway = Gateway(load_settings(variables), pack, loaded, demo=demo, folder=folder)
        url = await stack.enter_async_context(serving(create_app(gateway)))
        http = httpx.AsyncClient(base_url=url, timeout=60, verify=False, trust_env=False)
        await stack.enter_async_context(http)
        return World(gateway, http, scripted_model, url, database_url)

    async with stack:
        yield make


@pytest.fixture
async def world(new_world):
    return await new_world()


@pytest.fixture
def new_office(new_world):
    return partial(new_world, pack=office_pack.pack)


@pytest.fixture
async def office(new_office):
    """Like `world`, on the small pack. Its users are "ann", "bob", "eve" and "rex"."""
    return await new_office()
