"""A gateway on scratch data. Its settings are made here, and none comes from the environment."""

import asyncio
import secrets
import shlex
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

import uvicorn
from starlette.types import ASGIApp

from doorward.gateway.backends.external.settings import variable
from doorward.gateway.cli.demo_data import seed_once
from doorward.gateway.cli.fuzz.stand_in import NAME, planted, sample, stand_in
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.claims import declared, implied_org
from doorward.gateway.infra.keys import SECRET_KEY
from doorward.gateway.infra.settings import Settings, load_settings
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.files.identity import Identity, Issuer
from doorward.gateway.policy.files.limits import Rate
from doorward.gateway.server.app import create_app
from doorward.gateway.server.assembly import Gateway
from doorward.tools import Pack

_JWT_SECRET = "DOORWARD_JWT_SECRET"  # noqa: S105 - the name of a variable
_NO_LIMIT = 1_000_000
_SHORTEST = 8
"""A shorter protected value could turn up in an answer by chance."""


@dataclass(frozen=True)
class Login:
    user: str
    bearer: str
    hidden: set[str]
    """The protected values that this user may never see."""


@dataclass(frozen=True)
class Scratch:
    gateway: Gateway
    url: str
    schema: dict[str, Any]

    async def log_in(self, role: str) -> Login | None:
        """Returns None if the pack has no demo user with this role."""
        gateway = self.gateway
        claims: dict[str, object] = {}
        users = list(gateway.pack.demo.users) if gateway.pack.demo else []
        if gateway.pack.is_empty:
            claims = {name: sample(of) for name, of in declared(gateway.policy).items()}
            claims["roles"] = [role]
            users = [NAME]
        for user in users:
            token = gateway.tokens.issue(user, timedelta(days=7), claims=claims)
            if not gateway.pack.is_empty and not await gateway.callers.find(user, "api", None):
                continue
            caller = await gateway.callers.of_token(token, "api", None)
            if role in caller.principal.assigned_roles:
                return Login(user=user, bearer=f"Bearer {token}", hidden=await self._hidden(caller))
        return None

    async def _hidden(self, caller: Caller) -> set[str]:
        """Values of a class that no rule reveals to the caller, or of another organisation."""
        own_org = str(caller.principal.org_id)
        hidden = set()
        revealed = set()
        async for value, field_class, org_id in self._protected():
            if field_class in caller.reveals and org_id in (None, own_org):
                revealed.add(value)
            elif len(value) >= _SHORTEST:
                hidden.add(value)
        return hidden - revealed

    async def _protected(self) -> AsyncIterator[tuple[str, str, str | None]]:
        """Each protected text in the scratch data, with its class and its organisation, if any."""
        fields = self.gateway.policy.fields
        for value, field_class in planted(self.gateway.policy).items():
            yield value, field_class, None
        for row_type in self.gateway.pack.rows:
            async with self.gateway.database.read() as db:
                rows = (await db.execute(row_type.table.select())).mappings().all()
            for row in rows:
                org_id = str(row["org_id"]) if "org_id" in row else None
                for column, text in row.items():
                    if not isinstance(text, str):
                        continue
                    if of_column := fields.by_column.get(f"{row_type.name}.{column}"):
                        yield text, of_column, org_id
                        continue
                    for found in fields.detection.finditer(text):
                        yield found.text, fields.by_kind[found.kind], org_id


@asynccontextmanager
async def scratch_gateway(policy: Policy, pack: Pack, folder: Path) -> AsyncIterator[Scratch]:
    """Serves the policy on loopback, with a new SQLite database in `folder`."""
    async with _serving(stand_in(policy)) as stand_in_url:
        settings = _settings(policy, folder, stand_in_url)
        gateway = Gateway(settings, pack, _for_fuzzing(policy), demo=False)
        try:
            await migrate(gateway.database, pack)
            if pack.demo:
                await seed_once(gateway.database, pack)
        except BaseException:
            await gateway.close()
            raise
        app = create_app(gateway)
        async with _serving(app) as url:
            yield Scratch(gateway=gateway, url=url, schema=app.openapi())


def _for_fuzzing(policy: Policy) -> Policy:
    """The policy with no rate limits, and with one local issuer, so that no keys are fetched."""
    issuer = Issuer.model_validate(
        {
            "issuer": "doorward-fuzz",
            "audience": "doorward",
            "algorithms": ["HS256"],
            "secret_env": _JWT_SECRET,
            "local": True,
        }
    )
    if policy.pack.is_empty:
        org_id = implied_org(policy.identity.issuers[0])
        issuer = issuer.model_copy(update={"organisations": (org_id,)})
    rates = policy.limits.default.model_copy(update=dict.fromkeys(get_args(Rate), _NO_LIMIT))
    limits = policy.limits.model_copy(update={"default": rates, "roles": {}})
    return replace(policy, identity=Identity(issuers=(issuer,)), limits=limits)


def _settings(policy: Policy, folder: Path, stand_in_url: str) -> Settings:
    variables = {
        SECRET_KEY: secrets.token_urlsafe(36),
        _JWT_SECRET: secrets.token_urlsafe(36),
        "DOORWARD_DATA_DIR": str(folder),
        "DOORWARD_EMBEDDING_DIR": str(folder),  # It holds no model, and so none is downloaded.
        "DOORWARD_MODEL": "stand-in",
        "DOORWARD_MODEL_URL": f"{stand_in_url}/model",
        "DOORWARD_VOICE_URL": f"{stand_in_url}/model",
    }
    service_url = f"{stand_in_url}/service"
    servers: dict[str, set[str]] = {}
    headers: dict[str, set[str]] = {}
    for tool in policy.pack.tools:
        if not isinstance(tool, OutsideTool) or tool.via == "client":
            continue
        variables[variable(tool.service, "URL")] = service_url
        variables[variable(tool.service, "SIGNING_KEY")] = secrets.token_urlsafe(36)
        if operation := tool.pin.operation:
            if operation.server:
                servers.setdefault(tool.service, set()).add(f"{operation.server}={service_url}")
            required = (f"{name.lower()}={NAME}" for name in operation.required_headers)
            headers.setdefault(tool.service, set()).update(required)
    for service, pairs in servers.items():
        variables[variable(service, "SERVERS")] = " ".join(pairs)
    for service, pairs in headers.items():
        variables[variable(service, "HEADERS")] = shlex.join(pairs)
    return load_settings(variables)


@asynccontextmanager
async def _serving(app: ASGIApp) -> AsyncIterator[str]:
    """Runs an application on this event loop, and gives its URL."""
    config = uvicorn.Config(app, log_config=None, log_level="error", proxy_headers=False)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext  # type: ignore[method-assign, assignment]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(server.serve([listener]))
        try:
            while not (server.started or task.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await task
