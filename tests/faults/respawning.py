"""A gateway that starts again as soon as it is killed. The file `pid` has its process id.

Each life is a fork of one process that has done the imports, so a restart takes a moment and not
seconds. The port stays open between lives.
"""

import asyncio
import os
import signal
import socket
import sys
from pathlib import Path

import uvicorn

from doorward.gateway.infra.settings import load_settings
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.vetting import vet
from doorward.gateway.server.app import create_app
from doorward.gateway.server.assembly import Gateway


async def serve(gateway, listener):
    await migrate(gateway.database, gateway.pack)
    await uvicorn.Server(uvicorn.Config(create_app(gateway), log_level="error")).serve([listener])


def main():
    settings = load_settings()
    pack = settings.load_pack()
    policy = vet(read_folder(Path.cwd()), pack)
    listener = socket.create_server(("127.0.0.1", int(sys.argv[-1])))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    while child := os.fork():
        try:
            _, status = os.waitpid(child, 0)
        except KeyboardInterrupt:
            os.kill(child, signal.SIGKILL)
            return
        if os.waitstatus_to_exitcode(status) != -signal.SIGKILL:
            return
    Path("pid").write_text(str(os.getpid()))
    asyncio.run(serve(Gateway(settings, pack, policy, demo=True), listener))


if __name__ == "__main__":
    main()
