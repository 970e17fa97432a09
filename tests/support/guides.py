"""Following a page of the manual as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import servers
from tests.support.shell import Shell

CHECKOUT = Path(__file__).parents[2]
_NEXT = "-- next block --"


def follow(page, folder, **variables):
    """Run each `sh` block, and expect the `text` block after it. Gives what each printed."""
    servers.program("curl")
    guide = (CHECKOUT / page).read_text()
    blocks = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", guide, re.DOTALL)
    script = "trap 'kill $(jobs -p); wait' EXIT\n"
    script += f"echo '{_NEXT}'\n".join(sh for sh, _ in blocks)
    env = Shell(folder, **variables).env | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
        "CHECKOUT": str(CHECKOUT),
        "PORT": str(servers.free_port()),
    }
    done = subprocess.run(["bash", "-euc", script], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, (done.stderr + done.stdout).decode()
    printed = done.stdout.decode().split(_NEXT)
    for (_, shown), output in zip(blocks, printed, strict=True):
        pieces = map(re.escape, filter(None, re.split(r"…|\n", shown)))
        assert re.search(".*".join(pieces), output, re.DOTALL), output
    return printed
