"""`python -m benchmarks.database COMMAND`. docs/performance.md gives the methods."""

import click

from benchmarks.database.answers import answers


@click.group()
def main():
    """Compare `query` with PostgreSQL's row-level security."""


main.add_command(answers)

if __name__ == "__main__":
    main()
