"""A policy folder that `doorward init` makes from a document, with every tool granted."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import dotenv
import yaml

from benchmarks.processes import answers, expect, serving

_DOORWARD = Path(sys.executable).with_name("doorward")
_SERVICE = "service"


class Folder:
    def __init__(self, path):
        self._path = path
        self._variables = {"PATH": os.environ["PATH"], "HOME": str(path.parent)}
        self.pins = {}

    def init(self, document, *options):
        """Returns the CPU seconds that it took."""
        arguments = ("init", self._path, "--openapi", document, "--service", _SERVICE, *options)
        _, seconds = self._run(*arguments, within=self._path.parent)
        lock = json.loads((self._path / "policies/tools.lock.json").read_text())
        self.pins = lock["services"][_SERVICE]
        return seconds

    def grant_all(self, service_url):
        """Grants every tool, and sends their calls to this URL in place of the document's."""
        dotenv.set_key(self._path / ".env", "DOORWARD_SERVICE_SERVICE_URL", service_url)
        with (self._path / "policies/grants.csv").open("a") as grants:
            grants.writelines(f"p, MEMBER, {name}\n" for name in self.pins)
        path = self._path / "policies/limits.yaml"
        limits = yaml.safe_load(path.read_text())
        limits["default"]["calls_per_minute"] = 100_000
        path.write_text(yaml.safe_dump(limits))

    def drop_organisation_checks(self):
        """They fetch rows, and the benchmark's service has none."""
        (self._path / "policies/organisations.yaml").unlink()

    def check(self):
        """Returns the CPU seconds that it took."""
        _, seconds = self._run("policy", "check", within=self._path)
        return seconds

    def token(self, organisation):
        arguments = ("token", "tester", "--role", "MEMBER", "--org", organisation)
        output, _ = self._run(*arguments, within=self._path)
        return output.strip()

    def serve(self):
        command = [_DOORWARD, "serve", "--port"]
        return serving(command, answers("/readyz"), cwd=self._path, env=self._variables)

    def _run(self, *arguments, within):
        before = _children_cpu()
        done = subprocess.run(
            [_DOORWARD, *arguments], cwd=within, env=self._variables, capture_output=True, text=True
        )
        expect(done.returncode == 0, f"`doorward {arguments[0]}` to pass", done.stderr)
        return done.stdout, _children_cpu() - before


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
