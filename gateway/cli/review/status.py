"""`doorward policy status`."""

import asyncio

import click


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
