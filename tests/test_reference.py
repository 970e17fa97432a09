"""The generated reference is current and complete, and its schemas accept what the gateway does."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft7Validator
from pydantic import BaseModel

from doorward.gateway.cli import main
from doorward.gateway.cli.editing.draft import Draft
from doorward.gateway.policy.files.folder import read_folder
from scripts.reference import generate
from scripts.reference.schemas import descriptions

ROOT = Path(__file__).parents[1]


class HalfDescribed(BaseModel):
    described: int
    """It has a description."""
    bare: int


def problems(name, text):
    schema = json.loads((ROOT / f"policies/schemas/{name}.json").read_text())
    return [error.message for error in Draft7Validator(schema).iter_errors(yaml.safe_load(text))]


def assert_fits_the_schemas(folder):
    files = [file for file in (folder / "policies").rglob("*.yaml") if file.stem != "left-out"]
    assert len(files) >= 5
    for file in files:
        name = "tests" if file.parent.name == "tests" else file.stem
        assert problems(name, file.read_text()) == [], file
        if folder != ROOT:
            first = file.read_text().splitlines()[0]
            named = file.parent / first.removeprefix("# yaml-language-server: $schema=")
            assert named.read_text() == (ROOT / f"policies/schemas/{name}.json").read_text()


def test_the_generated_files_are_current():
    stale = [name for name, text in generate().items() if (ROOT / name).read_text() != text]
    assert not stale, "Run `make docs`."


def test_a_field_needs_a_description():
    with pytest.raises(ValueError, match="needs a docstring under bare"):
        descriptions(HalfDescribed)


def test_every_variable_that_the_code_names_is_listed():
    code = "".join(file.read_text() for file in (ROOT / "gateway").rglob("*.py"))
    named = set(re.findall(r"DOORWARD_(?!SERVICE_)[A-Z_]+", code))
    listed = re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/reference/settings.md").read_text())
    assert named - set(listed) == set()


def test_the_shipped_policy_fits_the_schemas():
    assert_fits_the_schemas(ROOT)


def test_the_schemas_are_no_part_of_a_revision(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    assert_fits_the_schemas(tmp_path)
    revision = read_folder(tmp_path).revision
    shutil.rmtree(tmp_path / "policies/schemas")
    assert read_folder(tmp_path).revision == revision


def test_a_file_that_a_later_command_adds_names_its_schema(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    draft = Draft(tmp_path)
    draft.files["policies/organisations.yaml"] = "names: [org_id]\n"
    draft.save()
    assert_fits_the_schemas(tmp_path)


@pytest.mark.parametrize("source", ["--client", "--database shop.db", "--openapi api.json"])
def test_what_init_writes_fits_the_schemas(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("create table note (id integer primary key, org_id integer, ssn text)")
    query = {"name": "org_id", "in": "query", "schema": {"type": "string"}}
    paths = {"/notes": {"get": {"operationId": "list_notes", "parameters": [query]}}}
    servers = [{"url": "http://127.0.0.1:1"}]
    Path("api.json").write_text(
        json.dumps({"openapi": "3.1.0", "servers": servers, "paths": paths})
    )
    result = CliRunner().invoke(main, ["init", "notes", *source.split()])
    assert result.exit_code == 0, result.output
    assert_fits_the_schemas(tmp_path / "notes")


@pytest.mark.parametrize(
    ("name", "good", "typo"),
    [
        ("identity", "issuers: [{issuer: a, audience: b, algorithms: [HS256]}]", "HS256"),
        ("tools", "rows: {Issue: {id: integer, user: {login: text}, tags: [text]}}", "integer"),
        ("tools", "services: {a: {via: mcp, tools: {b: {kind: read, fixed: null}}}}", "fixed"),
        ("tools", "principal: {teams: text list}", "list"),
    ],
)
def test_a_schema_takes_short_forms_and_refuses_a_typo(name, good, typo):
    assert problems(name, good) == []
    assert problems(name, good.replace(typo, typo + "x"))
