"""A gateway on scratch data. Its settings are made here, and none comes from the environment."""

import secrets
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Table, insert, select
from sqlalchemy.orm import class_mapper

from doorward.gateway.backends.external.settings import variable
from doorward.gateway.cli.demo_data import seed_once
from doorward.gateway.cli.fuzz.loopback import serving
from doorward.gateway.cli.fuzz.planted import NAME, planted, sample
from doorward.gateway.cli.fuzz.scratch_database import create_database
from doorward.gateway.cli.fuzz.scratch_policy import JWT_SECRET
from doorward.gateway.cli.fuzz.stand_in import StandInEmbedder, stand_in
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.claims import declared, implied_org
from doorward.gateway.infra.keys import SECRET_KEY
from doorward.gateway.infra.settings import Settings, load_settings
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.server.app import create_app
from doorward.gateway.server.assembly import Gateway
from doorward.tools import Pack, People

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
        """Returns None if the pack has no demo user with this role, and no way to add a user."""
        gateway = self.gateway
        pack = gateway.pack
        if pack.is_empty:
            claims = {name: sample(of) for name, of in declared(gateway.policy).items()}
            return await self._log_in_as(NAME, claims | {"roles": [role]})
        for user in pack.demo.users if pack.demo else ():
            caller = await gateway.callers.find(user, "api", None)
            if caller and role in caller.principal.assigned_roles:
                return await self._log_in_as(user, {})
        if pack.people is None:
            return None
        return await self._log_in_as(await self._add_user(pack.people, role), {})

    async def _log_in_as(self, user: str, claims: dict[str, object]) -> Login:
        token = self.gateway.tokens.issue(user, timedelta(days=7), claims=claims)
        caller = await self.gateway.callers.of_token(token, "api", None)
        return Login(user=user, bearer=f"Bearer {token}", hidden=await self._hidden(caller))

    async def _add_user(self, people: People, role: str) -> str:
        """Adds a user with the role to the first organisation, and returns their address."""
        email = "fuzz@doorward.example"
        organisations = class_mapper(people.organisation).local_table
        async with self.gateway.database.write() as db:

            async def add(model: type, **values: object) -> object:
                table = cast(Table, class_mapper(model).local_table)
                return await db.scalar(insert(table).values(values).returning(table.c.id))

            org_id = await db.scalar(select(organisations.c.id).order_by(organisations.c.id))
            if org_id is None:
                org_id = await add(people.organisation, name=NAME, timezone="UTC")
            user_id = await add(people.user, org_id=org_id, name=NAME, email=email, suspended=False)
            await add(people.role, org_id=org_id, user_id=user_id, role=role)
        return email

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
    """Serves a policy on loopback, with new SQLite databases in `folder`.

    The policy is one that `scratch_policy` gave.
    """
    org_id = implied_org(policy.identity.issuers[0])
    for service, database in policy.databases.items():
        create_database(_database_file(folder, service), policy, database, org_id)
    async with serving(stand_in(policy)) as stand_in_url:
        settings = _settings(policy, folder, stand_in_url)
        gateway = Gateway(settings, pack, policy, demo=False)
        gateway.indexer.embedder = StandInEmbedder(settings)
        try:
            await migrate(gateway.database, pack)
            if pack.demo:
                await seed_once(gateway.database, pack)
        except BaseException:
            await gateway.close()
            raise
        app = create_app(gateway)
        async with serving(app) as url:
            yield Scratch(gateway=gateway, url=url, schema=app.openapi())


def _settings(policy: Policy, folder: Path, stand_in_url: str) -> Settings:
    variables = {
        SECRET_KEY: secrets.token_urlsafe(36),
        JWT_SECRET: secrets.token_urlsafe(36),
        "DOORWARD_DATA_DIR": str(folder),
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
        mcp_url = f"{stand_in_url}/mcp/{tool.service}"
        variables[variable(tool.service, "URL")] = mcp_url if tool.via == "mcp" else service_url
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
    for service in policy.databases:
        variables[variable(service, "URL")] = f"sqlite:///{_database_file(folder, service)}"
    return load_settings(variables)


def _database_file(folder: Path, service: str) -> Path:
    return folder / f"service-{service}.db"
