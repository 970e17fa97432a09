"""`python -m benchmarks.database COMMAND`. docs/reference/performance.md gives the methods."""

import click

from benchmarks.database.answers import answers
from benchmarks.database.speed import speed


@click.group()
def main():
    """Compare `query` with PostgreSQL's row-level security."""


main.add_command(answers)
main.add_command(speed)

if __name__ == "__main__":
    main()
