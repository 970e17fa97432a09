"""`doorward demo` in an empty folder. CI also runs this file against the installed wheel."""

import json
import shlex
import sqlite3
from contextlib import closing

import pytest

from tests.support.scripted import call, echo
from tests.support.shell import Shell

MESSAGE = "/api/v1/chatbot/message"


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_the_printed_request_works_and_its_conversation_survives_a_restart(shell):
    with shell.serving("demo") as http:
        (line,) = (line for line in shell.log.read_text().splitlines() if line.startswith("curl"))
        _, url, _, header, _, body = shlex.split(line)
        headers = dict([header.split(": ")])
        answer = http.post(url, headers=headers, content=body).json()
        assert [c["outcome"] for c in answer["calls"]] == ["allowed"]
        assert "$2,450.00" in answer["reply"]
        people = http.post("/api/v1/tools/get_all_personnel", headers=headers).json()["result"]
    with shell.serving("demo") as http:
        path = f"/api/v1/conversations/{answer['conversation_id']}"
        assert http.get(path, headers=headers).json()["messages"][1]["content"] == answer["reply"]
        again = http.post("/api/v1/tools/get_all_personnel", headers=headers).json()["result"]
        assert again == people
    assert "holds demo data" in _serve_on_demo_data(shell)


def _serve_on_demo_data(shell):
    shell.run("init", ".")
    return shell.run("serve", "--port", 0, exits=2)


def test_a_turn_is_masked_and_recorded_and_the_record_is_checked(shell, scripted_model):
    scripted_model.reset()
    groq = {"GROQ_API_KEY": "key", "GROQ_BASE_URL": scripted_model.url}
    with shell.serving("demo", **groq) as http:
        replies = {}
        for user in ("agent", "owner"):
            scripted_model.script(call("get_property_detail", property_id="45 Oak Ave"), echo)
            asked = {"message": "What do we know about 45 Oak Ave?"}
            replies[user] = http.post(MESSAGE, headers=shell.bearer(user), json=asked).json()
    assert "***-**-4417" in replies["agent"]["reply"]
    assert "536-90-4417" in replies["owner"]["reply"]
    assert "536-90" not in json.dumps([replies["agent"], scripted_model.requests])
    assert "536-90" not in shell.log.read_text()

    (seen,) = map(json.loads, shell.run("audit", "reveals", "--json").splitlines())
    assert (seen["viewer"], seen["field_class"]) == ("owner@lynkedup.example", "ssn")
    assert "45 Oak Ave" in seen["name"]
    assert "No active user" in shell.run("token", "nobody@lynkedup.example", exits=1)

    assert "intact" in shell.run("audit", "verify", "--save-checkpoint", "head.json")
    with closing(sqlite3.connect(shell.folder / ".doorward/doorward.db")) as db, db:
        for (name,) in db.execute("select name from sqlite_master where type='trigger'").fetchall():
            db.execute(f"drop trigger {name}")
        db.execute("delete from audit_logs where seq = (select max(seq) from audit_logs)")
    assert "was cut" in shell.run("audit", "verify", "--checkpoint", "head.json", exits=1)
