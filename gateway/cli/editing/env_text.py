"""Sets and removes variables in the text of a .env file."""

import io
import re
from collections.abc import Collection, Mapping

from dotenv.parser import parse_stream


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """Sets each variable. One with no value is written as a comment, for the user to fill in."""
    lines = without_variables(text, variables).splitlines()
    for name, value in variables.items():
        lines.append(f"{name}={_quoted(value)}" if value else f"# {name}=")
    return "".join(f"{line}\n" for line in lines)


def without_variables(text: str, names: Collection[str]) -> str:
    return "".join(
        binding.original.string
        for binding in parse_stream(io.StringIO(text))
        if (binding.key or binding.original.string.strip("#= \n")) not in names
    )


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@+=-]*", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
