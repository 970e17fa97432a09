"""Generates docs/reference/ and policies/schemas/ from the code. `make docs` writes them."""

import json

from scripts.reference import pages, schemas


def generate() -> dict[str, str]:
    """Gives the text of each generated file, by its path in the checkout."""
    by_name = {name: schemas.schema_of(model) for name, model in schemas.MODELS.items()}
    files = {
        "docs/reference/settings.md": pages.settings(),
        "docs/reference/commands.md": pages.commands(),
        "docs/reference/policy-keys.md": pages.policy_keys(by_name),
    }
    del by_name["left-out"]  # `doorward tools` writes that file, so no editor needs its schema.
    for name, schema in by_name.items():
        files[f"policies/schemas/{name}.json"] = json.dumps(schema, indent=2) + "\n"
    return files
