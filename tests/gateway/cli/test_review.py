"""A reviewer tightens the policy of a running demo, as docs/reviewing.md says."""

import csv
import json
import shutil
import time

from tests.support.shell import Shell
from tests.support.world import copy_policy

TIGHTER = '\nforbid(_actor, "read", p: Property) if p.status = "hot_lead";\n'


def test_explain_replay_reload_and_status(tmp_path):
    shell, rules = Shell(copy_policy(tmp_path / "live")), tmp_path / "live/policies.polar"
    candidate = shutil.copytree(shell.folder, tmp_path / "candidate") / "policies.polar"
    candidate.write_text(rules.read_text() + TIGHTER)
    detail = ["explain", "--as", "agent@lynkedup.example", "get_property_detail"]

    def wait_for(text):
        deadline = time.monotonic() + 60
        while text not in shell.log.read_text():
            assert time.monotonic() < deadline, shell.log.read_text()
            time.sleep(0.1)

    with shell.serving("demo") as http:
        headers = shell.bearer("agent")

        def status():
            path = "/api/v1/tools/get_property_detail"
            return http.post(path, headers=headers, json={"property_id": 5}).status_code

        assert status() == 200
        assert "may read Property:5" in shell.run("policy", *detail, "property_id=264 Birch")
        replayed = shell.run("policy", "replay", candidate.parent, exits=1)
        assert "1  agent@lynkedup.example  get_property_detail: read Property: allowed" in replayed

        rules.write_text(candidate.read_text().replace("hot_lead", "hot_laed"))
        wait_for("REFUSED")
        said = shell.run("policy", "status", exits=1)
        assert ('did you mean "hot_lead"' in said, "do NOT run" in said) == (True, True)
        rules.write_text(candidate.read_text())
        wait_for("is loaded")
        assert status() == 404
        assert "Every worker runs these files" in shell.run("policy", "status")
    assert 'row.status = "hot_lead"' in shell.run("policy", *detail, '{"property_id": 5}', exits=1)
    assert "No worker is running" in shell.run("policy", "status", exits=1)


def test_the_matrix_says_the_same_in_each_format(tmp_path):
    shell = Shell(copy_policy(tmp_path))

    def printed(form):
        return shell.run("policy", "matrix", "--format", form)

    cells = [(entry["role"], entry["tool"]) for entry in json.loads(printed("json"))]
    rows = csv.DictReader(printed("csv").splitlines())
    assert [(row["role"], row["tool"].lstrip("'")) for row in rows] == cells
    lines = printed("markdown").splitlines()[2:]
    assert [tuple(line[2:].split(" | ")[:2]) for line in lines] == cells
    assert printed("table").endswith("AUDITOR\n  @console\n")
