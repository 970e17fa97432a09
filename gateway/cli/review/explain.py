"""`doorward policy explain`."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from doorward.gateway.cli.options import PolicyFolder, claim_options

if TYPE_CHECKING:
    from doorward.gateway.infra.storage.database import Database
    from doorward.gateway.policy import Channel, Policy
    from doorward.gateway.review.explain import Explanation

_CHANNELS = ("chat", "api", "mcp", "snapshot")


@click.command()
@click.option(
    "--as", "user", metavar="USER", help="Whose call it is: an address or, with no pack, an id."
)
@claim_options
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
@click.option("--page", metavar="NAME", help="The page of the chat, which narrows its tools.")
@click.option(
    "--policy",
    "folder",
    type=PolicyFolder(),
    help="Use this policy folder in place of the gateway's.",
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
    from doorward.gateway.cli.review.folder import compile_folder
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
        policy = compile_folder(settings, folder)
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
        policy = compile_folder(settings, folder, demo=demo)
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
