"""`doorward prune`."""

import asyncio
from datetime import UTC, datetime, timedelta

import click

from doorward.gateway.agents import retention
from doorward.gateway.chat.conversations import Conversations
from doorward.gateway.cli.database import stored
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.infra.storage import total_entries


@click.command()
@click.option(
    "--days",
    type=click.IntRange(1, 36_500),
    required=True,
    help="Delete what has been idle for this many days.",
)
def prune(days: int) -> None:
    """Delete old conversations, proposals and ended work.

    That includes stored responses, runs, schedules and sent messages. The entries of totals are
    deleted after 366 days. The audit trail keeps their decisions, and records this.
    """

    asyncio.run(_prune(before=datetime.now(UTC) - timedelta(days=days)))


async def _prune(before: datetime) -> None:
    async with stored(load_settings()) as (database, _):
        _echo_deleted(await Conversations(database, Trail(database)).prune(before))
        _echo_deleted(await retention.prune(database, before))
        _echo_deleted(await total_entries.prune(database))


def _echo_deleted(counts: dict[str, int]) -> None:
    if counts:
        deleted = " and ".join(f"{count} {what}" for what, count in counts.items())
        click.echo(f"Deleted {deleted}.")
