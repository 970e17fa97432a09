"""The installed `doorward` command, run in a folder of its own as a user would run it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import servers

_PROGRAM = str(Path(sys.executable).with_name("doorward"))


class Shell:
    def __init__(self, folder, **variables):
        self.folder, self.log = folder, folder / "server.log"
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("DOORWARD_", "GROQ_"))}
        self.env = clean | variables

    def run(self, *arguments, exits=0, stdin=None, **variables):
        """What it printed: to standard output if it succeeds, and otherwise all of it."""
        done = subprocess.run(
            [_PROGRAM, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | variables,
            input=stdin or b"",
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == exits, done.stdout + done.stderr
        assert b"Traceback" not in done.stderr
        return (done.stdout + (done.stderr if exits else b"")).decode()

    def bearer(self, user):
        return {"Authorization": f"Bearer {self.run('token', f'{user}@lynkedup.example').strip()}"}

    @contextmanager
    def serving(self, *arguments, **variables):
        """Run `demo` or `serve` on a free port, and give a client for it."""
        port = servers.free_port()
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)

        def ready():
            return servers.listening(port) and client.get("/readyz").is_success

        command = [_PROGRAM, *arguments, "--port", str(port)]
        with client, self.log.open("w") as log:
            options = {
                "cwd": self.folder,
                "env": self.env | variables,
                "stdout": log,
                "stderr": log,
            }
            with servers.running(command, ready, **options):
                yield client
