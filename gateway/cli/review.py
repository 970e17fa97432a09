"""`doorward policy explain`, `matrix`, `replay` and `status`."""

import asyncio
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from doorward.gateway.cli.output import printable

if TYPE_CHECKING:  # `doorward policy check` loads this module, so each command imports its own.
    from doorward.gateway.infra.settings import Settings
    from doorward.gateway.infra.storage.database import Database
    from doorward.gateway.policy import Channel, Policy
    from doorward.gateway.policy.files.folder import Texts
    from doorward.gateway.review.explain import Explanation

_CHANNELS = ("chat", "api", "mcp", "snapshot")
_Folder = click.Path(exists=True, file_okay=False, path_type=Path)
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


@click.command()
@click.option(
    "--as", "user", metavar="USER", help="Whose call it is: an address or, with no pack, an id."
)
@click.option("--role", "roles", multiple=True, help="With no pack: a role in their token.")
@click.option("--org", help="With no pack: their organisation.")
@click.option(
    "--claim",
    "claims",
    multiple=True,
    metavar="NAME=VALUE",
    help="With no pack: another claim of the token.",
)
@click.option(
    "--seen-untrusted", is_flag=True, help="Assume that the chat has read untrusted text."
)
@click.option(
    "--unsourced",
    multiple=True,
    metavar="ARGUMENT",
    help="Assume that this argument has no trusted source.",
)
@click.option(
    "--unsourced-address",
    is_flag=True,
    help="Assume that such an argument holds a web or mail address.",
)
@click.option(
    "--channel",
    type=click.Choice(_CHANNELS),
    default="chat",
    show_default=True,
    help="How the call arrives.",
)
@click.option("--page", help="The page of the chat, which narrows its tools.")
@click.option(
    "--policy", "folder", type=_Folder, help="Use this policy folder in place of the gateway's."
)
@click.option("--json", "as_json", is_flag=True, help="Print the explanation as JSON.")
@click.argument("tool")
@click.argument("args", nargs=-1)
def explain(as_json: bool, **asked: Any) -> None:
    """Show each check's verdict on a call, and run nothing.

    ARGS are name=value pairs, or one JSON object. Exits 1 if the call would be refused.
    """
    found = asyncio.run(_explain(**asked))
    if as_json:
        click.echo(found.model_dump_json())
    else:
        _print_explanation(found)
    raise click.exceptions.Exit(found.outcome in ("denied", "failed"))


def _print_explanation(found: "Explanation") -> None:
    for layer in found.layers:
        rule = f"  ({layer.rule})" if layer.rule else ""
        click.echo(f"{layer.layer:<13} {layer.outcome:<8} {layer.says}{rule}")
        if layer.nearest:
            failed = " and ".join(layer.nearest.failed)
            click.echo(f"{'':<23}nearest rule: {layer.nearest.rule}, which needs {failed}")
        if layer.sql:
            click.echo(f"{'':<23}WHERE {layer.sql}")
        for line in (layer.statement or "").splitlines():
            click.echo(f"{'':<23}{line}")
        for placeholder, value in (layer.values or {}).items():
            click.echo(f"{'':<23}{placeholder} = {value}")
    click.echo(f"\n{found.outcome.capitalize()}, under revision {found.revision}.")


async def _explain(
    *,
    user: str | None,
    roles: tuple[str, ...],
    org: str | None,
    claims: tuple[str, ...],
    seen_untrusted: bool,
    unsourced: tuple[str, ...],
    unsourced_address: bool,
    channel: "Channel",
    page: str | None,
    folder: Path | None,
    tool: str,
    args: tuple[str, ...],
) -> "Explanation":
    from doorward.gateway.chat import command_arguments
    from doorward.gateway.cli.database import NoDataError, stored
    from doorward.gateway.cli.token import read_claims
    from doorward.gateway.gate import tool_schemas
    from doorward.gateway.gate.caller import Caller
    from doorward.gateway.gate.identity.claims import ONLY_ORG
    from doorward.gateway.gate.rows.hooks import RowScopes
    from doorward.gateway.gate.totals import Totals
    from doorward.gateway.infra.keys import SECRET_KEY, Keys
    from doorward.gateway.infra.settings import SetupError, load_settings
    from doorward.gateway.policy import Origins
    from doorward.gateway.review import explain as explaining
    from doorward.gateway.review.partial_caller import from_claims

    def given(policy: "Policy") -> dict[str, Any]:
        known = policy.pack.tools_by_name.get(policy.pack.aliases.get(tool, tool))
        return command_arguments.read_words(args, tool_schemas.fields(known) if known else {})

    def on_page(caller: Caller) -> Caller:
        pages = caller.policy.pages
        if page is None:
            return caller
        if page not in pages:
            message = f"the policy has {', '.join(pages) or 'none'}"
            raise click.BadParameter(message, param_hint="--page")
        return replace(caller, only=pages[page])

    def totals_in(database: "Database", policy: "Policy", *, demo: bool) -> Totals | None:
        if policy.pack.aliases.get(tool, tool) not in policy.totals_read:
            return None  # No key is needed then.
        return Totals(database, Keys(settings.secret(SECRET_KEY, demo=demo)))

    if page is not None and channel != "chat":
        raise click.UsageError("Only a chat has a page: leave out --page or --channel.")
    settings = load_settings()
    origins = Origins(seen_untrusted, unsourced, unsourced_address)
    if settings.load_pack().is_empty:
        policy = _policy(settings, folder)
        known = read_claims(policy, roles, org, claims)
        if policy.totals_read and not any(issuer.org_claim for issuer in policy.identity.issuers):
            org = org or ONLY_ORG
        who = from_claims(policy, user, org, roles, known, channel)
        who = replace(who, caller=on_page(who.caller))
        explained = partial(explaining.explain_without_pack, who, tool, given(policy), origins)
        if user and policy.totals_read:
            with suppress(NoDataError):
                async with stored(settings) as (database, demo):
                    return await explained(totals_in(database, policy, demo=demo))
        return await explained()
    if user is None:
        raise click.UsageError("Missing option '--as'.")
    async with stored(settings) as (database, demo), database.read() as db:
        policy = _policy(settings, folder, demo=demo)
        read_claims(policy, roles, org, claims)
        principal = await policy.pack.find_principal(db, user)
        if principal is None:
            raise SetupError("No active user has that address.")
        caller = on_page(Caller(policy.with_roles(principal), policy, channel, None))
        scopes = RowScopes(database.engine, policy.pack)
        return await explaining.explain(
            scopes,
            db,
            caller,
            tool,
            given(policy),
            by_name=True,
            origins=origins,
            totals=totals_in(database, policy, demo=demo),
        )


@click.command()
@click.argument("folder", required=False, type=_Folder)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "csv", "json"]),
    default="table",
    show_default=True,
    help="How to print it.",
)
@click.option("--role", help="Show only this role.")
def matrix(folder: Path | None, form: str, role: str | None) -> None:
    """Print each role's tools, rows and fields. CSV and JSON list every visible field."""
    from doorward.gateway.infra.audit.search import csv_line
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.review import matrix as access

    policy = _policy(load_settings(), folder)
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


@click.command()
@click.argument("new", type=_Folder)
@since_option
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON line for each record that differs."
)
def replay(new: Path, since: datetime | None, as_json: bool) -> None:
    """Say which recorded decisions would change under the policy in NEW. Exits 1 if any would."""
    counts = asyncio.run(_replay(new, since, as_json))
    raise click.exceptions.Exit(counts["changed"] > 0)


async def _replay(new: Path, since: datetime | None, as_json: bool) -> Counter[str]:
    from doorward.gateway.cli.database import note_archived, stored
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.policy.loading import compile_policy
    from doorward.gateway.review.replay import Replay

    settings = load_settings()
    totals = Counter[str]()
    groups = Counter[tuple[str, str, str, str]]()
    async with stored(settings) as (database, _):
        await note_archived(database)
        texts = _read(settings, new)
        pack = settings.for_policy(texts).load_pack()
        replaying = Replay(database, pack, compile_policy(texts, pack))
        async for record, tool, change in replaying.run(since):
            totals[change.result] += 1
            if change.result != "same":
                groups[change.result, record.actor or "-", tool, change.how] += 1
            if change.result != "same" and as_json:
                about = {"seq": record.seq, "id": record.id, "actor": record.actor, "tool": tool}
                click.echo(json.dumps(about | vars(change)))
    if not as_json:
        for (result, actor, tool, how), count in sorted(groups.items()):
            click.echo(printable(f"{result:<8} {count:>5}  {actor}  {tool}: {how}"))
    summary = (
        f"Of {totals.total()} decisions, {totals['changed']} would change, {totals['same']} would "
        f"not, and {totals['unknown']} cannot be judged from what the trail keeps."
    )
    click.echo(summary, err=as_json)
    return totals


@click.command()
def status() -> None:
    """Compare the policy's files with what each worker runs. Exits 1 if they differ."""
    raise click.exceptions.Exit(not asyncio.run(_status()))


async def _status() -> bool:
    from doorward.gateway.cli.database import stored
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.infra.workers import running
    from doorward.gateway.policy.files.folder import read_folder

    settings = load_settings()
    async with stored(settings) as (database, demo):
        workers = await running(database)
    folder = settings.policy_folder(demo=demo)
    revision = read_folder(folder).revision
    click.echo(f"Files   {revision}  {folder}")
    for worker in workers:
        since = f"since {worker.since:%Y-%m-%d %H:%M:%S} UTC"
        shadow = f", shadowed by {worker.shadow}" if worker.shadow else ""
        click.echo(f"Worker  {worker.revision}  {worker.name}, {since}{shadow}")
        for what, refused in (("revision", worker.refused), ("candidate", worker.shadow_refused)):
            if refused:
                lines = [f"  It REFUSED the {what} {refused.revision}:", *refused.problems]
                click.echo("\n    ".join(lines))
    stale = sum(worker.revision != revision for worker in workers)
    if not workers:
        click.echo("No worker is running.")
    else:
        count = f"{stale} of {len(workers)} workers do NOT run these files."
        click.echo(count if stale else "Every worker runs these files.")
    return bool(workers) and not stale


def _policy(settings: "Settings", folder: Path | None, *, demo: bool = False) -> "Policy":
    """Compiles a folder. Its cases need not pass, since these commands show why they fail."""
    from doorward.gateway.policy.loading import compile_policy

    texts = _read(settings, folder, demo=demo)
    return compile_policy(texts, settings.for_policy(texts).load_pack())


def _read(settings: "Settings", folder: Path | None, *, demo: bool = False) -> "Texts":
    from doorward.gateway.policy.files.folder import POLAR, read_folder

    if folder is not None and not (folder / POLAR).is_file():
        raise click.BadParameter(f"there is no {POLAR} in {folder}")
    return read_folder(folder or settings.policy_folder(demo=demo))
