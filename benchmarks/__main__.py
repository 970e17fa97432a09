"""`python -m benchmarks`."""

from pathlib import Path

import click

from benchmarks import turn
from benchmarks.results import table

_quick = click.option("--quick", is_flag=True, help="Small sizes and few rounds.")
_only = click.option("--only", type=click.Choice(["ours"]), help="Leave out the peers.")


@click.group()
def main():
    """Measure Doorward beside its peers. docs/performance.md gives the method."""


@main.command("turn", help=turn.__doc__)
@_quick
@_only
@click.option("--case", "cases", multiple=True, type=click.Choice([*turn.CASES, *turn.EXTRAS]))
@click.option(
    "--route", "routes", multiple=True, type=click.Choice(turn.ROUTES, case_sensitive=False)
)
@click.option("--rounds", type=click.IntRange(1, 200))
@click.option(
    "--profile",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="Save the worker's cProfile of the timed turns. It slows them.",
)
def _turn(quick, only, **options):
    click.echo(table(turn.measure(quick, not only, **options)))


if __name__ == "__main__":
    main()
