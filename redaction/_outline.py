"""One key-aware scan that knows which keys a place in a text stands under.

It parses no notation. JSON, Python's reprs, YAML, TOML, query strings, XML and HTML share a few
marks, and each bracket, quote, element or indent opens a frame. A quote is a frame like any other,
so a notation inside a string is read at any depth, and broken text as far as it goes.
"""

import re
from dataclasses import dataclass, field

from . import keys
from ._vocabulary import word_set
from .keys import LONGEST_KEY, Matters, Path

# No mark, with what it looks ahead to, is longer than this.
MARK_LENGTH = 48
_DEEPEST = 48

_MARK = re.compile(
    r"""(?x) (?=[\n,:="'\\<>/&{}\[\]()]) (?:
      (?P<comma> , )
    | (?P<plain> (?<=\w)''?(?=\w) | \{\{[a-z_]{1,24}:[a-z]{8}\}\} | ={2,8} | :// | :: )
    | (?P<quote> \\{0,31}+ (?:"{3}(?=[\w\n])|(?<=[\w\n.])"{3}(?=\r?\n|\Z)|["']) )
    | (?P<separator> =>? | : )
    | (?P<line> \n [ \t]{0,40}+ (?:-[ ])? )
    | (?P<section> (?<![^\n]) \[\[? "?[^\W\d][\w."-]{0,38} \]\]? (?=\r?\n) )
    | (?P<open> [{(] | (?<!\w)\[ )
    | (?P<close> [}\])] )
    | (?P<data> <!\[CDATA\[ )
    | (?P<tag> </?[^\W\d][\w:.-]{0,43}+ (?=[\s/>]) )
    | (?P<tag_end> /?> )
    | (?P<parameter> &(?=[\w%.\[\]+-]{1,44}=) ) )"""
)
_MAY_MARK = re.compile(r"""[\n,:="'\\<>/&{}\[\]()]""")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_INLINE = word_set("a b i u em strong span font small mark tt sup sub nobr label")
_BLOCK = word_set("p div br hr li ul ol h1 h2 h3 h4 h5 h6 pre thead tbody tfoot")
_VOID = word_set("input meta img link col")
_CELLS = ("td", "th")
_TAGS = re.compile(r"<[^<>]*>")
_DECORATION = " \t\r\n*`\"'\\#@:-"
_BEFORE_KEY = re.compile(r"[,;?&|!/]|\. |\((?![^()]*\))")
_FIRST_ITEM = re.compile(r"[ ]*-[ ]")
_SEPARATOR_NEXT = re.compile(r"[ ]{0,8}[:=]")
_OPENS_AFTER = re.compile(r"(?:\A|[,:;=(\[{|\t])[ ]*[ubr]?\Z")


@dataclass(slots=True)
class Frame:
    """What one bracket, quote, element or indent holds."""

    closer: str
    """A bracket, a quote, or `<` and a tag's name. An indent and the whole text have none."""
    path: Path
    start: int
    """Where its content starts."""
    header: list[str] | None = None
    """The headings for the rows within."""
    certain: bool = False
    """Its path comes from a notation, and not from prose that happens to hold a colon."""
    under: str = ""
    """The key that it is the value of."""
    key: str = ""
    key_is_certain: bool = False
    key_opens_line: bool = False
    name: str = ""
    """What a key such as "label" held, if that is protected."""
    heading: str = ""
    """What a key such as "name" held, protected or not."""
    column: int = 0
    cells: list[str] = field(default_factory=list)
    is_row: bool = False
    is_mixed: bool = False
    """It has frames within, so its text is no single value."""
    has_values: bool = False
    """It has had a key other than a name or a header, so a label that comes now is late."""
    is_record: bool = False
    """A line of it has labelled its own number, so its other lines are taken to do the same."""
    in_tag: bool = False
    indent: int = 0
    opened_at: int = 0
    quote: str = ""
    """The quote that its strings are written with."""

    @property
    def is_bracket(self) -> bool:
        return self.closer in ("}", "]", ")")


class Outline:
    """Reads folded text from start to end, in any steps. Offsets count from its very start."""

    def __init__(self, matters: Matters, path: Path = ()) -> None:
        self._matters = matters
        self._frames = [Frame("", path, 0, certain=True)]
        self._text = ""
        self._origin = 0
        self._position = 0
        self._line_start = 0
        self._skips_tag = False
        self.value_start = 0
        """Where the text since the last mark starts."""

    def read(self, text: str, origin: int, end: int) -> None:
        """Read the marks before `end`. `text` starts at `origin`, and holds the last key."""
        self._text = text
        self._origin = origin
        if not _MAY_MARK.search(text, self._position - origin, end - origin):
            self._position = max(self._position, end)
            return
        for mark in _MARK.finditer(text, self._position - origin, end - origin + MARK_LENGTH):
            start = origin + mark.start()
            if start >= end:
                break
            self._position = start + len(mark[0])
            if mark.lastgroup == "tag_end" or not self._skips_tag:
                _HANDLERS[mark.lastgroup](self, mark[0], start)
            elif mark.lastgroup == "tag":
                self._skips_tag = False
                self._tag(mark[0], start)
        self._position = max(self._position, end)

    def place(self) -> tuple[Path, bool]:
        """The path of the value at which reading stopped, and whether a notation gives it."""
        frame = self._frames[-1]
        if frame.key:
            return keys.enter(
                frame.path, frame.key, frame.name, self._matters
            ), frame.key_is_certain
        if label := self._cell_label(frame):
            return (*frame.path, label), True
        if frame.name and frame.closer.startswith("<"):  # As in <field name="SSN">.
            return (*frame.path, frame.name), True
        return frame.path, frame.certain

    def is_at_top(self) -> bool:
        """Whether reading stopped under no key at all, as it mostly does in prose."""
        top = self._frames[0]
        return len(self._frames) == 1 and not (top.key or top.path)

    def has_key(self) -> bool:
        """Whether the value at which reading stopped has a key or a heading that is its own."""
        frames = (
            self._frames[-2:] if self._frames[-1].closer.endswith(('"', "'")) else self._frames[-1:]
        )
        frame = frames[0]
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

    # A subclass is told of each value, and of each label that it may have needed earlier.

    def _found(self, frame: Frame, start: int, end: int, *, bare: bool) -> None:
        """A value of the innermost frame has ended."""

    def _opened(self, frame: Frame) -> None:
        """A frame has begun."""

    def _labelled(self, frame: Frame) -> None:
        """The frame has got its name or its header."""

    # Values

    def _slice(self, start: int, end: int) -> str:
        """At most a key's length, from the end."""
        return self._text[max(start, end - LONGEST_KEY) - self._origin : end - self._origin]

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
        """End the unquoted text before `end`. True if there was any."""
        start = self.value_start
        self.value_start = self._position
        if start >= end or not self._slice(start, end).strip():
            return False
        self._take(start, end, bare=True)
        return True

    def _take(self, start: int, end: int, *, bare: bool) -> None:
        frame = self._frames[-1]
        self._found(frame, start, end, bare=bare)
        if frame.key:
            frame.is_record = frame.is_record or (frame.key_opens_line and keys.is_label(frame.key))
            if keys.holds_name(frame.key) or keys.holds_name(frame.under):
                self._name(frame, self._short(start, end))
            elif frame.key == "colspan" and (span := self._short(start, end)[:3]).isdecimal():
                frame.column = int(span) - 1
        elif frame.is_bracket or frame.closer == "<tr":
            self._add_cell(frame, self._short(start, end))

    def _short(self, start: int, end: int) -> str:
        """The text, if it is short enough for a heading."""
        text = self._slice(start, end)
        if "<" in text:
            return _TAGS.sub("", text).rpartition(">")[2].strip()
        return text.strip() if end - start <= LONGEST_KEY else ""

    def _add_cell(self, frame: Frame, text: str) -> None:
        if len(frame.cells) <= frame.column < keys.WIDEST:
            frame.cells += [""] * (frame.column - len(frame.cells))
            frame.cells.append(text)

    def _name(self, frame: Frame, text: str) -> None:
        if not frame.name and self._matters(text):
            frame.name = text
            self._labelled(frame)
        frame.heading = frame.name or frame.heading or text

    # Frames

    def _push(self, closer: str) -> Frame:
        parent = self._frames[-1]
        path, certain = self.place()
        frame = Frame(closer, path, self._position, parent.header, certain, parent.key)
        frame.quote = parent.quote
        parent.is_mixed = True
        self._frames.append(frame)
        if len(self._frames) > _DEEPEST:
            del self._frames[1]
        self.value_start = self._position
        self._opened(frame)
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
        """Close the frame at `depth`, and all that were left open within it."""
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
                self._take(frame.start, end, bare=False)
            self._hand_up(frame, end)

    def _hand_up(self, frame: Frame, end: int) -> None:
        """Give the parent what a closed frame says about its siblings."""
        parent = self._frames[-1]
        if frame.closer == "<dt":
            parent.name = self._short(frame.start, end)
        elif keys.holds_name(frame.under):
            is_text = frame.closer.startswith("<") and not frame.is_mixed
            self._name(parent, self._short(frame.start, end) if is_text else frame.name)
        elif frame.heading and parent.is_bracket and not parent.key:
            self._add_cell(parent, frame.heading)
            if keys.holds_name(parent.under):
                self._name(parent, frame.name)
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
                self._labelled(owner)
                if not keys.holds_header(owner.under):
                    break

    # Marks

    def _plain(self, _mark: str, _start: int) -> None:
        """It looks like a mark, and is part of a value."""

    def _comma(self, _mark: str, start: int) -> None:
        frame = self._frames[-1]
        if frame.is_bracket:
            self._end_bare(start)
            frame.key = ""
            frame.column += 1

    def _parameter(self, _mark: str, start: int) -> None:
        self._end_bare(start)
        self._frames[-1].key = ""

    def _quote(self, mark: str, start: int) -> None:
        # A string may end in an escaped backslash, which adds an even number to its quote's.
        slashes = mark.count("\\")
        extra = slashes - ((slashes + 1) & -(slashes + 1)) + 1
        quote = mark[extra:]
        frame = self._frames[-1]
        after = self._ahead(9)
        before = self._slice(self.value_start, start)
        may_open = frame.closer != quote and _OPENS_AFTER.search(before[-12:])
        depth = self._depth_of(quote)
        if depth and not (may_open and (frame.is_bracket or after[:1].isalnum())):
            key = self._slice(self._frames[depth].start, start)
            is_key = bool(_SEPARATOR_NEXT.match(after))
            self._close_to(depth, start + extra, is_key=is_key)
            if is_key:
                self._set_key(key, certain=True)
            self._frames[-1].quote = quote
        elif may_open:
            if len(before.strip()) > 1 and self._end_bare(start):
                frame.key = ""
            self._push(quote).quote = ""

    def _set_key(self, key: str, *, certain: bool, opens_line: bool = False) -> None:
        frame = self._frames[-1]
        frame.key = key
        if not frame.has_values:
            frame.has_values = not (keys.holds_name(key) or keys.holds_header(key))
        frame.key_is_certain = certain
        frame.key_opens_line = opens_line
        self.value_start = self._position

    def _separator(self, mark: str, start: int) -> None:
        frame = self._frames[-1]
        written = self._slice(self.value_start, start)
        if not written.strip():
            self.value_start = self._position
            return
        tail = _BEFORE_KEY.split(_TAGS.sub("", written) if "<" in written else written)[-1]
        key = tail.strip(_DECORATION)
        last_word = key.rpartition(" ")[2]
        if not any(map(str.isalpha, last_word)) and not self._matters(key):
            return
        is_whole = len(tail) == start - self.value_start
        opens_line = self.value_start == self._line_start and (is_whole or "<" in written)
        value_end = start - len(tail) - (not is_whole)
        if frame.key and is_whole and not opens_line:
            is_next = mark == "=" and last_word != key
            if not (is_next or self._matters(key)):
                return  # The value has a colon of its own.
            value_end = start - len(tail) + tail.rindex(last_word)
        if mark == "=" and not opens_line:
            key = last_word
        first_item = self.value_start == frame.start and _FIRST_ITEM.match(written)
        self._end_bare(value_end)
        if first_item and not (frame.is_bracket or frame.indent):  # No line break came before it.
            frame = self._push("")
            frame.indent = first_item.end()
        certain = frame.in_tag or (key.isidentifier() and (frame.is_bracket or "_" in key))
        if opens_line and key.isidentifier() and frame.is_record and not keys.is_another(key):
            certain = certain or key[0].islower() or keys.is_reference(key)
        self._set_key(key, certain=certain, opens_line=opens_line)

    def _open(self, mark: str, start: int) -> None:
        parent = self._frames[-1]
        before = self._slice(self.value_start, start).strip()
        after = self._ahead(1)
        is_call = mark == "(" and self._slice(self.value_start, start)[-1:].isalnum()
        if mark == "(" and not (is_call or after in ("'", '"') or parent.is_bracket):
            return
        if before and not is_call:
            self._end_bare(start)
        is_listed = parent.closer in ("]", ")") and not parent.key
        if is_listed and mark != "{" and not is_call and parent.under:
            parent.is_row = False  # It is the list of rows.
        frame = self._push(_CLOSERS[mark])
        if mark != "{" and not (is_call and parent.is_row):
            is_named_row = keys.holds_row(frame.under) and (frame.header is not None)
            frame.is_row = is_listed or is_named_row

    def _close(self, mark: str, start: int) -> None:
        if self._frames[-1].closer == mark:
            self._close_to(len(self._frames) - 1, start)
        elif mark == "}" and (depth := self._depth_of(mark)):
            self._close_to(depth, start)

    def _data(self, _mark: str, _start: int) -> None:
        """The start of CDATA. Its end is trimmed from the value."""
        self.value_start = self._position

    def _section(self, mark: str, start: int) -> None:
        if self._frames[-1].is_bracket:
            return
        if depth := self._depth_of("section"):
            self._close_to(depth, start)
        self._frames[-1].key = mark.strip("[]").replace('"', "")
        self._push("section").certain = False

    def _line(self, mark: str, start: int) -> None:
        frame = self._frames[-1]
        if frame.in_tag:
            return
        if self._slice(self.value_start, start).strip() in ("|", "|-", "|+", ">", ">-", ">+"):
            self.value_start = start
        had_value = self._end_bare(start)
        waits = not had_value and self._line_start != start
        self._line_start = self._position
        frame.certain = frame.certain and not had_value
        indent = len(mark) - 1
        is_item = mark.endswith("- ")
        if frame.is_bracket or frame.closer.startswith("<"):
            frame.key = frame.key if waits else ""
            return
        if self._ahead(1) in ("\r", "\n"):
            frame.key = frame.key if waits else ""
            return
        sibling = None
        while len(self._frames) > 1 and not frame.closer and frame.indent > indent - is_item:
            sibling = self._frames.pop()
            self._hand_up(sibling, start)
            frame = self._frames[-1]
        if indent > frame.indent and (frame.key or is_item):
            if sibling and sibling.indent != indent:
                frame.key = ""
            inner = self._push("")
            inner.indent = indent
            inner.certain = False
        elif sibling or not waits:
            frame.key = ""

    def _tag(self, mark: str, start: int) -> None:
        written = mark.lstrip("</").rpartition(":")[2]
        name = written.lower()
        if name in _INLINE or name in _BLOCK:
            self._skips_tag = True
            if name in _BLOCK:
                self._line("\n", start)
        elif mark.startswith("</"):
            self._skips_tag = True
            if depth := self._depth_of(f"<{name}"):
                self._close_to(depth, start)
        else:
            self._open_element(written, start)

    def _open_element(self, written: str, start: int) -> None:
        name = written.lower()
        top = self._frames[-1]
        if name == "tr":
            while self._frames[-1].closer in ("<td", "<th", "<tr"):
                self._close_to(len(self._frames) - 1, start)
        elif top.closer in ("<td", "<th") and name in _CELLS:
            self._close_to(len(self._frames) - 1, start)
        elif top.closer.startswith("<") and written.isupper() and not self._is_blank(start):
            self._close_to(len(self._frames) - 1, start)  # OFX leaves its values unclosed.
        else:
            self._end_bare(start)
        parent = self._frames[-1]
        if name == "dd":
            self._set_key(parent.name, certain=True)
            parent.name = ""
        else:
            self._set_key("" if name in (*_CELLS, "tr", "table") else written, certain=True)
        frame = self._push(f"<{name}")
        frame.in_tag = True
        frame.is_row = name == "tr"
        if name == "table":
            frame.header = None

    def _tag_end(self, mark: str, start: int) -> None:
        frame = self._frames[-1]
        if self._skips_tag:
            self._skips_tag = False
            if self._slice(self.value_start, start).lstrip().find("<") > 0:
                return  # The tag lies within a value.
            if self.value_start == self._line_start:
                self._line_start = self._position
            self.value_start = self._position
        elif frame.in_tag:
            self._end_bare(start)
            frame.in_tag = frame.is_mixed = False
            frame.key = ""
            if mark == "/>" or frame.closer[1:] in _VOID:
                self._close_to(len(self._frames) - 1, frame.start)
            else:
                frame.start = self._position


_HANDLERS = {name: getattr(Outline, f"_{name}") for name in _MARK.groupindex}
