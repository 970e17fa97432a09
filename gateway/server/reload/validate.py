"""Vets a policy in a process of its own, so that a worker loads neither oso nor the solver."""

import json
import subprocess
import sys
from dataclasses import astuple

from doorward.gateway.backends.database import case_queries, named_queries
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import POLAR, Texts
from doorward.gateway.policy.problems import PolicyError, Problem
from doorward.gateway.policy.vetting import vet

_SECONDS = 120
_PROGRAM = f"import gc; gc.disable(); from {__name__} import _main; _main(); gc.freeze()"
"""The child's program. It is too short-lived for garbage collection to pay."""


def vet_in_subprocess(texts: Texts, pack: str) -> None:
    """Raises `PolicyError` unless the texts pass the checker, their cases and their invariants."""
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
        problems = [Problem(*found) for found in json.loads(done.stdout.splitlines()[-1])]
    except (subprocess.SubprocessError, OSError, ValueError, IndexError) as error:
        problems = [Problem(POLAR, 1, 1, f"it could not be vetted: {type(error).__name__}")]
    if problems:
        raise PolicyError(problems)


def _main() -> None:
    texts, pack, sys.path[:] = json.load(sys.stdin)
    try:
        vet(
            Texts(texts),
            load_settings({"DOORWARD_PACK": pack}).load_pack(),
            named_queries.problems,
            sql_check=case_queries.refusal,
        )
    except PolicyError as error:
        print(json.dumps([astuple(problem) for problem in error.problems]))
    else:
        print("[]")
