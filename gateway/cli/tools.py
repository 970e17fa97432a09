"""`doorward tools`: what services and clients offer today, beside what a reviewer accepted."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from doorward.gateway.cli.output import counted, some_of
from doorward.gateway.cli.source_options import (
    ONE_SOURCE,
    SourceOptions,
    as_service_name,
    source_options,
)
from doorward.gateway.infra.settings import Settings, load_settings

if TYPE_CHECKING:
    from doorward.gateway.backends.database.schema.drift import TableChange
    from doorward.gateway.backends.external.pinning.lock import PinChange
    from doorward.gateway.cli.pin_review import PinReview
    from doorward.gateway.policy.files.tools import Declarations

_service = click.argument("service", required=False)
_source = click.option(
    "--from",
    "source",
    metavar="FILE_OR_URL",
    help="The OpenAPI document or the client's tools, in place of the service's _SPEC variable.",
)


@click.group()
def tools() -> None:
    """Add, remove, review and pin the tools of outside services."""


@tools.command()
@source_options
def add(options: SourceOptions) -> None:
    """Add a service, or more tools or tables of one that the folder has. It grants nothing.

    It keeps your edits, and writes nothing unless the folder then passes `policy check`.
    """
    from doorward.gateway.cli.editing.add_service import add_service
    from doorward.gateway.cli.editing.adding import declarations
    from doorward.gateway.cli.editing.draft import ENV, Draft

    settings = load_settings()
    pack = settings.load_pack()
    draft = Draft(settings.policy_folder())
    file = declarations(draft.files, pack)
    service = options.service or _meant_service(settings, file, options)
    known = file.services.get(service)
    if known and options.via not in (None, known.via):
        raise click.UsageError(f"{service} has `via: {known.via}`. Give --service a new name.")
    if known:
        options = replace(options, via=known.via)
    elif options.via is None:
        raise click.UsageError(f"{service} is new, so give {ONE_SOURCE}.")
    said = add_service(draft.files, pack, settings, service, options, Path())
    draft.vet(pack)
    draft.save()
    click.echo("\n".join(said))
    if ENV in draft.changed:
        click.echo("A running gateway must be restarted to read the new lines of .env.")


@tools.command()
@click.argument("names", metavar="[TOOL]...", nargs=-1)
@click.option("--service", metavar="NAME", help="With no tool named, remove this whole service.")
def remove(names: Sequence[str], service: str | None) -> None:
    """Remove tools, with their pins, grants, rules and cases. A name can have * for any text.

    It refuses a read that another tool's `fetch` or check uses, and writes nothing unless the
    folder then passes `policy check`.
    """
    from doorward.gateway.cli.editing.draft import Draft
    from doorward.gateway.cli.editing.removing import remove_tools

    if not names and not service:
        raise click.UsageError("Name some tools, or give --service to remove a whole service.")
    settings = load_settings()
    pack = settings.load_pack()
    draft = Draft(settings.policy_folder())
    removed = remove_tools(draft.files, pack, names, service)
    draft.vet(pack)
    draft.save(grants_first=True)
    click.echo(f"Removed {counted(len(removed), 'tool')}: {some_of(removed) or 'it had none'}.")
    click.echo(f"Changed {', '.join(draft.changed)}.")


@tools.command()
@_service
@_source
def status(service: str | None, source: str | None) -> None:
    """Show each tool or table that is new, changed or gone since it was pinned. Exits 1 if any."""
    review = _review()
    drifted = False
    for name in review.services(service, source):
        found: Sequence[PinChange | TableChange]
        if review.declared[name].via == "database":
            found = review.schema(name).changes
        else:
            found = _changes(review, name, source)
        for change in found:
            _show(review, name, change)
        click.echo(f"{name}: {len(found)} to review." if found else f"{name}: as pinned.")
        if found:
            drifted = True
    if drifted:
        raise click.exceptions.Exit(1)


@tools.command()
@_service
@click.argument("names", metavar="[TOOL]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Accept every change without asking.")
@click.option(
    "--leave-out", is_flag=True, help="Instead, stop showing these new tools, tables or columns."
)
@click.option(
    "--kind",
    type=click.Choice(["read", "write", "no_effect"]),
    help="How to declare a client's new tools. By default they are writes, which are confirmed.",
)
@click.option(
    "--grant", "roles", metavar="ROLE", multiple=True, help="Grant a client's new tools to a role."
)
@_source
def accept(
    *,
    service: str | None,
    names: Sequence[str],
    everything: bool,
    leave_out: bool,
    kind: str | None,
    roles: Sequence[str],
    source: str | None,
) -> None:
    """Pin the named tools or tables as they are today. With none named, show each change and ask.

    A pin grants nothing: policies/tools.yaml must name the tool, and grants.csv must grant it.
    A client's new tool is added to tools.yaml, and with --grant to grants.csv.
    """
    from doorward.gateway.cli.editing.declare import guess_kind

    review = _review()
    if service and service not in review.declared and service in review.attached:
        names = [service, *names]
        service = review.service_of(service)
    if names and everything:
        raise click.UsageError("Name some tools or give --all, not both.")
    accepted = 0
    notes = []
    for name in review.services(service, source):
        via = review.declared[name].via
        if via == "database":
            schema = review.schema(name)
            if leave_out:
                notes += schema.leave_out(schema.named(names))
            elif taken := _confirmed(review, name, schema.named(names), not (names or everything)):
                accepted += len(taken)
                notes += schema.accept(taken)
            continue
        pins = review.pins.setdefault(name, {})
        declared = set(review.declared[name].pinned_names.values())
        found = _changes(review, name, source)
        if unknown := set(names) - pins.keys() - {change.name for change in found}:
            raise click.UsageError(f"{name} offers no tool {', '.join(sorted(unknown))}.")
        if leave_out:
            notes += review.leave_out(name, [c for c in found if not names or c.name in names])
            continue
        kinds = {}
        for change in found:
            if names and change.name not in names:
                continue
            _show(review, name, change)
            if change.new is None and change.name in declared:
                notes.append(f"{change.name} keeps its pin until policies/tools.yaml drops it.")
            elif names or everything or click.confirm("Accept?"):
                accepted += 1
                pins.pop(change.name, None)
                if change.new is None:
                    continue
                pins[change.name] = change.new
                if change.name in declared:
                    continue
                if via == "client":
                    kinds[change.name] = kind or guess_kind(change.name, change.new)
                else:
                    command = f"doorward tools add --service {name} --include {change.name}"
                    notes.append(f"{change.name} is off until `{command}` declares it.")
        notes += review.declare(name, kinds, roles)
    if (kind or roles) and not review.declares:
        notes.append(
            "--kind and --grant had no effect: they are for a client's new tools. For a declared "
            "tool, change its `kind` in policies/tools.yaml, or its grants in policies/grants.csv."
        )
    if accepted or leave_out:
        review.save()
    click.echo("\n".join([f"Accepted {accepted}.", *notes]))


def _meant_service(settings: Settings, file: "Declarations", options: SourceOptions) -> str:
    """The service that has this source already, the only service, or a name for a new one."""
    from doorward.gateway.backends.external.settings import variable
    from doorward.gateway.cli.editing.services import database_name, located

    given = located(replace(options, url=None)).items()
    same = [
        name
        for name, service in file.services.items()
        if options.via in (None, service.via)
        if all(settings.variables.get(variable(name, ending)) == value for ending, value in given)
    ]
    if len(same) == 1:
        return same[0]
    stem = Path(options.location).stem if os.path.isfile(options.location) else ""  # noqa: PTH113
    if options.via == "database" and options.location:
        stem = database_name(located(options)["URL"])
    name = as_service_name(options.prefix or stem)
    if same or not name or name in file.services:
        known = ", ".join(file.services) or "none"
        raise click.UsageError(f"Give --service a name. The folder's services are: {known}.")
    return name


def _review() -> "PinReview":
    from doorward.gateway.cli.pin_review import PinReview

    return PinReview()


def _changes(review: "PinReview", service: str, source: str | None) -> list["PinChange"]:
    from doorward.gateway.backends.external.pinning.lock import changes, visible

    offers = review.offers(service, source)
    for line in review.omissions(service, offers):
        click.echo(visible(line))
    return changes(review.pins.get(service, {}), offers)


def _confirmed(
    review: "PinReview", service: str, changes: Sequence["TableChange"], asks: bool
) -> list["TableChange"]:
    confirmed = []
    for change in changes:
        _show(review, service, change)
        if not asks or click.confirm("Accept?"):
            confirmed.append(change)
    return confirmed


def _show(review: "PinReview", service: str, change: "PinChange | TableChange") -> None:
    from doorward.gateway.backends.external.pinning.lock import visible

    click.secho(visible(f"{service}.{change.name}: {change.kind}"), bold=True)
    if attached := review.shown_as_attached.get(change.name):
        click.echo(visible(f"  Attached by {attached.owner} on {attached.seen_at:%Y-%m-%d}."))
    for line in change.lines():
        click.secho(visible(f"  {line}"), fg={"+": "green", "-": "red"}.get(line[0]))
