"""docs/your-data.md, followed as it is written."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import servers
from tests.support.issuer import issuing
from tests.support.shell import Shell

CHECKOUT = Path(__file__).parents[3]
NEXT = "-- next block --"


async def test_the_guide_leads_from_an_empty_gateway_to_a_scoped_answer(tmp_path):
    servers.program("curl")
    guide = (CHECKOUT / "docs/your-data.md").read_text()
    blocks = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", guide, re.DOTALL)
    script = "trap 'kill $!; wait' EXIT\n" + f"echo '{NEXT}'\n".join(sh for sh, _ in blocks)
    async with issuing() as issuer:
        env = Shell(tmp_path).env | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "no_proxy": "127.0.0.1",
            "ISSUER": issuer.url,
            "TOKEN": issuer.mint("agent1@acme.example"),
            "CHECKOUT": str(CHECKOUT),
            "PORT": str(servers.free_port()),
        }
        done = await asyncio.to_thread(
            subprocess.run, ["bash", "-euc", script], cwd=tmp_path, env=env, capture_output=True
        )
    assert done.returncode == 0, (done.stderr + done.stdout).decode()
    printed = done.stdout.decode().split(NEXT)
    for (_, shown), output in zip(blocks, printed, strict=True):
        pieces = map(re.escape, filter(None, re.split(r"…|\n", shown)))
        assert re.search(".*".join(pieces), output, re.DOTALL), output
    (scoped,) = (output for output in printed if "12 Alder Way" in output)
    assert "Mill" not in scoped
