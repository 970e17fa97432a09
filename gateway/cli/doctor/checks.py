"""Each check tries the real thing, changes nothing, and quotes no secret and no URL of a server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

import jwt
from sqlalchemy import Connection

from doorward.gateway.backends.external.services import Services
from doorward.gateway.cli.database import stored
from doorward.gateway.cli.doctor import databases, options
from doorward.gateway.cli.doctor.model import try_model
from doorward.gateway.gate.identity.directory import Directory
from doorward.gateway.gate.identity.jwks import JwksCache
from doorward.gateway.gate.identity.tokens import _public
from doorward.gateway.infra import storage
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.keys import SECRET_KEY
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.infra.storage.database import Unavailable
from doorward.gateway.policy import Policy, PolicyError
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.files.identity import Issuer
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.server.assembly import connect_model
from doorward.gateway.server.reload.validate import vet_in_subprocess
from doorward.tools import Pack

_REDIS_SECONDS = 3


@dataclass(frozen=True)
class CheckResult:
    subject: str
    state: Literal["ok", "off", "warn", "FAIL"]
    text: str
    """For a failure, what is wrong and what to do."""


class Checkup:
    def __init__(self, settings: Settings, pack: Pack) -> None:
        self._settings = settings
        self._pack = pack
        self._demo = False
        self.policy: Policy | None = None

    async def results(self) -> AsyncIterator[CheckResult]:
        """Runs every check, also after one has failed."""
        yield await self._database()
        yield await self._redis()
        yield self._secret("secret", SECRET_KEY, SECRET_KEY)
        yield await self._policy()
        if self.policy is None:
            yield CheckResult("issuer", "off", "Not checked until the policy loads.")
        else:
            for issuer in self.policy.identity.issuers:
                yield await self._issuer(issuer)
            if any(isinstance(tool, OutsideTool) for tool in self.policy.pack.tools):
                yield self._services(self.policy)
            async for state, text in databases.findings(self._settings, self.policy):
                yield CheckResult("services", state, text)
            async for subject, found in options.results(self._settings, self.policy):
                yield CheckResult(subject, *found)
        yield await self._model()

    async def _database(self) -> CheckResult:
        settings = self._settings
        pack = self._pack
        try:
            async with stored(settings) as (database, self._demo):
                kind = "SQLite" if database.is_sqlite else "PostgreSQL"
                async with database.write() as db:
                    problem = await db.run_sync(self._schema_problem)
                    if not database.is_sqlite:
                        shown = await db.exec_driver_sql("SHOW transaction_read_only")
                        if shown.scalar() == "on":
                            raise SetupError("It is read-only. Use the primary server.")
                if problem:
                    raise SetupError(problem)
                if pack.people is None:
                    return CheckResult("database", "ok", f"{kind}, up to date.")
                active = sum((await Directory(database, pack).organisations()).values())
        except SetupError as error:
            return CheckResult("database", "FAIL", str(error))
        except Exception as error:  # noqa: BLE001 - a driver's text may quote the URL
            cause = (error.cause if isinstance(error, Refusal) else None) or type(error).__name__
            where = "DOORWARD_DATABASE_URL" if settings.database_url else settings.sqlite_file
            known = error.problem if isinstance(error, Unavailable) else None
            problem = known or f"it cannot be used ({cause})"
            return CheckResult("database", "FAIL", f"Check {where}: {problem}.")
        users = f"Active users: {active:,}"
        if self._demo:
            users += " (the demo's)"
        advice = "" if active else " Add some with `doorward org add` and `doorward user add`."
        return CheckResult("database", "ok", f"{kind}, up to date. {users}.{advice}")

    def _schema_problem(self, connection: Connection) -> str | None:
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        own = f"{storage.__path__[0]}/migrations"
        for name, folder in (
            ("doorward", f"{own}/versions"),
            (self._pack.name, self._pack.migrations),
        ):
            if folder is None:
                continue
            scripts = ScriptDirectory(own, version_locations=[str(folder)])
            context = MigrationContext.configure(
                connection, opts={"version_table": f"{name}_version"}
            )
            current = set(context.get_current_heads())
            if current - {script.revision for script in scripts.walk_revisions()}:
                return f"The {name} tables come from a newer release. Upgrade Doorward."
            if current != set(scripts.get_heads()):
                return f"The {name} tables are out of date. `doorward serve` migrates them."
        return None

    async def _redis(self) -> CheckResult:
        from redis import asyncio as redis

        url = self._settings.redis_url
        if url is None:
            text = "A minute's rates are counted here. Several workers need DOORWARD_REDIS_URL."
            return CheckResult("redis", "off", text)
        try:
            if not url.startswith(("redis://", "rediss://")):
                raise ValueError
            async with asyncio.timeout(_REDIS_SECONDS), redis.Redis.from_url(url) as client:
                # The rate limiter runs scripts that write, so this does too.
                await client.eval("return redis.call('del', KEYS[1])", 1, "doorward:doctor")
        except ValueError:
            problem = "it must be a redis:// or rediss:// URL"
        except redis.AuthenticationError:
            problem = "the server refuses the user or the password"
        except redis.ResponseError:
            problem = "the server must be a primary, and let this user run scripts that write"
        except (redis.RedisError, OSError):
            problem = "the server does not answer. Start Redis"
        else:
            return CheckResult("redis", "ok", "It answers, and runs scripts.")
        return CheckResult("redis", "FAIL", f"Check DOORWARD_REDIS_URL: {problem}.")

    def _secret(self, subject: str, variable: str, name: str) -> CheckResult:
        try:
            self._settings.secret(variable, demo=self._demo)
        except SetupError as error:
            return CheckResult(subject, "FAIL", str(error))
        return CheckResult(subject, "ok", f"{name} is set.")

    async def _policy(self) -> CheckResult:
        try:
            folder = self._settings.policy_folder(demo=self._demo)
            texts = read_folder(folder)
            await asyncio.to_thread(vet_in_subprocess, texts, self._settings.pack)
            self.policy = compile_policy(texts, self._pack)
        except SetupError as error:
            return CheckResult("policy", "FAIL", str(error))
        except PolicyError as error:
            return CheckResult(
                "policy", "FAIL", f"Mend these, and run `doorward policy test`:\n{error}"
            )
        return CheckResult("policy", "ok", f"Revision {self.policy.revision} passes its tests.")

    def _services(self, policy: Policy) -> CheckResult:
        try:
            Services(self._settings).check(policy.pack)
        except SetupError as error:
            return CheckResult("services", "FAIL", str(error))
        return CheckResult("services", "ok", "Each is set up. `doorward tools status` asks them.")

    async def _issuer(self, issuer: Issuer) -> CheckResult:
        if issuer.secret_env:
            return self._secret("issuer", issuer.secret_env, f"{issuer.issuer}: its secret")
        problem = await _IssuerProbe(issuer).problem()
        if problem is None:
            return CheckResult("issuer", "ok", f"{issuer.issuer}: its keys are published.")
        advice = "Check its entry in policies/identity.yaml, and that this host can reach it."
        return CheckResult("issuer", "FAIL", f"{issuer.issuer}: {problem}. {advice}")

    async def _model(self) -> CheckResult:
        try:
            model = connect_model(self._settings)
        except SetupError as error:
            return CheckResult("model", "FAIL", str(error))
        if model is None:
            text = (
                "Typed commands only. Set GROQ_API_KEY, or DOORWARD_MODEL and DOORWARD_MODEL_URL."
            )
            return CheckResult("model", "off", text)
        try:
            async with aclosing(model):
                found = await try_model(model, self._settings, self.policy)
        except SetupError as error:
            return CheckResult("model", "FAIL", str(error))
        return CheckResult("model", "ok", found)


class _IssuerProbe(JwksCache):
    """Fetches as the gateway does, and keeps the cause that the gateway would log."""

    _cause = ""

    def _log(self, cause: str) -> None:
        self._cause = cause if " " in cause else f"its keys cannot be fetched ({cause})"

    async def problem(self) -> str | None:
        try:
            await self.key(None)
            if self._issuer.client_id:
                await self.endpoint("authorization_endpoint")
                await self.endpoint("token_endpoint")
        except Refusal:
            return self._cause
        for key in self._keys.values():
            for algorithm in self._issuer.algorithms:
                try:
                    _public(key, algorithm)
                except (jwt.PyJWTError, ValueError, TypeError, KeyError):
                    continue
                return None
        return f"it publishes no usable key for {', '.join(self._issuer.algorithms)}"
