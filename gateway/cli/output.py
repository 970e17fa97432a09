"""What the commands share in writing to a terminal."""

from collections.abc import Iterable, Sequence

import click


def printable(text: str) -> str:
    """Replaces control characters, so that stored text cannot steer the terminal."""
    return "".join(char if char.isprintable() else "?" for char in text)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: Sequence[str], most: int = 8) -> str:
    """Lists the first few names, and counts the others."""
    listed = ", ".join(names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def echo_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(value)) for value in row] for row in rows]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip())
