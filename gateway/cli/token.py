"""`doorward token`."""

import asyncio
from datetime import timedelta
from functools import partial

import click

from doorward.gateway.audit.trail import Trail
from doorward.gateway.cli.stored import stored
from doorward.gateway.identity.callers import Callers
from doorward.gateway.identity.tokens import Tokens
from doorward.gateway.policy.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.settings import load_settings


@click.command()
@click.argument("email")
@click.option("--minutes", type=click.IntRange(1, 60 * 24 * 30), default=60, show_default=True)
@click.option("--mcp", is_flag=True, help="A token for an MCP client. It works only on /mcp.")
def token(email: str, minutes: int, mcp: bool) -> None:
    """Print a JWT for a user, from the local issuer. The audit trail records it."""
    issued = asyncio.run(_issue(email, timedelta(minutes=minutes), mcp))
    if issued is None:
        raise click.ClickException("No active user has that address.")
    click.echo(issued)


async def _issue(email: str, lifetime: timedelta, mcp: bool) -> str | None:
    settings = load_settings()
    pack = settings.load_pack()
    async with stored(settings) as (database, demo):
        policy = compile_policy(read_folder(settings.policy_folder(demo=demo)), pack)
        tokens = Tokens(policy.identity, partial(settings.secret, demo=demo))
        callers = Callers(pack, policy, tokens, database, Trail(database))
        return await callers.issue(email, lifetime, None, mcp=mcp)
