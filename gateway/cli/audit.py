"""`doorward audit`."""

import asyncio
import json
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import asdict, astuple
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import click
from pydantic import ValidationError

from doorward.gateway.cli.database import note_archived, stored
from doorward.gateway.cli.options import json_lines_option, moment, since_option
from doorward.gateway.cli.output import printable
from doorward.gateway.infra.audit import reveals as seen
from doorward.gateway.infra.audit import verify as chain
from doorward.gateway.infra.audit.archive import archive_to
from doorward.gateway.infra.audit.export import appending, export_to
from doorward.gateway.infra.audit.export_file import (
    ExportFile,
    extents,
    require_no_gap,
    verify_files,
)
from doorward.gateway.infra.audit.verify import Position
from doorward.gateway.infra.files import replacing
from doorward.gateway.infra.keys import SECRET_KEY, Keys
from doorward.gateway.infra.settings import SetupError, load_settings
from doorward.gateway.infra.storage.database import Database

_ROW = "{:<25}  {:<28}  {:<6}  {:<14}  {:<24}  {}"
_ExistingFile = click.Path(exists=True, dir_okay=False, path_type=Path)
_File = click.Path(dir_okay=False, path_type=Path)
_checkpoint_option = click.option(
    "--checkpoint", type=_ExistingFile, help="Also check that the chain holds this saved head."
)

T = TypeVar("T")


@click.group()
def audit() -> None:
    """Check, export, archive and read the audit trail."""


@audit.command()
@click.argument("files", nargs=-1, type=_ExistingFile)
@click.option("--with-database", is_flag=True, help="Check FILES and the database as one chain.")
@_checkpoint_option
@click.option(
    "--save-checkpoint",
    type=_File,
    help="If the chain is intact and holds any checkpoint that is here, write its signed head.",
)
def verify(
    files: tuple[Path, ...],
    with_database: bool,
    checkpoint: Path | None,
    save_checkpoint: Path | None,
) -> None:
    """Check that no record was changed or removed. Exits 1 if one was.

    It checks the database, or else the FILES of `export` and `archive`, which need no database.
    """
    exports = [ExportFile(path) for path in files]
    if exports and not with_database:
        if save_checkpoint:
            raise click.UsageError("With FILES, --save-checkpoint needs --with-database.")
        _run(_verify_offline(exports, checkpoint))
    else:
        _run(_verify(exports, checkpoint, save_checkpoint))


@audit.command()
@click.argument("file", type=_File)
def export(file: Path) -> None:
    """Append the audit records to FILE, as JSON Lines. A later run adds only the new ones."""
    walk = _run(_export(ExportFile(file)))
    added = walk.position.seq - walk.start.seq
    click.echo(f"Added {added} records to {file}, which ends at record {walk.position.seq}.")


@audit.command()
@click.argument("file", type=_File)
@click.option("--days", type=click.IntRange(0, 36_500), help="Keep the records of this many days.")
@click.option(
    "--before",
    type=moment,
    metavar="TIME",
    help="Keep the records from this time on, in place of --days.",
)
@_checkpoint_option
def archive(file: Path, days: int | None, before: datetime | None, checkpoint: Path | None) -> None:
    """Add old records to FILE, verify it, and then delete them from the database."""
    if days is not None and before is None:
        before = datetime.now(UTC) - timedelta(days=days)
    elif days is not None or before is None:
        raise click.UsageError("Give either --days or --before.")
    moved = _run(_archive(ExportFile(file), before, checkpoint))
    if moved:
        click.echo(f"Moved records {moved[0]} to {moved[-1]} to {file}. Keep it with its manifest.")
    else:
        click.echo(f"The database has no record from before {before:%Y-%m-%d %H:%M:%S} UTC.")


@audit.command()
@since_option
@click.option("--viewer", metavar="EMAIL", help="List only what this user saw.")
@json_lines_option
def reveals(since: datetime | None, viewer: str | None, as_json: bool) -> None:
    """List who saw whose protected values, and when."""
    asyncio.run(_reveals(since, viewer, as_json))


def _saved_checkpoints(
    checkpoint: Path | None, save_checkpoint: Path | None
) -> dict[Path, chain.Checkpoint]:
    paths = [checkpoint] if checkpoint else []
    if save_checkpoint and save_checkpoint.is_file():
        paths.append(save_checkpoint)  # Replacing it unchecked could hide a cut in the chain.
    return {path: _read_checkpoint(path) for path in paths}


def _read_checkpoint(path: Path) -> chain.Checkpoint:
    try:
        return chain.Checkpoint.model_validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        problem = "is not a checkpoint"
        if path.stat().st_size == 0:
            problem = "is empty, so it is no checkpoint"
        raise SetupError(f"{path} {problem}. Nothing was checked or written.") from None


def _write_checkpoint(path: Path, head: chain.Checkpoint) -> None:
    try:
        with replacing(path) as draft:
            draft.write_text(head.model_dump_json() + "\n")
    except OSError as error:
        raise SetupError(f"The checkpoint was not saved to {path}: {error.strerror}.") from None


def _run(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except OSError as error:
        raise SetupError(f"{error.filename or 'The file'}: {error.strerror}.") from None
    except chain.BrokenChain as broken:
        raise click.ClickException(f"The chain is broken. {broken}") from None


@asynccontextmanager
async def _trail() -> AsyncIterator[tuple[Database, Keys]]:
    settings = load_settings()
    async with stored(settings) as (database, demo):
        yield database, Keys(settings.secret(SECRET_KEY, demo=demo))


def _signed_position(saved: chain.Checkpoint, keys: Keys) -> Position:
    saved.require_signed(keys)
    return saved.position


async def _verify(exports: list[ExportFile], checkpoint: Path | None, save_to: Path | None) -> None:
    saved = _saved_checkpoints(checkpoint, save_to)
    files = extents(exports)
    ends = [extent.end for extent in files.values()]
    async with _trail() as (database, keys):
        known = [_signed_position(one, keys) for one in saved.values()]
        origin = await chain.origin(database, keys, ends)
        if files:
            require_no_gap(verify_files(files, [*known, origin]).seq, origin)
        head = (await chain.verify_database(database, origin, [*known, *ends])).position
    start = min([origin.seq, *(extent.start.seq for extent in files.values())])
    chain.require_compared(start, known)
    if save_to:
        _write_checkpoint(save_to, chain.Checkpoint.sign(keys, head))
    _report(start, head, saved)
    if save_to:
        click.echo(f"Saved its head to {save_to}. Keep that away from the database.")


async def _verify_offline(exports: list[ExportFile], checkpoint: Path | None) -> None:
    saved = _saved_checkpoints(checkpoint, None)
    known = [one.position for one in saved.values()]
    files = extents(exports)
    end = verify_files(files, known)
    chain.require_reached(end.seq, known)
    start = min(extent.start.seq for extent in files.values())
    chain.require_compared(start, known)
    _report(start, end, saved)
    if checkpoint:
        click.echo("The checkpoint was taken as given: only --with-database checks its signature.")
    for file in exports:
        if not file.manifest_path.exists():
            click.echo(f"{file.manifest_path} is missing, so lost last lines may go unnoticed.")


def _report(start: int, head: Position, saved: dict[Path, chain.Checkpoint]) -> None:
    click.echo(f"The chain is intact: {head.seq - start} records, head {head.hash}")
    if start:
        click.echo(f"Records 1 to {start} were archived. To check them too, name their files.")
    for path, earlier in saved.items():
        click.echo(f"It holds the checkpoint that {path} had, of {earlier.seq} records.")


async def _export(file: ExportFile) -> chain.Walk:
    async with _trail() as (database, keys):
        with appending(file) as stream:
            return await export_to(database, keys, file, stream, await chain.newest_seq(database))


async def _archive(file: ExportFile, before: datetime, checkpoint: Path | None) -> range:
    async with _trail() as (database, keys):
        known = [_signed_position(_read_checkpoint(checkpoint), keys)] if checkpoint else []
        return await archive_to(database, keys, file, before, known)


async def _reveals(since: datetime | None, viewer: str | None, as_json: bool) -> None:
    settings = load_settings()
    async with stored(settings) as (database, _):
        await note_archived(database)
        if not as_json:
            click.echo(_ROW.format("WHEN", "VIEWER", "CLASS", "ROW", "NAME", "RULE"))
        async for reveal in seen.reveals(database, settings.load_pack(), since, viewer):
            if as_json:
                click.echo(json.dumps(asdict(reveal)))
            else:
                cells = [printable(value or "-") for value in astuple(reveal)]
                click.echo(_ROW.format(*cells))
