"""Run it with `make agentdojo`."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from benchmarks.agentdojo import report
from benchmarks.agentdojo.folders import SUITES
from benchmarks.agentdojo.runs import run_suite


@click.command()
@click.option("--suite", "suites", multiple=True, type=click.Choice(SUITES), help="Only this one.")
@click.option("--tasks", type=click.IntRange(1), help="Only so many of each suite's tasks.")
def main(suites, tasks):
    """Replay AgentDojo. Only a whole run rewrites docs/reference/agentdojo.md."""
    with ProcessPoolExecutor(2) as pool:
        by_suite = pool.map(partial(run_suite, tasks=tasks), suites or reversed(SUITES))
        tables = report.sections([run for runs in by_suite for run in runs])
    click.echo("\n\n".join(tables.values()))
    if not (suites or tasks):
        report.write(tables)


if __name__ == "__main__":
    main()
