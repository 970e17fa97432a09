"""`doorward demo` and `doorward serve`."""

import asyncio
import gc
import json
import os
import shlex
import socket
import sys
from contextlib import closing
from datetime import timedelta
from functools import partial
from tempfile import TemporaryDirectory

import click
import uvicorn
from dotenv import dotenv_values
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from doorward.gateway.cli import start_worker
from doorward.gateway.cli.demo_data import seed_once
from doorward.gateway.cli.init import add_secrets
from doorward.gateway.infra.keys import SECRET_KEY
from doorward.gateway.infra.settings import DEMO_PREFIX, Settings, SetupError, load_settings
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.infra.storage.tables import holds_demo_data
from doorward.gateway.infra.telemetry import logs
from doorward.gateway.infra.telemetry.metrics import SHARED_FOLDER
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.server.app import create_app
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.http_protocol import BoundedProtocol
from doorward.gateway.server.reload.vetted import Vetter

_DRAIN_SECONDS = 30
_YOUNG_OBJECTS = 10_000
# The loop gives up the GIL at each system call, dozens of times in a request. While a thread is
# busy, it waits one switch interval to get it back, and Python's default is 5 ms.
_SWITCH_SECONDS = 0.0002
_port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port to listen on.",
)
_workers = click.option(
    "--workers",
    type=click.IntRange(1, 64),
    default=1,
    show_default=True,
    help="The number of processes. Several need PostgreSQL and Redis.",
)


@click.command()
@_port
@_workers
def demo(port: int, workers: int) -> None:
    """Serve the pack's demo data on loopback, with keys of its own."""
    _run("127.0.0.1", port, workers, demo=True)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@_port
@_workers
def serve(host: str, port: int, workers: int) -> None:
    """Run the gateway. It needs a policy folder and secrets, and refuses demo data and keys."""
    _run(host, port, workers, demo=False)


def worker_app(vetted: str, *, demo: bool) -> FastAPI:
    return _app(_gateway(demo=demo, vetted=vetted))


def _app(gateway: Gateway) -> FastAPI:
    app = create_app(gateway)
    gc.freeze()  # What is loaded by now stays, so no later collection need walk it.
    gc.set_threshold(_YOUNG_OBJECTS)
    sys.setswitchinterval(_SWITCH_SECONDS)
    return app


def _gateway(*, demo: bool, vetted: str | None = None) -> Gateway:
    """`vetted` is a revision that this server has already accepted."""
    settings = load_settings()
    logs.configure(requests=not demo if settings.log_requests is None else settings.log_requests)
    pack = settings.load_pack()
    folder = settings.policy_folder(demo=demo)
    if demo and pack.demo is None:
        raise SetupError(f"DOORWARD_PACK ({settings.pack}) has no demo. Use `doorward serve`.")
    texts = read_folder(folder)
    if demo:
        _add_demo_keys(settings, {SECRET_KEY})
    if texts.revision != vetted:
        with closing(Vetter(settings, pack, partial(settings.secret, demo=demo))) as vetter:
            vetter.vet(texts)
    policy = compile_policy(texts, pack)
    if demo:
        _add_demo_keys(settings, {i.secret_env for i in policy.identity.issuers if i.secret_env})
    gateway = Gateway(settings, pack, policy, demo=demo, folder=folder)
    gateway.check_services(policy)
    return gateway


def _add_demo_keys(settings: Settings, needed: set[str]) -> None:
    settings.make_data_dir()
    missing = needed - dotenv_values(settings.demo_keys).keys()
    add_secrets(settings.demo_keys, sorted(missing), DEMO_PREFIX)


def _run(host: str, port: int, workers: int, *, demo: bool) -> None:
    gateway = _gateway(demo=demo)
    if workers > 1 and (gateway.database.is_sqlite or not gateway.settings.redis_url):
        raise SetupError(
            "Several workers need PostgreSQL and Redis, or each would count its own limits. "
            "Set DOORWARD_DATABASE_URL and DOORWARD_REDIS_URL."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}. Try --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    click.echo(asyncio.run(_prepare(gateway, f"http://{host}:{listener.getsockname()[1]}")))

    factory = partial(start_worker, gateway.policy.revision, demo=demo)
    config = uvicorn.Config(
        factory if workers > 1 else _app(gateway),
        factory=workers > 1,
        workers=workers,
        http=BoundedProtocol,
        ws="none",
        log_config=None,
        access_log=False,  # A path or a query can hold anything. The gateway logs the route.
        proxy_headers=False,  # By default it believes any process on this host.
        server_header=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=60,  # After its default 5 s, it kills one that still imports.
    )
    if workers > 1:
        with TemporaryDirectory(prefix="doorward-metrics-") as os.environ[SHARED_FOLDER]:
            _Workers(config, sockets=[listener]).run()
    else:
        uvicorn.Server(config).run([listener])


class _Workers(Multiprocess):
    def terminate_all(self) -> None:
        for listener in self.sockets:  # Left open, it would take connections that nobody serves.
            listener.close()
        super().terminate_all()


async def _prepare(gateway: Gateway, url: str) -> str:
    """Brings the database up to date, and says what is about to be served."""
    try:
        await migrate(gateway.database, gateway.pack)
        if gateway.demo:
            await seed_once(gateway.database, gateway.pack)
        async with gateway.database.read() as db:
            if await holds_demo_data(db) and not gateway.demo:
                raise SetupError(
                    "This database holds demo data. Give `doorward serve` its own "
                    "DOORWARD_DATA_DIR or DOORWARD_DATABASE_URL."
                )
        policy = gateway.policy
        model = gateway.model
        checked = "agrees with oso" if policy.cross_checked else "oso's cross-check is OFF here"
        lines = [
            f"Doorward is serving {url}",
            f"Policy  {gateway.folder}, revision {policy.revision} ({checked})",
            f"Model   {model.name if model else 'none, so typed commands only. Set GROQ_API_KEY.'}",
        ]
        if policy.pack.is_empty and any(issuer.local for issuer in policy.identity.issuers):
            lines.append(f"Tokens  doorward token NAME --role {policy.pack.roles[0]}")
        if gateway.demo:
            lines += await _first_request(gateway, url)
        return "\n".join(lines)
    finally:
        await gateway.database.close()  # The server runs on another event loop.


async def _first_request(gateway: Gateway, url: str) -> list[str]:
    assert gateway.pack.demo is not None  # noqa: S101
    users = gateway.pack.demo.users
    examples = gateway.pack.demo.examples
    if not any(issuer.local for issuer in gateway.policy.identity.issuers):
        return []
    for user in users:
        caller = await gateway.callers.find(user, "chat", None)
        own = [e for e in examples if caller and e.role in caller.principal.assigned_roles]
        if own:
            token = await gateway.callers.issue(user, timedelta(hours=12), None)
            body = json.dumps({"message": own[0].sentence if gateway.model else own[0].command})
            return [
                f"\nOpen {url}/ for the chat page, or try it as {user}:\n",
                f"curl {url}/api/v1/chatbot/message -H 'Authorization: Bearer {token}' "
                f"-d {shlex.quote(body)}",
                f"\n`doorward token EMAIL` prints a token for any of: {', '.join(users)}",
            ]
    return []
