"""`doorward org` and `doorward user`."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import wraps
from typing import Any, TypeVar

import click

from doorward.gateway.cli.csv_import.columns import layouts
from doorward.gateway.cli.database import open_directory, org_option, stored
from doorward.gateway.cli.options import json_lines_option
from doorward.gateway.cli.output import echo_table
from doorward.gateway.gate.identity import values
from doorward.gateway.gate.identity.directory import Directory, people_of
from doorward.gateway.gate.identity.suspensions import Suspensions
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.infra.storage.database import open_database
from doorward.gateway.infra.storage.migrate import migrate

T = TypeVar("T")

_email = click.argument("email", type=values.email)
_only_org = click.option(
    "--org", type=values.identifier, metavar="ID", help="With no pack: in this organisation only."
)
_NEVER_SEEN = (
    "The audit trail has nothing by this user yet. Check that this is their id as the console "
    "shows it, with any id_prefix."
)


@asynccontextmanager
async def _open_suspensions() -> AsyncIterator[Suspensions]:
    """Opens an existing database only: a new one in the wrong folder would suspend nobody."""
    settings = load_settings()
    async with stored(settings) as (database, _):
        await migrate(database, settings.load_pack())
        yield Suspensions(database)


def _has_no_pack() -> bool:
    return load_settings().load_pack().is_empty


def _with_directory(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        async def opened() -> None:
            async with open_directory() as directory:
                await command(directory, **options)

        asyncio.run(opened())

    return run


@click.group()
def org() -> None:
    """Add and list organisations."""


@org.command("add")
@click.argument("name", type=values.label)
@click.option(
    "--timezone",
    required=True,
    type=values.timezone,
    metavar="ZONE",
    help='Such as America/Chicago. It decides what "today" and "2pm" mean.',
)
def add_organisation(name: str, timezone: str) -> None:
    """Add an organisation. An empty database gets its tables first."""
    asyncio.run(_add_organisation(name, timezone))


async def _add_organisation(name: str, timezone: str) -> None:
    settings = load_settings()
    pack = settings.load_pack()
    people_of(pack)
    if not (settings.database_url or settings.sqlite_file.is_file()):
        settings.policy_folder()  # In the wrong folder, it would start a database that none serves.
    database = open_database(settings)
    try:
        await migrate(database, pack)
    finally:
        await database.close()
    async with open_directory(real_data=True) as directory:
        added = await directory.add_organisation(name, timezone)
    click.echo(f"Added {added.name}, in {added.timezone}, with the id {added.id}.")


@org.command("list")
@_with_directory
async def list_organisations(directory: Directory) -> None:
    """List the organisations."""
    found = await directory.organisations()
    rows = (
        [organisation.id, organisation.name, organisation.timezone, users]
        for organisation, users in found.items()
    )
    echo_table([["ID", "NAME", "TIME ZONE", "ACTIVE USERS"], *rows])


@click.group()
def user() -> None:
    """Add, change and list users. A change holds from their next request, and is recorded."""


@user.command("add")
@_email
@click.option("--name", required=True, type=values.label, metavar="TEXT", help="Their full name.")
@click.option(
    "--role",
    "roles",
    required=True,
    multiple=True,
    help="A role to give them. It can be repeated.",
)
@click.option("--external-id", type=values.label, metavar="ID", help="Their id in your CSV files.")
@org_option
@_with_directory
async def add_user(
    directory: Directory,
    email: str,
    name: str,
    roles: Sequence[str],
    external_id: str | None,
    org: str | None,
) -> None:
    """Add a user, under the address that their tokens name."""
    held = _roles(directory, roles)
    organisation = await directory.organisation(org)
    await directory.add_user(organisation, email, name, held, external_id)
    click.echo(f"Added {email} to {organisation.name}, as {_listed(held)}.")


@user.command()
@_email
@click.argument("roles", nargs=-1, required=True)
@_with_directory
async def role(directory: Directory, email: str, roles: Sequence[str]) -> None:
    """Give a user exactly these roles, in place of those that they hold."""
    held = _roles(directory, roles)
    before = await directory.set_roles(email, held)
    since = "as before" if before == held else f"and was {_listed(before)}"
    click.echo(f"{email} is {_listed(held)}, {since}.")


@user.command()
@click.argument("name", metavar="USER")
@_only_org
def suspend(name: str, org: str | None) -> None:
    """Refuse a user's tokens. Their rows and roles stay.

    USER is their address or, with no pack, their id with any id_prefix.
    """
    asyncio.run(_set_suspended(name, org, suspended=True))


@user.command()
@click.argument("name", metavar="USER")
@_only_org
def restore(name: str, org: str | None) -> None:
    """End a suspension. Tokens that have not expired work again."""
    asyncio.run(_set_suspended(name, org, suspended=False))


async def _set_suspended(name: str, org: str | None, *, suspended: bool) -> None:
    if _has_no_pack():
        name = _checked("USER", lambda: values.identifier(name))
        async with _open_suspensions() as suspensions:
            changed = await suspensions.set_suspended(name, org, suspended)
            seen_in = await suspensions.seen_in(name)
        was_seen = org in seen_in if org else bool(seen_in)
        if suspended and not was_seen:
            click.echo(_NEVER_SEEN, err=True)
    elif org is not None:
        raise click.UsageError("--org is for DOORWARD_PACK=none: an address names one user.")
    else:
        name = _checked("USER", lambda: values.email(name))
        async with open_directory() as directory:
            changed = await directory.set_suspended(name, suspended)
    state = "suspended" if suspended else "active"
    where = f" in {org}" if org else ""
    click.echo(f"{name} is {'now' if changed else 'already'} {state}{where}.")


@user.command()
@_email
@click.argument("column", metavar="TABLE.COLUMN")
@click.argument("external_id", type=values.label)
@_with_directory
async def link(directory: Directory, email: str, column: str, external_id: str) -> None:
    """Name a user in a column of one row, in place of whoever is named there."""
    links = {
        f"{layout.row.table.name}.{field.heading}": (layout.row, layout.row.table.c[field.key])
        for layout in layouts(directory.pack)
        for field in layout.fields.values()
        if field.refers_to is directory.user
    }
    column = _checked("TABLE.COLUMN", lambda: values.choice(column, list(links)))
    await directory.link(email, *links[column], external_id)
    click.echo(f"{email} is the {column} of {external_id}.")


@user.command("list")
@click.option("--org", help="List only this organisation's users, by its name or id.")
@json_lines_option
def list_users(org: str | None, as_json: bool) -> None:
    """List users, with their roles. With no pack, only the suspended ones are known."""
    listing = _list_suspended if _has_no_pack() else _list_users
    asyncio.run(listing(org, as_json))


async def _list_suspended(org: str | None, as_json: bool) -> None:
    async with _open_suspensions() as suspensions:
        found = await suspensions.listed(org)
    table = [["ID", "ORGANISATION", "STATE", "SINCE"]]
    for suspension in found:
        since = suspension.since.isoformat(timespec="seconds")
        table.append([suspension.id, suspension.organisation or "(every)", "suspended", since])
        if as_json:
            click.echo(json.dumps(asdict(suspension) | {"since": since, "suspended": True}))
    if not as_json:
        echo_table(table)


async def _list_users(org: str | None, as_json: bool) -> None:
    async with open_directory() as directory:
        users = await directory.users(None if org is None else await directory.organisation(org))
    if as_json:
        click.echo(
            "".join(json.dumps(asdict(person), default=str) + "\n" for person in users), nl=False
        )
        return
    table = [["EMAIL", "NAME", "ORGANISATION", "EXTERNAL ID", "STATE", "ROLES"]]
    for person in users:
        state = "suspended" if person.suspended else "active"
        table.append(
            [
                person.email,
                person.name,
                person.organisation,
                person.external_id or "-",
                state,
                _listed(person.roles),
            ]
        )
    echo_table(table)


def _roles(directory: Directory, names: Sequence[str]) -> frozenset[str]:
    held = _checked("the role", lambda: values.roles(names, directory.pack.roles))
    if not held:
        raise click.BadParameter("it is empty", param_hint="the role")
    return held


def _checked(name: str, read: Callable[[], T]) -> T:
    try:
        return read()
    except values.BadValue as error:
        raise click.BadParameter(str(error), param_hint=name) from None


def _listed(roles: Iterable[str]) -> str:
    return ", ".join(sorted(roles)) or "without a role"
