"""`doorward import`."""

import asyncio
import codecs
import csv
import time
from pathlib import Path

import click

from doorward.gateway.cli.csv_import.columns import CsvOptions, layouts
from doorward.gateway.cli.csv_import.plan import Plan
from doorward.gateway.cli.csv_import.problems import Rejected
from doorward.gateway.cli.csv_import.run import counts, import_folder, wider_access
from doorward.gateway.cli.csv_import.writing import access_records
from doorward.gateway.cli.database import open_directory, org_option
from doorward.gateway.cli.output import counted, echo_table
from doorward.gateway.infra.settings import SetupError, load_settings

_MARKS = {"point": ".", "comma": ","}


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not an encoding, such as cp1252 or utf-16") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


@click.command("import")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@org_option
@click.option("--dry-run", is_flag=True, help="Report what would change, and change nothing.")
@click.option(
    "--widen-access", is_flag=True, help="Let it lift suspensions, and add roles to existing users."
)
@click.option("--dates", type=click.Choice(["mdy", "dmy"]), help="How to read 03/04/2026.")
@click.option("--decimal", type=click.Choice(list(_MARKS)), help="What marks decimals in 1.234.")
@click.option(
    "--encoding",
    type=_encoding,
    default="utf-8",
    metavar="NAME",
    show_default=True,
    help="The encoding of the files.",
)
@click.option("--template", is_flag=True, help="Write empty files to DIR, and explain the columns.")
def import_(
    folder: Path,
    org: str | None,
    dry_run: bool,
    widen_access: bool,
    dates: str | None,
    decimal: str | None,
    encoding: str,
    template: bool,
) -> None:
    """Add or update rows from a CSV per table, all or nothing. Exits 1 if a file has a problem."""
    if template and dry_run:
        raise click.UsageError("--template has no dry run. It overwrites nothing.")
    try:
        if template:
            _write_templates(folder)
        else:
            options = CsvOptions(dates=dates, decimal=_MARKS.get(decimal or ""), encoding=encoding)
            asyncio.run(_import(folder, org, options, dry_run=dry_run, widen_access=widen_access))
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}.") from None
    except Rejected as rejected:
        click.echo(rejected, err=True)
        problems = counted(rejected.count, "problem")
        raise click.ClickException(f"{problems}. Nothing was imported.") from None


async def _import(
    folder: Path, org_name: str | None, options: CsvOptions, *, dry_run: bool, widen_access: bool
) -> None:
    shown_at: dict[str, float] = {}

    def progress(stage: str, rows: int) -> None:
        if rows and (stage not in shown_at or time.monotonic() - shown_at[stage] >= 1):
            shown_at[stage] = time.monotonic()
            click.echo(f"{stage}: {rows:,}", err=True)

    async with open_directory(real_data=not dry_run) as directory:
        org = await directory.organisation(org_name)
        plans = await import_folder(
            directory, org, folder, options, progress, dry_run=dry_run, widen_access=widen_access
        )
    echo_table([["FILE", "ADDED", "CHANGED", "UNCHANGED", "CHANGES IN"], *map(_summary, plans)])
    for plan in plans:
        if plan.sheet.layout.is_users:
            _echo_access_changes(plan)
    if not widen_access and (unasked := wider_access(plans)):
        click.echo(f"The import itself would stop at:\n{unasked}")
    if dry_run:
        click.echo(f"This was a dry run for {org.name}. Nothing was imported.")
    else:
        click.echo(f"Imported into {org.name}.")


def _echo_access_changes(plan: Plan) -> None:
    for change in plan.changed:
        for action, details in access_records(change):
            pairs = []
            for name, value in details.items():
                text = ",".join(value) if isinstance(value, list) else value
                pairs.append(f"{name}={text}")
            click.echo(f"Access changes: {action} {' '.join(pairs)}")


def _summary(plan: Plan) -> list[str]:
    changed = {key for change in plan.changed for key in change.values}
    headings = (field.heading for key, field in plan.sheet.layout.fields.items() if key in changed)
    return [plan.sheet.name, *(f"{n:,}" for n in counts(plan).values()), ", ".join(headings)]


def _write_templates(folder: Path) -> None:
    tables = layouts(load_settings().load_pack())
    if taken := [layout.file for layout in tables if (folder / layout.file).exists()]:
        raise SetupError(f"{folder} already holds {', '.join(taken)}. Nothing was written.")
    folder.mkdir(parents=True, exist_ok=True)
    for layout in tables:
        # With the byte order mark, Excel opens it as UTF-8, and saves it so.
        with (folder / layout.file).open("x", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerow(field.heading for field in layout.fields.values())
        click.echo(f"\n{layout.file}")
        echo_table(
            ["", field.heading, "needed" if key in layout.required else "", field.accepts]
            for key, field in layout.fields.items()
        )
    click.echo(f"\nWrote {len(tables)} empty files to {folder}. Fill those that you need.")
