"""`doorward audit`."""

import asyncio
import json
from dataclasses import asdict, astuple
from datetime import UTC, datetime
from pathlib import Path

import click
from pydantic import ValidationError

from doorward.gateway.audit import reveals as seen
from doorward.gateway.audit import verify as chain
from doorward.gateway.cli.stored import stored
from doorward.gateway.keys import SECRET_KEY, Keys
from doorward.gateway.settings import SetupError, load_settings

_ROW = "{:<25}  {:<28}  {:<6}  {:<14}  {:<24}  {}"


@click.group()
def audit() -> None:
    """Check and read the audit trail."""


@audit.command()
@click.option(
    "--checkpoint",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Also check that the chain still holds this saved head.",
)
@click.option(
    "--save-checkpoint",
    type=click.Path(dir_okay=False, path_type=Path),
    help="If the chain is intact, write its signed head here.",
)
def verify(checkpoint: Path | None, save_checkpoint: Path | None) -> None:
    """Check that no record was changed or removed. Exits 1 if one was."""
    try:
        text = checkpoint.read_text("utf-8-sig") if checkpoint else None
        saved = None if text is None else chain.Checkpoint.model_validate_json(text)
        head = asyncio.run(_verify(saved))
        if save_checkpoint:
            save_checkpoint.write_text(head.model_dump_json() + "\n")
    except (ValidationError, UnicodeDecodeError):
        raise SetupError(f"{checkpoint} is not a checkpoint.") from None
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}.") from None
    except chain.BrokenChain as broken:
        raise click.ClickException(f"The chain is broken. {broken}") from None
    click.echo(f"The chain is intact: {head.seq} records, head {head.hash}")


@audit.command()
@click.option("--since", type=click.DateTime(), help="In UTC.")
@click.option("--viewer", metavar="EMAIL")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def reveals(since: datetime | None, viewer: str | None, as_json: bool) -> None:
    """List who saw whose protected values, and when."""
    asyncio.run(_reveals(since and since.replace(tzinfo=UTC), viewer, as_json))


async def _verify(saved: chain.Checkpoint | None) -> chain.Checkpoint:
    settings = load_settings()
    async with stored(settings) as (database, demo):
        return await chain.verify(database, Keys(settings.secret(SECRET_KEY, demo=demo)), saved)


async def _reveals(since: datetime | None, viewer: str | None, as_json: bool) -> None:
    settings = load_settings()
    async with stored(settings) as (database, _):
        if not as_json:
            click.echo(_ROW.format("WHEN", "VIEWER", "CLASS", "ROW", "NAME", "RULE"))
        async for reveal in seen.reveals(database, settings.load_pack(), since, viewer):
            cells = (
                "".join(c if c.isprintable() else "?" for c in v or "-") for v in astuple(reveal)
            )
            click.echo(json.dumps(asdict(reveal)) if as_json else _ROW.format(*cells))
