"""The ids by which the records of one call refer to each other."""

from collections.abc import Mapping
from typing import Any

_SHARED_RESOURCES = ("proposal", "run")


def link_keys(
    resource_type: str | None, resource_id: str | None, details: Mapping[str, Any]
) -> set[str]:
    """The ids of the calls, the proposal and the run that a record belongs to."""
    keys = [details.get("decision_id"), details.get("confirms"), details.get("run")]
    if isinstance(details.get("decision_ids"), list):
        keys += details["decision_ids"]
    if resource_type in _SHARED_RESOURCES:
        keys.append(resource_id)
    return {key for key in keys if isinstance(key, str) and key.isalnum() and len(key) <= 32}
