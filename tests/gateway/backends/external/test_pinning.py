"""From a service's own document to a policy folder."""

import json

import pytest
import yaml

from doorward.gateway.backends.external.pinning.sources import offered
from doorward.gateway.infra.settings import SetupError, load_settings
from tests.support.shell import Shell

SPEC = """
openapi: 3.0.3
servers: [{url: "http://127.0.0.1:9/{v}", variables: {v: {default: v1}}}]
components:
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string, nullable: true}
        tame: {type: string, enum: [yes, no], default: no}
    Tree: {properties: {child: {$ref: "#/components/schemas/Tree"}}}
paths:
  /pets/{id}:
    parameters: [{name: id, in: path, schema: {type: integer}}]
    get: {operationId: get pet}
    patch:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
  /trees:
    post:
      operationId: circle
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Tree"}}}}
    put:
      operationId: remote
      requestBody: {content: {application/json: {schema: {$ref: "other.yaml#/Tree"}}}}
    get: {operationId: header, parameters: [{name: X-Role, in: header, required: true}]}
  /../admin: {get: {operationId: escapes}}
"""


def read(tmp_path, content):
    (tmp_path / "spec").write_bytes(content)
    return offered(load_settings({}), "pets", "openapi", str(tmp_path / "spec"))


@pytest.mark.parametrize("saved", [SPEC, "\ufeff" + SPEC.replace("\n", "\r\n")])
def test_operations_become_pins_and_each_other_is_skipped_with_its_cause(tmp_path, saved):
    offers = read(tmp_path, saved.encode())
    assert offers.url == "http://127.0.0.1:9/v1"
    assert {name: offer.reads for name, offer in offers.tools.items()} == {
        "get_pet": True,
        "patch_pets_id": False,
        "header": True,
        "circle": False,
    }
    assert offers.tools["patch_pets_id"].pin.input_schema["properties"] == {
        "id": {"type": "integer"},
        "name": {"type": ["string", "null"]},
        "tame": {"type": "string", "enum": ["yes", "no"]},
    }
    causes = {
        "remote": "cannot be read",
        "escapes": "dot segment",
    }
    assert offers.skipped.keys() == causes.keys()
    assert all(cause in offers.skipped[name] for name, cause in causes.items())


def test_a_document_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    doubling = "a0: &a0 [x, x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
    )
    for content, cause in [
        (b"swagger: 1.2", "neither Swagger 2.0 nor"),
        (SPEC.encode("utf-16"), "not UTF-8"),
        (b"{", "neither JSON nor YAML"),
        (doubling.encode(), "values from aliases"),
    ]:
        with pytest.raises(SetupError, match=cause):
            read(tmp_path, content)


def test_a_started_folder_grants_nothing_and_passes_its_own_cases(tmp_path):
    tools = [{"type": "function", "function": {"name": name}} for name in ("send", "no")]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    assert "Pinned 2" in Shell(tmp_path).run("init", "agent", "--client", "tools.json")
    shell = Shell(tmp_path / "agent")
    assert "1 passed, 0 failed" in shell.run("policy", "test")
    declared = yaml.safe_load((shell.folder / "policies/tools.yaml").read_text())
    assert declared["services"]["agent"]["tools"] == {n: {"kind": "write"} for n in ("send", "no")}
    explained = shell.run("policy", "explain", "--role", "MEMBER", "send", exits=1)
    assert "denied" in explained.lower()


def test_init_names_the_tools_to_grant_and_token_says_why_it_fails(tmp_path):
    tools = [{"type": "function", "function": {"name": name}} for name in ("send", "no")]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    started = Shell(tmp_path).run("init", ".", "--service", "agent", "--client", "tools.json")
    assert "remove its # in policies/grants.csv: no, send." in started
    (tmp_path / "policies.polar").write_text("allow(")
    refused = Shell(tmp_path).run("token", "ana", "--role", "MEMBER", exits=1)
    assert refused.startswith("No token was issued")
    assert "policies.polar:1" in refused
