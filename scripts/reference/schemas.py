"""The JSON Schema of each YAML policy file, with the docstring under each field as its description.

The docstrings are read from the source here. Pydantic's `use_attribute_docstrings` would read them
each time the gateway starts.
"""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from doorward.gateway.cli.editing.left_out import LeftOut
from doorward.gateway.policy.cases import reader
from doorward.gateway.policy.files import (
    agents,
    fields,
    identity,
    limits,
    organisations,
    pages,
    tools,
)
from doorward.gateway.policy.files.yaml_reader import blank_as_empty

Schema = dict[str, Any]

MODELS: dict[str, type] = {
    "identity": identity.Identity,
    "tools": tools.Declarations,
    "fields": fields.Fields,
    "organisations": organisations.OrganisationsFile,
    "limits": limits.Limits,
    "pages": pages._PagesFile,
    "agents": agents.Agents,
    "tests": reader._File,
    "left-out": dict[str, LeftOut],
}


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Gives each field's docstring, and fails if a field has none."""
    found = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        source = ast.parse(inspect.getsource(owner))
        for pair in pairwise(source.body[0].body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    if missing := [name for name in model.model_fields if name not in found]:
        raise ValueError(f"{model.__name__} needs a docstring under {', '.join(missing)}.")
    return found


class _ForEditors(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> Schema:
        result = super().model_schema(schema)
        for name, text in descriptions(schema["cls"]).items():
            result["properties"][name]["description"] = text
        return result

    def function_before_schema(self, schema: Any) -> Schema:
        result = super().function_before_schema(schema)
        if schema["function"]["function"] is blank_as_empty:
            return {"anyOf": [result, {"type": "null"}]}
        return result

    def frozenset_schema(self, schema: Any) -> Schema:
        """A file may repeat an item of a set."""
        return self.list_schema(schema)

    def encode_default(self, dft: Any) -> Any:
        """A set's order differs from run to run."""
        return super().encode_default(sorted(dft) if isinstance(dft, frozenset) else dft)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        """Keys keep the order that they have in the code."""
        return value


def schema_of(model: type) -> Schema:
    """Uses draft 7, which editors support best."""
    schema = TypeAdapter(model).json_schema(schema_generator=_ForEditors)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
