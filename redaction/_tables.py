"""Follow Markdown, CSV, tab-separated and space-aligned tables, to know a number's column."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ._labels import label_before
from ._vocabulary import Cue
from .keys import WIDEST, Matters, is_header

_MAX_LINE = 4000
_MAX_HEADING = 40
_MAX_HEADING_WORDS = 5
_RULE = re.compile(r"[ |:+\t\r]*+[-=][-| :+=\t\r]*+")
_DATA = re.compile(r"[0-9]{3}|\*{4}|\{\{")
_QUOTED = re.compile(r'"[^"]*+(?:"|\Z)')
_OPEN_STRING = re.compile(r""": ?\\*["']([^"']*+)\Z""")
_GAP = re.compile(r" {2,}")
_DELIMITERS = ("|", "\t", ",", ";", "  ")
_CELL = {
    mark: re.compile(rf'[ ]*+(?:"((?:[^"]++|"")*+)"[ ]*+|((?:\\\||[^{mark}\n])*+))([{mark}]?)')
    for mark in "|\t,;"
} | {"  ": re.compile(r"[ ]*+(?:(?!)()|((?:[^ \n]++|[ ](?![ ]))*+))((?:[ ]{2,}(?=\S))?)")}


class Cell(NamedTuple):
    heading: Cue | None
    length: int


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
                self._end_line((self._line + line)[:_MAX_LINE])
                self._line = ""
        self._line = (self._line + text)[:_MAX_LINE]

    def cell(self) -> Cell | None:
        """The cell in which reading stopped, as far as it was read."""
        if not self._headings or len(self._line) == _MAX_LINE:
            return None
        if self._last_line.startswith("|") and "|" not in self._line:
            return None
        cells = _split(self._line, self._delimiter)
        if len(cells) > len(self._headings):
            return None
        return Cell(self._headings[len(cells) - 1], len(cells[-1]))

    def _end_line(self, line: str) -> None:
        last_line, self._last_line = self._last_line, line
        if not line.strip():
            # Exports often hold empty rows, but an empty line ends a Markdown table.
            if self._delimiter == "|" or not last_line.strip():
                self._headings = []
        elif _RULE.fullmatch(line):
            if "|" in line and "|" in last_line and not _DATA.search(last_line):
                self._headings = self._read_header(last_line)
        elif not last_line.strip() or not self._fits(line):
            headings = [] if _DATA.search(line) else self._read_header(line)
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
        delimiter = next((each for each in _DELIMITERS if each in line), None)
        if delimiter is None or (delimiter != "|" and line.rstrip().endswith((".", ",", "?", "{"))):
            return []
        cells = [cell.strip() for cell in _split(line, delimiter)]
        if delimiter != "|" and any(
            len(cell) > _MAX_HEADING or cell.count(" ") >= _MAX_HEADING_WORDS for cell in cells
        ):
            return []
        labels = [label_before(cell + ":") for cell in cells]
        headings = [label.cue if label else None for label in labels]
        if not any(headings):
            return []
        self._delimiter = delimiter
        return headings


def cells_in(text: str, start: int, end: int, matters: Matters) -> Iterator[tuple[int, int, str]]:
    """The start, end and heading of each cell in the tables that have a protected heading.

    In a table of two columns, the first cell of a row may be the heading of the second.
    """
    header: list[str] = []
    delimiter = ""
    while start < end:
        line_end = text.find("\n", start, end)
        line_end = end if line_end < 0 else line_end
        line = text[start : min(line_end, start + _MAX_LINE)]
        if _RULE.fullmatch(line):
            start = line_end + 1
            continue
        if not header or delimiter not in line:
            header = header if header and not line.strip() and delimiter != "|" else []
            if not header:
                delimiter = next((each for each in _DELIMITERS if each in line.strip()), "")
        if delimiter and delimiter in line:
            spans, line_end = _row(text, start, end if header else line_end, delimiter)
            cells = [
                text[left : min(right, left + _MAX_LINE)].strip("*` ") for left, right in spans
            ]
            is_prose = delimiter in ",;" and f"{delimiter} " in line and len(cells) == 2
            above_rule = _RULE.match(text, line_end + 1, min(end, line_end + 8))
            if len(cells) == 2 and not (is_prose or above_rule) and _is_heading(cells[0], matters):
                yield *spans[1], cells[0]
            if header and len(cells) <= len(header) + 1:
                yield from ((*span, name) for span, name in zip(spans, header, strict=False))
            elif any(cells[1:]) and all(map(_is_short, cells)) and is_header(cells, matters):
                header = [] if line.rstrip().endswith((".", "?", "!")) else cells
        start = line_end + 1


def _is_short(cell: str) -> bool:
    plain = not any(mark in cell for mark in "{[=<") and ": " not in cell
    plain = plain and not cell.startswith("'")  # A line of a Python list is no row.
    return plain and len(cell) <= _MAX_HEADING and cell.count(" ") < _MAX_HEADING_WORDS


def _is_heading(cell: str, matters: Matters) -> bool:
    return _is_short(cell) and matters(cell)


def _row(text: str, start: int, end: int, delimiter: str) -> tuple[list[tuple[int, int]], int]:
    """The spans of a row's cells, and where it ends. A quoted cell may hold line breaks."""
    spans = []
    is_framed = delimiter == "|" and text[start : start + 8].lstrip().startswith("|")
    while len(spans) < WIDEST and (cell := _CELL[delimiter].match(text, start, end)):
        left, right = cell.span(1 if cell[1] is not None else 2)
        spans.append((left, left + len(text[left:right].rstrip())))
        start = cell.end()
        if not cell[3]:
            break
    line_end = text.find("\n", start, end)
    return spans[1:-1] if is_framed else spans, end if line_end < 0 else line_end
