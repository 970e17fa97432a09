"""`doorward token`."""

import asyncio
import json
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import click

from doorward.gateway.cli.database import NoDataError, stored
from doorward.gateway.cli.options import claim_options
from doorward.gateway.gate.identity.authenticate import Callers
from doorward.gateway.gate.identity.claims import declared, implied_org
from doorward.gateway.gate.identity.tokens import Tokens
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.settings import Settings, load_settings
from doorward.gateway.infra.storage.database import open_database
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.policy import Policy, PolicyError
from doorward.gateway.policy.files.folder import IDENTITY, TOOLS, read_folder
from doorward.gateway.policy.files.identity import Issuer
from doorward.gateway.policy.language.types import plain
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.problems import did_you_mean


@click.command()
@click.argument("user")
@click.option(
    "--minutes",
    type=click.IntRange(1, 60 * 24 * 30),
    default=60,
    show_default=True,
    help="How long it is valid.",
)
@click.option("--mcp", is_flag=True, help="Issue it for an MCP client. It then works only on /mcp.")
@claim_options
def token(user: str, minutes: int, mcp: bool, **carried: Any) -> None:
    """Print a JWT from the local issuer. The audit trail records it.

    USER is a user's address or, with no pack, any id.
    """
    try:
        issued = asyncio.run(_issue(user, timedelta(minutes=minutes), mcp, **carried))
    except PolicyError:
        click.echo("No token was issued, because the policy folder has errors:", err=True)
        raise
    if issued is None:
        raise click.ClickException(
            "No active user has that address or id. See `doorward user list`."
        )
    click.echo(issued)


def read_claims(
    policy: Policy, roles: Sequence[str], org: str | None, pairs: Sequence[str]
) -> dict[str, Any]:
    """Checks `--role`, `--org` and `--claim`, and gives the last by their declared types."""
    known = policy.pack.roles
    types = declared(policy)
    claims = {}
    if not policy.pack.is_empty:
        if roles or org or pairs:
            raise click.UsageError("--role, --org and --claim are for DOORWARD_PACK=none.")
        return {}
    if not roles or not set(roles) <= set(known):
        raise click.UsageError(f"With no pack, give --role with one of {', '.join(known)}.")
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if name not in types:
            hint = did_you_mean(name, types)
            raise click.UsageError(f'{TOOLS} has no claim "{name}" under `principal`{hint}')
        kind = types[name].kind
        try:
            if not equals:
                raise ValueError
            claims[name] = plain(_claim_value(text, kind), types[name])
        except (ValueError, TypeError, OverflowError):
            raise click.UsageError(f"Write --claim {name}=VALUE, of the type {kind}.") from None
    return claims


def _claim_value(text: str, kind: str) -> object:
    if kind == "text":
        return text
    if kind == "list":
        return [item.strip() for item in text.split(",") if item.strip()]
    return json.loads(text)


async def _issue(
    user: str,
    lifetime: timedelta,
    mcp: bool,
    roles: Sequence[str],
    org: str | None,
    claims: Sequence[str],
) -> str | None:
    settings = load_settings()
    pack = settings.load_pack()
    is_new, demo = await _database_state(settings)
    policy = compile_policy(read_folder(settings.policy_folder(demo=demo)), pack)
    tokens = Tokens(policy.identity, partial(settings.secret, demo=demo))
    issuer = tokens.local
    if pack.is_empty:
        _check_flags(policy, issuer, roles, org, claims)
    carried = read_claims(policy, roles, org, claims)
    if pack.is_empty:
        carried[issuer.roles_claim] = list(roles)
        if issuer.org_claim:
            carried[issuer.org_claim] = org
    database = open_database(settings)
    try:
        if is_new:  # The audit trail must record the token.
            await migrate(database, pack)
        callers = Callers(pack, policy, tokens, database, Trail(database))
        return await callers.issue(user, lifetime, None, mcp=mcp, claims=carried)
    finally:
        await database.close()


async def _database_state(settings: Settings) -> tuple[bool, bool]:
    """Whether the database is still to be made, and whether it is the demo's."""
    try:
        async with stored(settings) as (_, demo):
            return False, demo
    except NoDataError:
        return True, False


def _check_flags(
    policy: Policy, issuer: Issuer, roles: Sequence[str], org: str | None, pairs: Sequence[str]
) -> None:
    """With no pack, name every flag that the token lacks, all at once."""
    missing = []
    if not roles:
        missing.append(f"--role with one of {', '.join(policy.pack.roles)}")
    if issuer.org_claim and org is None:
        missing.append("--org ID")
    given = {pair.partition("=")[0] for pair in pairs}
    types = declared(policy)
    if given <= types.keys():  # Otherwise `read_claims` names the misspelt one.
        needed = [name for name, of in types.items() if not of.nullable]
        missing += [f"--claim {name}=VALUE" for name in needed if name not in given]
    if missing:
        raise click.UsageError(f"This policy needs {', and '.join(missing)}.")
    if issuer.org_claim is None and org not in (None, implied_org(issuer)):
        raise click.UsageError(f"Leave out --org: the local issuer in {IDENTITY} has no org_claim.")
