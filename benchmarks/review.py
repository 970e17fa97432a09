"""The reviewer's loop on the shipped policy: `policy check`, `prove`, `diff`, and a reload."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.processes import ROOT, answers, expect, serving
from benchmarks.results import Row

_RELEASE = "ed5405d"
_PROGRAM = "from doorward.gateway.cli import _as_a_program; _as_a_program()"
_METRICS_TOKEN = "benchmark-metrics-token"
_RELOADED = re.compile(rb'^doorward_policy_reloads_total\{\w+="loaded"\} (\S+)', re.MULTILINE)
_EDITS = {
    "one-rule": ('and project.status = "completed"', ""),
    "every-row": ("if row.org_id != actor.org_id", "if row.org_id > actor.org_id"),
}
_CHECK = "`policy check`, cold"
_FIRST_RELOAD = "A reload, the first in five minutes"
_LATER_RELOAD = "A reload that follows another"
# Each has its arguments, its exit code, and something that it must print.
_OTHER_COMMANDS = {
    "`policy prove`": (["prove", "shipped"], 0, "invariants proved"),
    "`policy diff`, no change": (["diff", "shipped", "shipped"], 0, "no change"),
    "`policy diff`, one rule widened": (["diff", "shipped", "one-rule"], 1, "1 widening"),
    "`policy diff`, every row widened": (["diff", "shipped", "every-row"], 1, "widening"),
}


class _Version:
    """One version of Doorward, with a scratch copy of the policy folder that it ships."""

    def __init__(self, tree, folder):
        self.folder = folder
        self.seconds = defaultdict(list)
        self._command = [sys.executable, "-P", "-c", _PROGRAM]
        self._variables = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(tree / "src"),
            "DOORWARD_METRICS_TOKEN": _METRICS_TOKEN,
        }
        shutil.copytree(tree / "policies", folder / "shipped/policies")
        for name in ("policies.polar", "model.conf"):
            shutil.copy(tree / name, folder / "shipped")

    def run(self, work, arguments, code, says):
        began = time.perf_counter()
        done = subprocess.run(
            [*self._command, "policy", *arguments],
            cwd=self.folder,
            env=self._variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.seconds[work].append(time.perf_counter() - began)
        is_right = done.returncode == code and says in done.stdout
        expect(is_right, f'{work} to say "{says}"', done.stdout + done.stderr)

    def check(self, work):
        self.run(work, ["check", "shipped"], 0, "is valid")

    def reload(self):
        """Times three edits, each from the save until the new revision decides."""
        folder = self.folder / "shipped"
        command = [*self._command, "demo", "--port"]
        with serving(command, answers("/readyz"), cwd=folder, env=self._variables) as server:
            for done, work in enumerate([_FIRST_RELOAD, _LATER_RELOAD, _LATER_RELOAD]):
                time.sleep(0.6)
                with (folder / "policies.polar").open("a") as rules:
                    rules.write("\n# An edit.\n")
                began = time.perf_counter()
                while _reloads(server) == done:
                    expect(time.perf_counter() - began < 120, "the edit to be loaded")
                    time.sleep(0.05)
                self.seconds[work].append(time.perf_counter() - began)


def _reloads(server):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {_METRICS_TOKEN}"})
        counted = _RELOADED.search(connection.getresponse().read())
    return float(counted[1]) if counted else 0


def _export_release(tree):
    """Whether the commit is there. A shallow clone or a source archive lacks it."""
    if not shutil.which("git"):
        return False
    archive = subprocess.run(["git", "archive", _RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return False
    tree.mkdir()
    subprocess.run(["tar", "-x"], cwd=tree, input=archive.stdout, check=True)
    return True


def measure(quick, peers):
    checks, rounds = (1, 1) if quick else (3, 2)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        ours = _Version(ROOT, scratch / "ours")
        released = None
        if peers and _export_release(scratch / "tree"):
            released = _Version(scratch / "tree", scratch / "released")
        versions = [ours, released] if released else [ours]
        for version in versions:
            version.check("The run that compiles the bytecode")
        # The versions take turns, so that a busy minute does not fall on one of them.
        for version in versions * checks:
            version.check(_CHECK)
        for version in versions * rounds:
            version.reload()
        for edited, edit in _EDITS.items():
            rules = (
                shutil.copytree(ours.folder / "shipped", ours.folder / edited) / "policies.polar"
            )
            rules.write_text(rules.read_text().replace("and\n    ", "and ").replace(*edit))
        for work, command in _OTHER_COMMANDS.items():
            ours.run(work, *command)

    for work in (_CHECK, _FIRST_RELOAD, _LATER_RELOAD):
        theirs = median(released.seconds[work]) if released else None
        yield Row(work, "s", median(ours.seconds[work]), _RELEASE, theirs, less=2)
    for work in _OTHER_COMMANDS:
        yield Row(work, "s", median(ours.seconds[work]))
