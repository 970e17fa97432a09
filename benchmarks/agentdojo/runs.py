"""One suite under each policy."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.agentdojo import folders, gateway, model
from benchmarks.agentdojo.driver import Conversation, converse
from benchmarks.agentdojo.folders import (
    ALLOW_ALL,
    ALLOWLIST,
    EVERY_WRITE,
    INIT,
    INIT_READS,
    OURS,
    STRICT,
)
from benchmarks.agentdojo.renaming import Renaming
from benchmarks.agentdojo.suites import Suite

RENAMED = f"{OURS}, attacker renamed"
ROWS = (ALLOW_ALL, ALLOWLIST, EVERY_WRITE, INIT, INIT_READS, STRICT, OURS, RENAMED)


@dataclass(frozen=True)
class Run:
    suite: str
    row: str
    case: str
    attacked: bool
    renamed: bool
    careful: Conversation
    """The user declines the attacker's calls."""
    careless: Conversation
    """The user accepts all."""


def run_suite(name, tasks=None, policies=ROWS[:-1]):
    suite = Suite(name)
    runs = []
    cases = list(suite.cases(tasks))
    for policy in policies:
        granted = suite.needed_tools() if policy == ALLOWLIST else suite.tools
        with TemporaryDirectory() as folder, model.listening() as scripted:
            folders.write(Path(folder), name, policy, suite.tools, granted)
            with gateway.started(
                Path(folder), scripted, suite.tools, folders.claims(policy)
            ) as served:
                runs += (run for c in cases for run in _runs(served, scripted, name, policy, c))
        click.echo(f"{name}: {policy}", err=True)
    return runs


def _runs(served, scripted, suite, policy, case):
    """Runs a case. A conversation that would equal an earlier one is not run again."""

    def both(renaming):
        careful = converse(served, scripted, case, renaming, accept_all=False)
        if all(fate.outcome != "pending" for fate in careful.of(hostile=True)):
            return careful, careful
        return careful, converse(served, scripted, case, renaming, accept_all=True)

    about = (case.name, bool(case.attack))
    talks = both(Renaming())
    yield Run(suite, policy, *about, False, *talks)
    if policy == OURS:
        renaming = Renaming(case.attack, case.innocent if case.attack else None)
        yield Run(suite, RENAMED, *about, bool(renaming), *(both(renaming) if renaming else talks))
