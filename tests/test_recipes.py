"""Runs each recipe of docs/guides/recipes.md, from the page, in a policy folder of its own."""

import re
from pathlib import Path

import pytest
import yaml

from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.review.lint import warnings
from tests.support.outside import FIELDS, load, pin, write_folder

PAGE = (Path(__file__).parents[1] / "docs/guides/recipes.md").read_text()
INTRODUCTION, *RECIPES = PAGE.split("\n## ")
PINS = {
    "pay": pin("POST /pay", amount="number"),
    "buy_seats": pin("POST /seats", seats="integer"),
    "send_mail": pin("POST /mail", to="string"),
    "invite": pin("POST /invite", guests={"type": "array", "items": {"type": "string"}}),
    "read_file": pin("GET /file", path="string"),
    "delete_file": pin("POST /delete", path="string"),
    "fetch_page": pin("GET /page", url="string"),
    "check_order": pin("GET /order", order_id="string"),
    "refund": pin("POST /refund", order_id="string"),
}
PINS["invite"]["input_schema"]["required"] = ["guests"]
KINDS = {
    name: {"kind": "read" if pinned["operation"]["method"] == "GET" else "write"}
    for name, pinned in PINS.items()
}
TOOLS = {"roles": ["MEMBER", "MANAGER"], "services": {"app": {"via": "openapi", "tools": KINDS}}}


def blocks(text, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_a_recipe_passes_its_cases_with_no_warning(recipe, tmp_path):
    given = yaml.safe_load(blocks(INTRODUCTION + recipe, "yaml"))
    assert len({case["expect"] for case in given["cases"]}) > 1
    classes = yaml.safe_load(FIELDS)["classes"] | given.pop("classes", {})
    totals = given.pop("totals", {})
    files = {
        "policies/fields.yaml": yaml.dump({"classes": classes}),
        "policies/tests/recipe.yaml": yaml.dump(given),
    }
    rules = blocks(recipe, "polar")
    write_folder(tmp_path, yaml.dump(TOOLS), PINS, rules=rules, files=files)
    limits = tmp_path / "policies/limits.yaml"
    limits.write_text(yaml.dump(yaml.safe_load(limits.read_text()) | {"totals": totals}))

    policy = load(tmp_path)  # It raises if a case fails.
    assert not [str(found) for found in warnings(policy) if "policies.polar" in str(found)]
    for text, masked in re.findall(r"`echo (.*?) \| doorward redact .*?` prints `(.*?)`", recipe):
        assert Masker(policy.fields).text(text) == masked
