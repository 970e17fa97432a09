"""Reading a policy folder, and accepting it whole or not at all."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from doorward.gateway.policy import reference
from doorward.gateway.policy.cases import parse_cases
from doorward.gateway.policy.checker import compile_rules
from doorward.gateway.policy.documents import PolicyError, Problem
from doorward.gateway.policy.engine import POLAR, Policy
from doorward.gateway.policy.fields import parse_fields
from doorward.gateway.policy.grants import GrantsFile, check_model
from doorward.gateway.policy.identity import parse_identity
from doorward.gateway.policy.limits import parse_limits
from doorward.gateway.policy.replay import Result, replay
from doorward.gateway.policy.schema import Schema
from doorward.tools import Pack

_MODEL = "model.conf"
_GRANTS = "policies/grants.csv"
_IDENTITY = "policies/identity.yaml"
_LIMITS = "policies/limits.yaml"
_FIELDS = "policies/fields.yaml"
_TESTS = "policies/tests"
_MAX_BYTES = 2 * 1024 * 1024

T = TypeVar("T")


def load_policy(folder: Path, pack: Pack) -> Policy:
    """Raises `PolicyError` unless the files validate and every test case passes."""
    policy, results = examine(folder, pack)
    if problems := failures(results):
        raise PolicyError(problems)
    return policy


def failures(results: Sequence[Result]) -> Sequence[Problem]:
    return [
        Problem(r.case.location.file, r.case.location.line, 1, f"{r.case.name}: {r.failure}")
        for r in results
        if r.failure
    ]


def examine(folder: Path, pack: Pack) -> tuple[Policy, Sequence[Result]]:
    """The policy and how its cases fared. It is for the reviewer's tools: never run this policy."""
    files = _Files(folder)
    identity = files.parse(_IDENTITY, parse_identity)
    limits = files.parse(_LIMITS, parse_limits, pack.roles)
    fields = files.parse(_FIELDS, parse_fields, pack)
    files.parse(_MODEL, check_model)
    written = GrantsFile(_GRANTS, files.texts.get(_GRANTS, ""), pack)
    grants = files.parse(_GRANTS, lambda *_: written.compile(files.texts.get(POLAR, "")))
    groups = written.groups if _GRANTS in files.texts else None
    schema = Schema(pack, groups, fields.classes if fields else None)
    rules = files.parse(POLAR, compile_rules, schema)
    cases = [case for name in files.tests for case in files.parse(name, parse_cases, schema) or ()]
    if files.problems or not (identity and limits and fields and grants) or rules is None:
        raise PolicyError(sorted(files.problems))

    try:
        oso = reference.Reference(files.texts[POLAR], schema) if reference.is_installed() else None
    except reference.Rejected as error:
        raise PolicyError([Problem(POLAR, 1, 1, f"oso refuses this file: {error}")]) from None
    policy = Policy(
        revision=_revision(files.texts),
        identity=identity,
        limits=limits,
        fields=fields,
        cross_checked=oso is not None,
        schema=schema,
        grants=grants,
        rules=rules,
    )
    return policy, [replay(policy, case, oso) for case in cases]


def _revision(texts: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()[:16]


class _Files:
    """Each file is read once, so that what is checked is what runs."""

    def __init__(self, folder: Path) -> None:
        self.problems: list[Problem] = []
        self.texts: dict[str, str] = {}
        found = (path.relative_to(folder) for path in (folder / _TESTS).rglob("*"))
        self.tests = sorted(
            path.as_posix()
            for path in found
            if path.suffix.lower() in (".yaml", ".yml")
            and not any(part.startswith(".") for part in path.parts)
        )
        for name in (POLAR, _MODEL, _GRANTS, _IDENTITY, _LIMITS, _FIELDS, *self.tests):
            self._read(name, folder / name)

    def _read(self, name: str, path: Path) -> None:
        line = 1
        try:
            if path.stat().st_size <= _MAX_BYTES and path.is_file():
                self.texts[name] = path.read_text(encoding="utf-8-sig")
                return
            cause = f"it must be a file of at most {_MAX_BYTES // 2**20} MiB"
        except OSError as error:
            cause = f"it cannot be read: {error.strerror}"
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            cause = "it is not UTF-8 text: save it as UTF-8"
        self.problems.append(Problem(name, line, 1, cause))

    def parse(self, name: str, parser: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return parser(name, self.texts[name], *arguments) if name in self.texts else None
        except PolicyError as error:
            self.problems += error.problems
            return None
