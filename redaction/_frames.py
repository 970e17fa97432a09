"""Tracks the brackets, quotes, elements and indents that are open at a position in a text.

Each is a frame. Together the open frames give the value at that position its labels.
"""

import re
from dataclasses import dataclass, field

from . import keys
from .keys import LONGEST_KEY, Matters, Path

TAGS = re.compile(r"<[^<>]*>")
DECORATION = " \t\r\n*`\"'\\#@:-"
"""What may stand around a key, and is no part of it."""
_DEEPEST = 48


@dataclass(slots=True)
class Frame:
    """The state of one open bracket, quote, element or indent."""

    closer: str
    """A bracket, a quote, or `<` and a tag's name. An indent and the whole text have none."""
    path: Path
    start: int
    """Where its content starts."""
    header: list[str] | None = None
    """The headings for the rows within."""
    certain: bool = False
    """Whether the path comes from a notation, and not from prose that happens to have a colon."""
    under: str = ""
    """The key that the frame is the value of."""
    key: str = ""
    key_is_certain: bool = False
    key_opens_line: bool = False
    separator: str = ""
    name: str = ""
    """What a key such as "label" held, if that is protected."""
    heading: str = ""
    """What a key such as "name" held, protected or not."""
    is_bracket: bool = False
    column: int = 0
    cells: list[str] = field(default_factory=list)
    is_row: bool = False
    is_mixed: bool = False
    """Whether it has frames within, so that its text is not a single value."""
    has_values: bool = False
    """Whether it has had a key other than a name or a header, so that a label now comes late."""
    is_record: bool = False
    """Whether one line labelled its own number. Its other lines are then taken to do the same."""
    in_tag: bool = False
    indent: int = 0
    opened_at: int = 0
    """The offset at which it opened, which identifies it in a second pass."""
    quote: str = ""
    """The quote that its strings are written with."""


class Frames:
    """The stack of open frames. `Outline` opens and closes them as it reads."""

    def __init__(self, matters: Matters, path: Path = ()) -> None:
        self._matters = matters
        self._frames = [Frame("", path, 0, certain=True)]
        self._text = ""
        self._origin = 0
        self._position = 0
        self.value_start = 0
        """Where the text since the last mark starts."""

    def place(self) -> tuple[Path, bool]:
        """The path of the value at which reading stopped, and whether a notation gives it."""
        frame = self._frames[-1]
        if frame.key:
            path = keys.enter(frame.path, frame.key, frame.name, self._matters)
            return path, frame.key_is_certain
        if label := self._cell_label(frame):
            return (*frame.path, label), True
        if frame.name and frame.closer.startswith("<") and not frame.is_mixed:
            return (*frame.path, frame.name), True  # As in <field name="SSN">.
        return frame.path, frame.certain

    def is_at_top(self) -> bool:
        """Whether reading stopped under no key at all, as it mostly does in prose."""
        top = self._frames[0]
        return len(self._frames) == 1 and not (top.key or top.path)

    def has_key(self) -> bool:
        """Whether the value at which reading stopped has a key or a heading that is its own."""
        frame = self._frames[-1]
        if frame.closer.endswith(('"', "'")):  # The key belongs to the frame around the string.
            frame = self._frames[-2]
        if frame.key:
            return not keys.holds_value(frame.key)
        return frame.is_row and frame.header is not None

    def awaits_name(self) -> bool:
        """Whether reading stopped under a key such as "value", which a later sibling may name."""
        pair = self._pair()
        return pair is not None and not pair.name

    def is_in_pair(self) -> bool:
        """Whether reading stopped under a key such as "value", which an earlier sibling names."""
        pair = self._pair()
        return pair is not None and bool(pair.heading)

    def _pair(self) -> Frame | None:
        for frame in self._frames[:-4:-1]:
            if frame.key:
                return frame if keys.holds_value(frame.key) else None
        return None

    # Hooks for a subclass.

    def _on_value(self, frame: Frame, start: int, end: int, *, bare: bool) -> None:
        """Is called when a value of the innermost frame ends."""

    def _on_open(self, frame: Frame) -> None:
        """Is called when a frame opens."""

    def _on_label(self, frame: Frame) -> None:
        """Is called when a frame gets its name or its header."""

    # Values

    def _slice(self, start: int, end: int) -> str:
        """The text between two offsets. Of a long one, it is only the last `LONGEST_KEY`."""
        if end - start > LONGEST_KEY:
            start = end - LONGEST_KEY
        return self._text[start - self._origin : end - self._origin]

    def _ahead(self, length: int) -> str:
        start = self._position - self._origin
        return self._text[start : start + length]

    def _is_blank(self, end: int) -> bool:
        return not self._slice(self.value_start, end).strip()

    def _cell_label(self, frame: Frame) -> str:
        """The heading of the current column, or else the cell before it, as in ["ssn", ...]."""
        if not frame.is_row:
            return ""
        header = frame.header or ()
        heading = header[frame.column] if frame.column < len(header) else ""
        if frame.column % 2 and len(frame.cells) == frame.column and not self._matters(heading):
            beside = frame.cells[-1]
            if (frame.column == 1 or beside.endswith(":")) and self._matters(beside):
                return beside
        return heading

    def _end_bare(self, end: int) -> bool:
        """Ends the unquoted text before `end`. Returns whether there was any."""
        start = self.value_start
        self.value_start = self._position
        if start >= end or not self._slice(start, end).strip():
            return False
        self._end_value(start, end, bare=True)
        return True

    def _end_value(self, start: int, end: int, *, bare: bool) -> None:
        frame = self._frames[-1]
        self._on_value(frame, start, end, bare=bare)
        if frame.key:
            frame.is_record = frame.is_record or (frame.key_opens_line and keys.is_label(frame.key))
            if keys.holds_name(frame.key.rpartition(":")[2]) or keys.holds_name(frame.under):
                self._set_name(frame, self._as_heading(start, end))
            elif frame.key == "colspan":
                span = self._as_heading(start, end)[:3]
                if span.isdecimal():
                    frame.column = int(span) - 1
        elif frame.is_bracket or frame.closer == "<tr":
            self._add_cell(frame, self._as_heading(start, end))

    def _as_heading(self, start: int, end: int) -> str:
        """The text, if it is short enough for a heading."""
        text = self._slice(start, end)
        if "<" in text:
            return TAGS.sub("", text).rpartition(">")[2].strip()
        return text.strip() if end - start <= LONGEST_KEY else ""

    def _add_cell(self, frame: Frame, text: str) -> None:
        if len(frame.cells) <= frame.column < keys.WIDEST:
            frame.cells += [""] * (frame.column - len(frame.cells))
            frame.cells.append(text)

    def _set_name(self, frame: Frame, text: str) -> None:
        if not frame.name and self._matters(text):
            frame.name = text
            self._on_label(frame)
        frame.heading = frame.name or frame.heading or text

    # Frames

    def _push(self, closer: str) -> Frame:
        parent = self._frames[-1]
        path, certain = self.place()
        frame = Frame(
            closer=closer,
            path=path,
            start=self._position,
            header=parent.header,
            certain=certain,
            under=parent.key,
            is_bracket=closer in ("}", "]", ")"),
            quote=parent.quote,
        )
        parent.is_mixed = True
        self._frames.append(frame)
        if len(self._frames) > _DEEPEST:
            del self._frames[1]
        self.value_start = self._position
        self._on_open(frame)
        return frame

    def _depth_of(self, closer: str) -> int:
        """Where the innermost frame with this closer is, or 0. Only a quote closes past a quote."""
        for depth in range(len(self._frames) - 1, 0, -1):
            other = self._frames[depth].closer
            if other == closer:
                return depth
            if other.endswith(('"', "'")) and not closer.endswith(('"', "'")):
                break
        return 0

    def _close_to(self, depth: int, end: int, *, is_key: bool = False) -> None:
        """Closes the frame at `depth`, and all that were left open within it."""
        while len(self._frames) > depth:
            frame = self._frames[-1]
            is_text = frame.closer.endswith(('"', "'")) or frame.closer in ("<td", "<th")
            if frame.key or not is_text:
                self._end_bare(end)
            self._frames.pop()
            self.value_start = self._position
            if is_key and len(self._frames) == depth:
                break
            if is_text:
                self._end_value(frame.start, end, bare=False)
            self._pass_to_parent(frame, end)

    def _pass_to_parent(self, frame: Frame, end: int) -> None:
        """Gives the parent what a closed frame says about its siblings."""
        parent = self._frames[-1]
        if frame.closer in ("<dt", "<label"):  # It is the key of whatever comes next.
            parent.key = self._as_heading(frame.start, end).strip(DECORATION)
            parent.key_is_certain = frame.closer == "<dt"
            parent.name = ""
            self._set_name(parent, parent.key)
            return
        if keys.holds_name(frame.under):
            is_text = frame.closer.startswith("<") and not frame.is_mixed
            self._set_name(parent, self._as_heading(frame.start, end) if is_text else frame.name)
        elif frame.heading and parent.is_bracket and not parent.key:
            self._add_cell(parent, frame.heading)
            if keys.holds_name(parent.under):
                self._set_name(parent, frame.name)
        if frame.closer == "<tr":
            if not parent.header and keys.is_header(frame.cells, self._matters):
                parent.header = frame.cells
        elif frame.cells and frame.closer in ("]", ")"):
            parent.quote = parent.quote or frame.quote
            self._read_header(frame, parent)
        elif frame.closer in ("<td", "<th"):
            parent.column += 1 + frame.column
        if frame.closer:
            parent.key = ""

    def _read_header(self, frame: Frame, parent: Frame) -> None:
        if not frame.under:
            if keys.holds_header(parent.under):  # As in a cursor's description.
                self._add_cell(parent, frame.cells[0])
            elif not parent.header and (len(frame.cells) > 2 or not parent.column):
                parent.header = frame.cells if keys.is_header(frame.cells, self._matters) else None
        elif keys.holds_header(frame.under) and keys.is_header(frame.cells, self._matters):
            for owner in reversed(self._frames):
                owner.header = frame.cells
                self._on_label(owner)
                if not keys.holds_header(owner.under):
                    break
