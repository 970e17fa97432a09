"""The values of which scratch rows are made, and the protected ones that are planted in them."""

from typing import Any

from doorward.gateway.policy import Policy
from doorward.gateway.policy.language.types import Type

NAME = "1"
"""The user's id, and every text and number in a claim or a row, so that rules find them equal."""
UUID = "00000000-0000-4000-8000-000000000001"
SAMPLES: dict[str, object] = {
    "text": NAME,
    "integer": 1,
    "number": 1,
    "boolean": False,
    "date": "2030-01-02",
    "datetime": "2030-01-02T03:04:05Z",
    "uuid": UUID,
}
_SSN = "536-90-4417"
NOTE = f"The SSN is {_SSN}."


def sample(of: Type) -> Any:
    """A value of a declared type, as JSON holds it."""
    if of.kind == "record":
        return {name: sample(field) for name, field in of.fields.items()}
    if of.kind == "list":
        return [sample(of.item)]
    return SAMPLES.get(of.kind)


def canary(field_class: str) -> str:
    return f"protected-{field_class}-value"


def planted(policy: Policy) -> dict[str, str]:
    """The protected values that services and databases hold, each with its class."""
    values = {canary(name): name for name in policy.fields.classes}
    values[_SSN] = policy.fields.by_kind["ssn"]
    return values
