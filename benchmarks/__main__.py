"""`python -m benchmarks`."""

import time
from pathlib import Path

import click

from benchmarks import (
    console,
    decision,
    footprint,
    masking,
    report,
    review,
    rows,
    stalls,
    tokens,
    turn,
    workers,
)
from benchmarks.results import table

_OTHERS = (workers, decision, masking, rows, console, stalls, footprint, review, tokens)
_quick = click.option("--quick", is_flag=True, help="Small sizes and few rounds.")
_only = click.option("--only", type=click.Choice(["ours"]), help="Leave out the peers.")


@click.group()
def main():
    """Measure Doorward beside its peers. docs/reference/performance.md gives the method."""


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


def _add(part):
    @main.command(part.__name__.rpartition(".")[2], help=part.__doc__)
    @_quick
    @_only
    def _part(quick, only):
        click.echo(table(list(part.measure(quick, not only))))


@main.command("all")
@_quick
def _all(quick):
    """Measure everything, and write docs/reference/performance.md."""
    began = time.monotonic()
    found = []
    for part in (turn, *_OTHERS):
        click.echo(f"{time.monotonic() - began:4.0f} s  {part.__doc__}", err=True)
        measured = list(part.measure(quick, peers=True))
        click.echo(table(measured) + "\n")
        found += measured
    report.write(found, (time.monotonic() - began) / 60, quick)
    click.echo("Wrote docs/reference/performance.md.", err=True)


if __name__ == "__main__":
    for other in _OTHERS:
        _add(other)
    main()
