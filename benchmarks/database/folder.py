"""A policy folder that `doorward init --database` makes, with drawn rules in place of its own."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import yaml

from benchmarks.processes import answers, expect, serving
from doorward.gateway.policy.catalog import database_names
from doorward.gateway.policy.catalog.database import DatabasePin

MASK = "[hidden]"

_DOORWARD = Path(sys.executable).with_name("doorward")
_ROLE = "MEMBER"


class Folder:
    def __init__(self, path):
        self._path = path
        self._variables = {
            name: value for name, value in os.environ.items() if not name.startswith("DOORWARD_")
        }
        self._pins = {}
        self._row_types = {}

    def init(self, url):
        self._run("init", self._path, "--database", url, within=self._path.parent)
        lock = json.loads((self._path / "policies/tools.lock.json").read_text())
        (pinned,) = lock["databases"].values()
        self._pins = DatabasePin.model_validate(pinned).tables
        self._row_types = {(pin.schema_name, pin.name): name for name, pin in self._pins.items()}

    def field(self, table, column):
        """The column's name in a rule."""
        return database_names.field_names(self._pins[self._row_type(table)])[column]

    def relation(self, table, column):
        """The name in a rule of the row that this foreign key points to."""
        return next(
            relation.name
            for relation in database_names.relations(self._pins)
            if relation.source == self._row_type(table) and relation.key.columns == (column,)
        )

    def write_policy(self, conditions):
        """Only the planted columns are protected, since the questions may use any other."""
        rules = ['reveal(_actor: Principal, field_class) if field_class != "planted";\n']
        for table, condition in conditions.items():
            row_type = self._row_type(table)
            if condition.polar:
                head = f'allow(_actor: Principal, "read", row: {row_type})'
                rules.append(f"{head} if {condition.polar};\n")
            else:
                rules.append(f'allow(_actor: Principal, "read", _row: {row_type});\n')
        (self._path / "policies.polar").write_text("".join(rules))
        # The drawn rules are the whole policy, so the starter's cases and further rules go.
        shutil.rmtree(self._path / "policies/tests")
        (self._path / "policies/invariants.polar").unlink(missing_ok=True)
        (self._path / "policies/organisations.yaml").unlink(missing_ok=True)
        (self._path / "policies/grants.csv").write_text(f"p, {_ROLE}, query\n")
        with self._editing("fields.yaml") as fields:
            for guessed in fields["classes"].values():
                guessed.pop("columns", None)
                guessed.pop("names", None)
            names = [table.planted for table in conditions if not table.is_view]
            fields["classes"]["planted"] = {"names": names, "mask": MASK}
        with self._editing("limits.yaml") as limits:
            limits["default"]["calls_per_minute"] = 100_000
            limits["queries"] = {"rows": 100_000, "bytes": 20_000_000}

    @contextmanager
    def asking(self):
        """Starts the gateway, and gives a function from SQL to the whole body of its answer."""
        arguments = ("token", "tester", "--role", _ROLE, "--org", "1")
        token = self._run(*arguments, within=self._path).strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        command = [_DOORWARD, "serve", "--port"]
        with serving(command, answers("/readyz"), cwd=self._path, env=self._variables) as gateway:

            def ask(sql):
                with closing(HTTPConnection("127.0.0.1", gateway.port, timeout=60)) as http:
                    http.request("POST", "/api/v1/tools/query", json.dumps({"sql": sql}), headers)
                    return json.load(http.getresponse())

            yield ask

    def _row_type(self, table):
        name = self._row_types.get((table.schema, table.name))
        expect(name, f"`doorward init` to pin {table.sql}")
        return name

    @contextmanager
    def _editing(self, name):
        path = self._path / "policies" / name
        content = yaml.safe_load(path.read_text())
        yield content
        path.write_text(yaml.safe_dump(content))

    def _run(self, *arguments, within):
        done = subprocess.run(
            [_DOORWARD, *arguments], cwd=within, env=self._variables, capture_output=True, text=True
        )
        expect(done.returncode == 0, f"`doorward {arguments[0]}` to pass", done.stderr[-2000:])
        return done.stdout
