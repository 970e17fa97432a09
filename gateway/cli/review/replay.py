"""`doorward policy replay`."""

import asyncio
import json
from collections import Counter
from datetime import datetime
from pathlib import Path

import click

from doorward.gateway.cli.options import PolicyFolder, since_option
from doorward.gateway.cli.output import printable


@click.command()
@click.argument("new", type=PolicyFolder())
@since_option
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print one JSON object on each line, for each record that differs.",
)
def replay(new: Path, since: datetime | None, as_json: bool) -> None:
    """Say which recorded decisions would change under the policy in NEW. Exits 1 if any would."""
    counts = asyncio.run(_replay(new, since, as_json))
    raise click.exceptions.Exit(counts["changed"] > 0)


async def _replay(new: Path, since: datetime | None, as_json: bool) -> Counter[str]:
    from doorward.gateway.cli.database import note_archived, stored
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.policy.files.folder import read_folder
    from doorward.gateway.policy.loading import compile_policy
    from doorward.gateway.review.replay import Replay

    settings = load_settings()
    totals = Counter[str]()
    groups = Counter[tuple[str, str, str, str]]()
    async with stored(settings) as (database, _):
        await note_archived(database)
        texts = read_folder(new)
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
