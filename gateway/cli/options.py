"""The options and arguments that several commands share."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click


class PolicyFolder(click.Path):
    """A folder that holds a policy."""

    def __init__(self) -> None:
        super().__init__(exists=True, file_okay=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        folder: Any = super().convert(value, param, ctx)
        if not (folder / "policies.polar").exists():
            self.fail(f"there is no policies.polar in {folder}", param, ctx)
        return folder


def moment(text: str) -> datetime:
    """Reads a time as the trail prints one, or any shorter form of it."""
    try:
        found = datetime.fromisoformat(text)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("give a date or a time, such as 2026-12-01 or 2026-12-01T09:30Z") from None


since_option = click.option(
    "--since",
    type=moment,
    metavar="TIME",
    help="Start at this ISO 8601 time, in UTC unless it has an offset.",
)
folder_argument = click.argument("folder", required=False, type=PolicyFolder())
json_lines_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on each line."
)

_role = click.option(
    "--role", "roles", multiple=True, help="With no pack: a role in the token. It can be repeated."
)
_org = click.option("--org", metavar="ID", help="With no pack: the token's organisation.")
_claim = click.option(
    "--claim",
    "claims",
    multiple=True,
    metavar="NAME=VALUE",
    help="With no pack: another claim of the token. It can be repeated.",
)


def claim_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--role`, `--org` and `--claim`, which `token.read_claims` checks."""
    return _role(_org(_claim(command)))
