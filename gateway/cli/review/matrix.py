"""`doorward policy matrix`."""

import json
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from doorward.gateway.cli.options import folder_argument

_BRIEF = ("role", "tool", "rows", "confirmation", "refused", "revealed", "masked", "approval")
_NOTES = (
    "confirmation",
    "approval",
    "refused",
    "refused_by",
    "revealed",
    "revealed_if",
    "revealed_in_text",
    "masked",
)


@click.command()
@folder_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "csv", "json"]),
    default="table",
    show_default=True,
    help="How to print the matrix.",
)
@click.option("--role", help="Show only this role.")
def matrix(folder: Path | None, form: str, role: str | None) -> None:
    """Print each role's tools, rows and fields. CSV and JSON list every visible field.

    The notes `confirmation`, `approval` and `refused` say when a call waits or is refused, and
    `refused by` names a tier or rule that always refuses it. `revealed` and `masked` list protected
    fields, `revealed in text` the classes shown in free text, and `revealed if` the argument that
    must ask for them. A call's page, or a pipeline that it would start, can still refuse it.
    """
    from doorward.gateway.cli.review.folder import compile_folder
    from doorward.gateway.infra.audit.search import csv_line
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.review import matrix as access

    policy = compile_folder(load_settings(), folder)
    roles = policy.pack.roles
    if role and role not in roles:
        raise click.BadParameter(f"give one of {', '.join(roles)}", param_hint="--role")
    entries = [a.model_dump() for a in access.matrix(policy) if role in (None, a.role)]
    if form == "json":
        click.echo(json.dumps(entries, indent=2))
        return
    names = list(access.Access.model_fields if form == "csv" else _BRIEF)
    rows = [[_cell(entry[name]) for name in names] for entry in entries]
    if form == "csv":
        click.echo("".join(map(csv_line, [names, *rows])), nl=False)
    elif form == "markdown":
        for row in (names, ["---"] * len(names), *rows):
            click.echo("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
    elif entries:
        _table(entries)
    else:
        click.echo(f"{role or 'Every role'} is granted nothing.")


def _cell(value: str | list[str]) -> str:
    return value if isinstance(value, str) else ", ".join(value)


def _table(entries: list[dict[str, Any]]) -> None:
    """Prints the matrix by role. It leaves out what is usual, so that the rest stands out."""
    width = max(len(entry["tool"]) for entry in entries)
    for index, (role, of_role) in enumerate(groupby(entries, key=itemgetter("role"))):
        click.echo(f"\n{role}" if index else role)
        for entry in of_role:
            notes = [
                f"{name.replace('_', ' ')}: {_cell(entry[name])}"
                for name in _NOTES
                if _cell(entry[name]) not in ("", "never")
            ]
            lines = f"\n{'':<{width + 4}}".join([entry["rows"], *notes])
            click.echo(f"  {entry['tool']:<{width}}  {lines}".rstrip())
