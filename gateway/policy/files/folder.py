"""The files of a policy folder. Each is read once, so that what is checked is what runs."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from doorward.gateway.policy.files.tools_lock import MAX_LOCK_BYTES
from doorward.gateway.policy.problems import Problem

POLAR = "policies.polar"
MODEL = "model.conf"
GRANTS = "policies/grants.csv"
IDENTITY = "policies/identity.yaml"
LIMITS = "policies/limits.yaml"
FIELDS = "policies/fields.yaml"
INVARIANTS = "policies/invariants.polar"
TOOLS = "policies/tools.yaml"
PINS = "policies/tools.lock.json"
AGENTS = "policies/agents.yaml"
ORGANISATIONS = "policies/organisations.yaml"
PAGES = "policies/pages.yaml"
_REQUIRED = (POLAR, MODEL, GRANTS, IDENTITY, LIMITS, FIELDS)
FILES = (*_REQUIRED, INVARIANTS, TOOLS, PINS, AGENTS, ORGANISATIONS, PAGES)
"""Every file but the cases."""
_LOOKALIKES = {
    r"(invariants?|policies/[^.].*)\.polar": f"{POLAR} or {INVARIANTS}",
    r"policies/tools?\.(ya?ml|lock\.json)": f"{TOOLS} or {PINS}",
    r"policies/agents?\.ya?ml": AGENTS,
    r"policies/organi[sz]ations?\.ya?ml": ORGANISATIONS,
    r"policies/pages?\.ya?ml": PAGES,
}
"""Patterns of the optional files' names and their near misses, and the name that was meant."""
_TESTS = "policies/tests"
_MAX_BYTES = 2 * 1024 * 1024


class Texts(dict[str, str]):
    """The text of each file, by its path within the folder. `unread` says why any is missing."""

    def __init__(self, texts: Mapping[str, str], unread: Sequence[Problem] = ()) -> None:
        super().__init__(texts)
        self.unread = unread

    @property
    def revision(self) -> str:
        whole = [self, *map(str, self.unread)] if self.unread else self
        return hashlib.sha256(json.dumps(whole, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def tests(self) -> list[str]:
        return sorted(name for name in self if name.startswith(f"{_TESTS}/"))


def read_folder(folder: Path) -> Texts:
    found = {name: _read(name, folder / name) for name in names(folder)}
    texts = {name: text for name, text in found.items() if isinstance(text, str)}
    return Texts(texts, [problem for problem in found.values() if isinstance(problem, Problem)])


def names(folder: Path) -> list[str]:
    found = (path.relative_to(folder) for path in (folder / _TESTS).rglob("*"))
    tests = sorted(
        path.as_posix()
        for path in found
        if path.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in path.parts)
    )
    # Some files are optional, so a misplaced one must be refused rather than overlooked.
    nearby = [*folder.glob("*"), *folder.glob("policies/*")]
    nearby_names = (path.relative_to(folder).as_posix() for path in nearby)
    optional = sorted(name for name in nearby_names if _meant(name))
    return [*_REQUIRED, *optional, *tests]


def _meant(name: str) -> str | None:
    """The optional file that this name is, or was probably meant to be."""
    for pattern, meant in _LOOKALIKES.items():
        if re.fullmatch(rf"{pattern}(\.txt)?", name, re.IGNORECASE):
            return meant
    return None


def _read(name: str, path: Path) -> str | Problem:
    line = 1
    if name not in FILES and not name.startswith(f"{_TESTS}/"):
        return Problem(name, line, 1, f"it would never be read: use {_meant(name)}")
    limit = MAX_LOCK_BYTES if name == PINS else _MAX_BYTES
    try:
        if path.stat().st_size <= limit and path.is_file():
            return path.read_text(encoding="utf-8-sig")
        cause = f"it must be a file of at most {limit // 2**20} MiB"
    except OSError as error:
        cause = f"it cannot be read: {error.strerror}"
    except UnicodeDecodeError as error:
        line += error.object[: error.start].count(b"\n")
        cause = "it is not UTF-8 text: save it as UTF-8"
    return Problem(name, line, 1, cause)
