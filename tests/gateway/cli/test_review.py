"""A reviewer tightens the policy of a running demo, as docs/guides/reviewing.md says."""

import csv
import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import get_args

from doorward.gateway.cli.review.explain import explain
from doorward.gateway.policy import Channel
from tests.support.shell import Shell
from tests.support.world import copy_policy

GUIDE = Path(__file__).parents[3] / "docs/guides/reviewing.md"
VARYING = re.compile(r"…|\b[0-9a-f]{16}\b|\b\d{2,}\b")  # Also revisions, lines and counts of cases.


def patch(folder, block):
    header, *lines = block.splitlines(keepends=True)
    path = folder / header.removeprefix("+++ ").strip()
    old, new = ("".join(line[1:] or line for line in lines if line[0] != sign) for sign in "+-")
    assert path.read_text().count(old) == 1, old
    path.write_text(path.read_text().replace(old, new))


def follow(shell, command, shown):
    """Run a line of the guide, and give its exit code. `status` may first have to catch up."""
    pattern = ".*?".join(map(re.escape, VARYING.split(shown.replace("…\n", "…"))))
    env = shell.env | {"PATH": f"{Path(sys.executable).parent}:{shell.env['PATH']}"}
    deadline = time.monotonic() + (90 if command.endswith("status") else 0)
    while True:
        done = subprocess.run(
            ["sh", "-c", command], cwd=shell.folder, env=env, capture_output=True, text=True
        )
        if re.fullmatch(pattern, done.stdout + done.stderr, re.DOTALL):
            return done.returncode
        assert time.monotonic() < deadline, f"$ {command}\n{done.stdout}{done.stderr}"
        time.sleep(2)


def test_the_guide_says_what_happens(tmp_path):
    Shell(tmp_path).run("init", "live")
    shell, failing = Shell(tmp_path / "live"), []
    with shell.serving("demo") as http:
        headers = shell.bearer("subcontractor")

        def read(project):
            path = "/api/v1/tools/get_project_context"
            return http.post(path, headers=headers, json={"project_id": project}).status_code

        assert (read(1), read(4)) == (200, 200)
        for kind, block in re.findall(r"```(diff|console)\n(.*?)```", GUIDE.read_text(), re.DOTALL):
            if kind == "diff":
                patch(shell.folder, block)
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                if follow(shell, command, shown):
                    failing.append(command.split()[2])
        assert (read(1), read(4)) == (404, 200)
    assert failing == ["test", "replay", "status", "explain"]
    assert "No worker is running" in shell.run("policy", "status", exits=1)
    later = shell.run("policy", "replay", ".", "--since", "2999-01-01T00:00:00+02:00")
    assert later.startswith("Of 0 decisions")

    saving, head = ("audit", "verify", "--save-checkpoint"), shell.folder / "head.json"
    assert "not a checkpoint" in shell.run(*saving, "policies.polar", exits=2)
    shell.run(*saving, head)
    saved = head.read_text()
    with closing(sqlite3.connect(shell.folder / ".doorward/doorward.db")) as db, db:
        for (name,) in db.execute("select name from sqlite_master where type='trigger'").fetchall():
            db.execute(f"drop trigger {name}")
        db.execute("delete from audit_logs where seq = (select max(seq) from audit_logs)")
    assert "was cut" in shell.run(*saving, head, exits=1)
    assert head.read_text() == saved


def test_the_commands_load_nothing_heavy_until_one_runs():
    code = (
        "import sys; from doorward.gateway.cli import main\n"
        "for words in (['--help'], ['policy', '--help']): main(words, standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"sqlalchemy", "pydantic", "lark"}.isdisjoint(loaded)
    (channel,) = (option for option in explain.params if option.name == "channel")
    assert tuple(channel.type.choices) == get_args(Channel)


def test_the_matrix_says_the_same_in_each_format(tmp_path):
    shell = Shell(copy_policy(tmp_path))

    def printed(form):
        return shell.run("policy", "matrix", "--format", form)

    cells = [(entry["role"], entry["tool"]) for entry in json.loads(printed("json"))]
    rows = csv.DictReader(printed("csv").splitlines())
    assert [(row["role"], row["tool"].lstrip("'")) for row in rows] == cells
    lines = printed("markdown").splitlines()[2:]
    assert [tuple(line[2:].split(" | ")[:2]) for line in lines] == cells
    assert "AUDITOR\n  @console\n  @labels\nfront_desk\n" in printed("table").replace("\n\n", "\n")


def test_only_a_chat_has_a_page(tmp_path):
    asked = ("policy", "explain", "--page", "leads", "--channel", "api", "list_documents")
    assert "Only a chat has a page" in Shell(tmp_path).run(*asked, exits=2)
