"""Vets a policy in a process of its own, so that a worker loads neither oso nor the solver."""

import json
import os
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path
from typing import Any

from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import POLAR, Texts
from doorward.gateway.policy.problems import PolicyError, Problem

_SECONDS = 120
_PROGRAM = f"import gc; gc.disable(); from {__name__} import _main; _main(); gc.freeze()"
"""The child's program. It is too short-lived for garbage collection to pay."""


def vet_in_subprocess(texts: Texts, pack: str) -> list[str]:
    """Raises `PolicyError` unless the texts pass the checker, their cases and their invariants.

    Returns the files of code and data that the verdict rests on.
    """
    if texts.unread:
        raise PolicyError(texts.unread)
    request = json.dumps([texts, pack, sys.path])
    try:
        done = subprocess.run(  # noqa: S603 - this very module
            [sys.executable, "-P", "-c", _PROGRAM],
            input=request,
            stdout=subprocess.PIPE,
            text=True,
            timeout=_SECONDS,
            check=True,
        )
        verdict = json.loads(done.stdout.splitlines()[-1])
        problems = [Problem(*found) for found in verdict["problems"]]
    except (subprocess.SubprocessError, OSError, ValueError, LookupError) as error:
        problems = [Problem(POLAR, 1, 1, f"it could not be vetted: {type(error).__name__}")]
    if problems:
        raise PolicyError(problems)
    return list(verdict["files"])


def _main() -> None:
    from doorward.gateway.backends.database import case_queries, named_queries
    from doorward.gateway.policy.vetting import vet

    texts, pack_name, sys.path[:] = json.load(sys.stdin)
    settings = load_settings({"DOORWARD_PACK": pack_name})
    opened = _note_opened_files()
    problems = []
    try:
        pack = settings.load_pack()
        vet(Texts(texts), pack, named_queries.problems, sql_check=case_queries.refusal)
    except PolicyError as error:
        problems = [astuple(problem) for problem in error.problems]
    modules = [getattr(module, "__file__", None) for module in list(sys.modules.values())]
    read = {Path(file).absolute() for file in [*modules, *opened] if isinstance(file, str)}
    files = [str(file) for file in read if file.is_file() and "__pycache__" not in file.parts]
    print(json.dumps({"problems": problems, "files": sorted(files)}))


def _note_opened_files() -> list[str]:
    """Gives a list that grows by each file opened from now on, such as a pack's data."""
    opened = []

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            opened.append(os.fsdecode(arguments[0]))

    sys.addaudithook(note)
    return opened
