"""Refusals of a model's SQL. Each says how to correct it, and none quotes a literal."""

import difflib
import re
from collections.abc import Iterable

from doorward.gateway.infra.errors import Reason, Refusal


def invalid(message: str) -> Refusal:
    return Refusal(Reason.INVALID, message)


def too_complex(limit: str) -> Refusal:
    return invalid(f"The query {limit}. Simplify it, or split it into several queries.")


def protected(column: str, use: str) -> Refusal:
    return invalid(
        f"The column {shown(column)} is protected, so it cannot be used in {use}: the answer would"
        " disclose its values. Select it as it is, and use other columns, such as the table's key,"
        " for the rest."
    )


def shown(name: str) -> str:
    """A name as a message shows it: short, and quoted if SQL needs that."""
    if re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        return name[:63]
    return f'"{name[:63]}"'


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known names nearest to `name`. It is empty if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:63].lower(), by_lower_case)
    if not matches:
        return ""
    return f" Did you mean {' or '.join(shown(by_lower_case[match]) for match in matches)}?"
