"""`init --database`, and the review of a schema's drift, as a user runs them."""

import asyncio
import json
import os
import re
from contextlib import aclosing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from doorward.gateway.backends.database.connections import ServiceDatabases
from doorward.gateway.backends.database.schema.drift import log_drift
from doorward.gateway.cli import main
from doorward.gateway.cli.doctor.databases import findings
from doorward.gateway.cli.editing.database.protected_columns import guess_classes
from doorward.gateway.cli.starter_templates import FIELDS
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.catalog.database import ColumnPin, TablePin
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from tests.support.shop import SCHEMA, run_script


def run(*words, exits=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


def alter(url, script):
    asyncio.run(run_script(url, script))


def pinned(service="shop"):
    lock = json.loads(Path("policies/tools.lock.json").read_text())
    tables = lock["databases"][service]["tables"]
    return {name: [one["name"] for one in table["columns"]] for name, table in tables.items()}


def classed(name):
    return yaml.safe_load(Path("policies/fields.yaml").read_text())["classes"][name]["columns"]


def add_class(line):
    fields = Path("policies/fields.yaml")
    fields.write_text(fields.read_text().replace("classes:\n", f"classes:\n  {line}\n"))


def uncomment(name, pattern):
    text, count = re.subn(rf"(?m)^( *)# ({pattern})", r"\1\2", Path(name).read_text())
    Path(name).write_text(text)
    return count


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    for name in [name for name in os.environ if name.startswith("DOORWARD_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def url(tmp_path):
    alter(f"sqlite:///{tmp_path}/shop.db", SCHEMA)
    return f"sqlite:///{tmp_path}/shop.db"


def test_a_new_folder_allows_nothing_and_all_its_suggestions_are_valid(url):
    run("init", ".", "--database", "../shop.db")
    assert re.search(r"_URL=sqlite:////.*shop.db", Path(".env").read_text())
    assert classed("ssn") == ["Customer.ssn"]
    assert not re.search(r"(?m)^allow", Path("policies.polar").read_text())
    assert Path("policies.polar").read_text().endswith("\n")  # So `echo RULE >>` works.
    assert not re.search(r"(?m)^p,", Path("policies/grants.csv").read_text())

    assert uncomment("policies.polar", "allow") == len(pinned()) + 1
    assert uncomment("policies/tools.yaml", r"find_|edit_|  (kind|sql|param|update|columns)") == 8
    assert uncomment("policies/fields.yaml", r"\w+: {columns") == 2
    assert "InvoiceLine) if row.invoice.customer_id = " in Path("policies.polar").read_text()
    assert "is valid" in run("policy", "check")


def test_a_new_column_is_hidden_until_it_is_accepted_and_is_then_classed(url):
    run("init", ".", "--database", url)
    alter(url, "alter table rep add api_token text; alter table customer drop ssn")
    assert "+ column api_token" in run("tools", "status", exits=1)
    assert "api_token" not in pinned()["Rep"]

    said = run("tools", "accept", "--all")
    assert "no longer classed: Customer.ssn" in said
    assert classed("credential") == ["Rep.api_token"]
    assert "as pinned" in run("tools", "status")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("alter table customer rename ssn to code", "Customer.code"),
        (
            "alter table customer rename to client; alter table client rename ssn to code",
            "Client.code",
        ),
    ],
)
def test_a_class_follows_a_renamed_column_or_table(url, script, expected):
    run("init", ".", "--database", url)
    alter(url, script)
    assert "ssn was classed as ssn" in run("tools", "status", exits=1)
    if expected == "Client.code":
        assert "together" in run("tools", "accept", "shop", "customer", exits=2)
    run("tools", "accept", "--all")
    assert classed("ssn") == [expected]


def test_a_class_follows_values_whose_old_name_is_still_in_use(url):
    run("init", ".", "--database", url)
    alter(url, "alter table customer rename ssn to code; alter table customer add ssn text")
    run("tools", "accept", "--all")
    assert classed("ssn") == ["Customer.ssn", "Customer.code"]


def test_a_view_keeps_the_class_of_a_column_that_was_renamed_under_it(url):
    alter(url, "create view card as select name as name from customer")
    run("init", ".", "--database", url)
    add_class("who: {columns: [Customer.name]}")
    alter(url, "alter table customer rename name to label")
    run("tools", "accept", "--all")
    assert {"Card.name", "Customer.label"} <= set(classed("who"))


def test_a_column_that_could_have_had_either_class_gets_neither(url):
    run("init", ".", "--database", url)
    add_class("who: {columns: [Customer.name]}")
    alter(url, "alter table customer rename ssn to a; alter table customer rename name to b")
    run("tools", "accept", "--all")
    assert sorted(classed("unreviewed")) == ["Customer.a", "Customer.b"]


def test_a_case_whose_sql_is_refused_is_denied(url):
    run("init", ".", "--database", url)
    uncomment("policies.polar", "allow")
    with Path("policies/grants.csv").open("a") as grants:
        grants.write("p, MEMBER, query\n")

    def result(column, exits, **outcome):
        call = {"tool": "query", "args": {"sql": f"select 1 from customer where {column} = 'x'"}}
        file = {
            "principals": {"ann": {"id": 1, "org_id": 7, "roles": ["MEMBER"]}},
            "cases": [{"name": "filter", "principal": "ann", "call": call, **outcome}],
        }
        Path("policies/tests/tools.yaml").write_text(yaml.safe_dump(file))
        return run("policy", "test", exits=exits)

    result("name", 0, expect="allowed", rule="MEMBER, query")
    assert "SQL is refused" in result("ssn", 1, expect="allowed", rule="MEMBER, query")
    result("ssn", 0, expect="denied")
    run("tools", "remove", "describe_tables")  # An edit vets the cases in the same way.


def test_drift_is_reported_by_doctor_and_in_the_log(url, caplog):
    run("init", ".", "--database", url)
    alter(url, "alter table rep add age int")
    settings = load_settings()
    policy = compile_policy(read_folder(Path()), settings.load_pack())

    async def start_and_examine():
        async with aclosing(ServiceDatabases(settings)) as databases:
            await log_drift(databases, policy)
        return [finding async for finding in findings(settings, policy)]

    ((state, text),) = asyncio.run(start_and_examine())
    assert state == "warn"
    assert "main.rep (+ column age)" in text
    assert text in caplog.text


def test_accepting_writes_nothing_while_a_rule_reads_a_column_that_is_gone(url):
    run("init", ".", "--database", url)
    with Path("policies.polar").open("a") as rules:
        rules.write('allow(actor: Principal, "read", rep: Rep) if rep.login = actor.id;\n')
    alter(url, "alter table rep drop login")
    assert '"login"' in run("tools", "accept", "--all", exits=2)
    assert "login" in pinned()["Rep"]


def test_what_was_left_out_is_no_drift_and_can_be_taken_later(url):
    run("init", ".", "--database", url, "--include", "invoice*", "--exclude", "*_line")
    assert list(pinned()) == ["Invoice"]
    alter(url, "create table new_line (a); create table new (a); alter table invoice add memo")
    assert "2 to review" in run("tools", "status", exits=1)
    run("tools", "accept", "--leave-out")
    run("tools", "add", "--include", "main.REP")
    assert "as pinned" in run("tools", "status")
    assert list(pinned()) == ["Invoice", "Rep"]
    assert "memo" not in pinned()["Invoice"]


def test_a_second_database_gets_names_of_its_own_and_can_be_removed(url, tmp_path):
    run("init", ".", "--database", url)
    alter(f"sqlite:///{tmp_path}/crm.db", "create table customer (id integer primary key, ssn)")
    assert "crm_query" in run("tools", "add", "--database", "../crm.db")
    assert classed("ssn") == ["Customer.ssn", "CrmCustomer.ssn"]
    run("tools", "remove", "crm_query")
    run("tools", "remove", "--service", "crm")
    assert classed("ssn") == ["Customer.ssn"]
    assert "Crm" not in Path("policies/tools.lock.json").read_text()
    assert "Customer" in pinned()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("missing.db", "there is no file"),
        ("sqlite:///missing.db", "there is no file"),
        ("mysql://ann:hunter2@127.0.0.1/shop", "must start with"),
        ("host=127.0.0.1 password=hunter2", "must start with"),
        ("postgresql://ann:hunter2@127.0.0.1/shop?colour=red", "colour is not supported"),
    ],
)
def test_a_bad_url_gets_one_line_without_its_password_and_creates_nothing(given, cause):
    (line,) = run("init", "new", "--database", given, exits=2).splitlines()
    assert cause in line
    assert "hunter2" not in line
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("SocialSecurityNumber", "integer", "ssn"),
        ("taxId", "text", "tax_id"),
        ("number", "text", "bank"),
        ("encrypted_password", "binary", "credential"),
        ("api_key_hash", "text", "credential"),
        ("must_change_password", "integer", None),
        ("issn", "text", None),
        ("password_changed_at", "text", None),
        ("input_tokens", "integer", None),
        ("bulletin", "text", None),
        ("card_type", "text", None),
    ],
)
def test_a_column_is_classed_by_how_its_name_ends(name, kind, expected):
    column = ColumnPin(name=name, type=kind, kind=kind)
    table = TablePin(schema="main", name="credit_cards", columns=[column])
    assert next(iter(guess_classes(FIELDS, {"Card": table}, {}).classed), None) == expected
