"""Follows Markdown, CSV, tab-separated and space-aligned tables, to know a number's column."""

import re
from typing import NamedTuple

from ._labels import label_before
from ._vocabulary import Cue

MAX_LINE = 4000
MAX_HEADING = 40
MAX_HEADING_WORDS = 5
RULE = re.compile(r"[ |:+\t\r]*+[-=][-| :+=\t\r]*+")
_NUMBER = re.compile(r"[0-9][0-9]{2}")  # A search is quicker if no repeat opens the pattern.
_QUOTED = re.compile(r'"[^"]*+(?:"|\Z)')
_OPEN_STRING = re.compile(r""": ?\\*["']([^"']*+)\Z""")
_GAP = re.compile(r" {2,}")
DELIMITERS = ("|", "\t", ",", ";", "  ")


class Cell(NamedTuple):
    heading: Cue | None
    length: int


def _has_data(line: str) -> bool:
    """Whether the line holds a number, or the mask or the placeholder of one."""
    return "****" in line or "{{" in line or _NUMBER.search(line) is not None


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == "  ":
        return _GAP.split(line.lstrip())
    if delimiter == "|":
        return line.replace("\\|", "  ").lstrip().removeprefix("|").split("|")
    if '"' in line:
        line = _QUOTED.sub(lambda quoted: quoted[0].replace(delimiter, " "), line)
    return line.split(delimiter)


class Table:
    """Reads a text from start to end, and keeps only two lines and the current header."""

    def __init__(self) -> None:
        self._line = ""
        self._last_line = ""
        self._delimiter = ""
        self._headings: list[Cue | None] = []

    def read(self, text: str) -> None:
        if "\n" in text:
            *lines, text = text.split("\n")
            for line in lines:
                self._end_line((self._line + line)[:MAX_LINE])
                self._line = ""
        self._line = (self._line + text)[:MAX_LINE]

    def cell(self) -> Cell | None:
        """The cell in which reading stopped, as far as it was read."""
        if not self._headings or len(self._line) == MAX_LINE:
            return None
        if self._last_line.startswith("|") and "|" not in self._line:
            return None
        cells = _split(self._line, self._delimiter)
        if len(cells) > len(self._headings):
            return None
        return Cell(self._headings[len(cells) - 1], len(cells[-1]))

    def _end_line(self, line: str) -> None:
        last_line = self._last_line
        self._last_line = line
        if not self._headings and _has_data(line):  # It is neither a row nor a header.
            return
        if not line.strip():
            # Exports often hold empty rows, but an empty line ends a Markdown table.
            if self._delimiter == "|" or not last_line.strip():
                self._headings = []
        elif RULE.fullmatch(line):
            if "|" in line and "|" in last_line and not _has_data(last_line):
                self._headings = self._read_header(last_line)
        elif not last_line.strip() or not self._fits(line):
            headings = [] if _has_data(line) else self._read_header(line)
            if headings or self._delimiter not in line:
                self._headings = headings

    def _fits(self, line: str) -> bool:
        """Whether the line can be a row. A wider one may be the header, after a title."""
        if not self._headings or self._delimiter not in line:
            return False
        return self._delimiter == "|" or len(_split(line, self._delimiter)) <= len(self._headings)

    def _read_header(self, line: str) -> list[Cue | None]:
        if inside := _OPEN_STRING.search(line):
            line = inside[1]
        delimiter = next((each for each in DELIMITERS if each in line), None)
        if delimiter is None or (delimiter != "|" and line.rstrip().endswith((".", ",", "?", "{"))):
            return []
        cells = [cell.strip() for cell in _split(line, delimiter)]
        if delimiter != "|" and any(
            len(cell) > MAX_HEADING or cell.count(" ") >= MAX_HEADING_WORDS for cell in cells
        ):
            return []
        labels = [label_before(cell + ":") for cell in cells]
        headings = [label.cue if label else None for label in labels]
        if not any(headings):
            return []
        self._delimiter = delimiter
        return headings
