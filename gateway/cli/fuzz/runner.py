"""Runs schemathesis in a process of its own."""

import asyncio
import json
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ANYONE_ELSE = "anyone else"
_HOOKS = f"{__package__}.hooks"
_CONFIG = """
continue-on-failure = true
request-timeout = 120
suppress-health-check = ["all"]
generation.no-shrink = true
generation.database = "none"
"""


@dataclass(frozen=True)
class Outcome:
    passed: bool
    report: str


async def run(
    folder: Path,
    schema: Mapping[str, Any],
    arguments: Sequence[str],
    *,
    config: str,
    hidden: Mapping[str, Collection[str]],
) -> Outcome:
    """Runs schemathesis on a schema in a folder, and leaves `report.txt` there.

    `config` is more of schemathesis.toml. `hidden` has the values that each Authorization header
    may never see, and under `ANYONE_ELSE` those for any other request.
    """
    listed = {bearer: sorted(values) for bearer, values in hidden.items()}
    (folder / "openapi.json").write_text(json.dumps(schema))
    (folder / "hidden.json").write_text(json.dumps(listed))
    (folder / "schemathesis.toml").write_text(_CONFIG + config, encoding="utf-8")
    variables = {"SCHEMATHESIS_HOOKS": _HOOKS, "no_proxy": "127.0.0.1", "PYTHONUTF8": "1"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", *arguments),
        cwd=folder,
        env=os.environ | variables,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    (folder / "report.txt").write_bytes(output)
    return Outcome(passed=process.returncode == 0, report=output.decode(errors="replace"))
