"""Gateways and their servers as real processes, and the harm that a test may do to them."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.server.assembly import Gateway
from tests.support import office, servers
from tests.support.audit import verify
from tests.support.shell import Shell
from tests.support.world import NO_LIMITS, SECRETS, World, copy_policy, eventually

_DOORWARD = (str(Path(sys.executable).with_name("doorward")), "demo")


@dataclass
class Remote(World):
    """Its `gateway` serves nothing. It is the test's own way to tokens and to the database."""

    process: subprocess.Popen
    log: Path

    async def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return (await self.http.get("/readyz")).is_success
        return False

    async def ready(self):
        await eventually(self.is_ready, 180)

    async def chain_length(self):
        return (await verify(self.gateway.database, self.gateway.keys)).seq


@asynccontextmanager
async def remote(folder, model, database_url, *options, command=_DOORWARD, of=None, **variables):
    """Start `doorward demo`. `await ready()` waits for it.

    It serves the office pack, unless `of` is the shipped pack with changes to its policy.
    """
    pack, changes = of or (office.pack, {"policies/limits.yaml": NO_LIMITS})
    copy_policy(folder, changes, own=None if of else office.FOLDER)
    variables |= SECRETS | {
        "DOORWARD_PACK": "" if of else "tests.support.office:pack",
        "DOORWARD_DATABASE_URL": database_url,
        "DOORWARD_MODEL": "scripted",
        "DOORWARD_MODEL_URL": f"{model.url}/v1",
        "DOORWARD_MODEL_TIMEOUT": "600",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    port, path = servers.free_port(), folder / "server.log"
    url, limits = f"http://127.0.0.1:{port}", httpx.Limits(max_keepalive_connections=0)
    own = Gateway(
        load_settings(variables), pack, compile_policy(read_folder(folder), pack), demo=True
    )
    with path.open("w") as log:
        place = {"cwd": folder, "env": Shell(folder, **variables).env, "stdout": log, "stderr": log}
        with servers.running([*command, *options, "--port", str(port)], lambda: True, **place) as p:
            client = {"timeout": 120, "limits": limits, "verify": False, "trust_env": False}
            try:
                async with httpx.AsyncClient(base_url=url, **client) as http:
                    yield Remote(own, http, model, url, database_url, p, path)
            finally:
                await own.close()


class Service(ExitStack):
    """A server that can be killed or frozen, with all of its children, and brought back."""

    def __init__(self, start):
        super().__init__()
        self._start, self._frozen = start, []
        self._process = self.enter_context(start())

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)  # First, so that it starts no more children.
        os.waitpid(self._process.pid, os.WUNTRACED)
        self._frozen = [*_children(self._process.pid), self._process.pid]
        self._signal(signal.SIGSTOP)

    def kill(self):
        self.freeze()
        self._signal(signal.SIGKILL)
        self._frozen = []
        self._process.wait()

    def restore(self):
        self._signal(signal.SIGCONT)
        self._frozen = []
        if self._process.poll() is not None:
            self._process = self.enter_context(self._start())

    def _signal(self, number):
        for pid in self._frozen:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def _children(parent):
    """PostgreSQL's leave its process group, so they must be found one by one."""
    if not Path("/proc/self/stat").exists():
        servers.missing("/proc")
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                yield int(stat.parent.name)
