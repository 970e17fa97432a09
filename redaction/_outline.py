"""Scans a text once, to know which keys each position in it stands under.

The scan parses no particular notation. JSON, Python's reprs, YAML, TOML, query strings, XML and
HTML share a few marks, and each bracket, quote, element or indent opens a frame. A quote is a frame
like any other, so a notation inside a string is read at any depth. Broken text is read as far as it
goes.
"""

import re

from . import keys
from ._frames import DECORATION, TAGS, Frames
from ._vocabulary import word_set
from .keys import Matters, Path

# No mark, with what it looks ahead to, is longer than this.
_MARK_LENGTH = 48

# A search is much quicker if a set of characters opens the pattern. So this takes the first
# character of any mark, and then steps back to read the whole mark into a group.
_MARK = re.compile(
    r"""(?x) [\n,:="'\\<>/&{}\[\]()] (?<= (?=
      (?P<line> \n [ \t]{0,40}+ (?:-[ ])? )
    | (?P<comma> , )
    | (?P<plain> (?<=\w)''?(?=\w) | \{\{[a-z_]{1,24}:[a-z]{8}\}\} | ={2,8} | :// | :: )
    | (?P<quote> \\{0,31}+ (?:"{3}(?=[\w\n])|(?<=[\w\n.])"{3}(?=\r?\n|\Z)|["']) )
    | (?P<separator> =>? | : )
    | (?P<section> (?<![^\n]) \[\[? "?[^\W\d][\w."-]{0,38} \]\]? (?=\r?\n) )
    | (?P<open> [{(] | (?<!\w)\[ )
    | (?P<close> [}\])] )
    | (?P<data> <!\[CDATA\[ )
    | (?P<tag> </?[^\W\d][\w:.-]{0,43}+ (?=[\s/>]) )
    | (?P<tag_end> /?> )
    | (?P<parameter> &(?=[\w%.\[\]+-]{1,44}=) ) ) [\s\S] )"""
)
_BLOCK_SCALARS = word_set("| |- |+ > >- >+")  # In YAML, the value follows on the next lines.
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_INLINE = word_set("a b i u em strong span font small mark tt sup sub nobr")
# In a sentence these are HTML's too. Elsewhere they may be the fields of some XML.
_PHRASE = word_set("code kbd samp var q s del ins big abbr bdi data output")
_BLOCK = word_set("p div br hr li ul ol h1 h2 h3 h4 h5 h6 pre thead tbody tfoot")
_VOID = word_set("input meta img link")
_CELLS = ("td", "th")
_TABLE = (*_CELLS, "tr", "table", "input")
_BEFORE_KEY = re.compile(r"[,;?&|!/]|\. |\((?![^()]*\))")
_FIRST_ITEM = re.compile(r"[ ]*-[ ]")
_SEPARATOR_NEXT = re.compile(r"[ ]{0,8}[:=]")
_INSERT = re.compile(r"(?i)\b(?:insert|replace|ignore)\s+into\s+[^\s(]+\s*\Z")
_INSERTED = re.compile(r"(?i)(?:\bvalues|\)\s*,)\s*\Z")
_OPENS_AFTER = re.compile(r"(?:\A|[,:;=(\[{|\t])[ ]*[ubr]?\Z")


class Outline(Frames):
    """Reads folded text from start to end, in any steps. Offsets count from its very start.

    Each named group of `_MARK` is handled by the method of that name.
    """

    def __init__(self, matters: Matters, path: Path = ()) -> None:
        super().__init__(matters, path)
        self._line_start = 0
        self._skips_tag = False

    def read(self, text: str, origin: int, end: int) -> None:
        """Reads the marks before `end`. `text` starts at `origin`, and includes the last key."""
        self._text = text
        self._origin = origin
        offset = self._position - origin
        limit = end - origin + _MARK_LENGTH
        while found := _MARK.search(text, offset, limit):
            start = origin + found.start()
            if start >= end:
                break
            name = str(found.lastgroup)
            offset = found.end(name)
            if start < self._position:  # It is the second half of a doubled quote.
                continue
            self._position = origin + offset
            if name == "tag":
                self._skips_tag = False
            if not self._skips_tag or name == "tag_end":
                _HANDLERS[name](self, found[name], start)
        if self._position < end:
            self._position = end

    def _plain(self, _mark: str, _start: int) -> None:
        """Skips text that looks like a mark, but is part of a value."""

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
        if after[:1] == quote and self._is_doubled(quote):
            quote *= 2
            self._position += 1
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

    def _is_doubled(self, quote: str) -> bool:
        """Whether a quote and its repeat are one, as within a string of CSV or SQL."""
        frame = self._frames[-1]
        opens = frame.is_bracket and self._ahead(2)[1:].isalnum() and bool(self._depth_of(quote))
        return opens or frame.closer == quote * 2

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
        if frame.in_tag and mark == ":":  # It ends the prefix of an attribute's name.
            return
        written = self._slice(self.value_start, start)
        if not written.strip():
            self.value_start = self._position
            return
        tail = _BEFORE_KEY.split(TAGS.sub("", written) if "<" in written else written)[-1]
        key = tail.strip(DECORATION)
        last_word = key.rpartition(" ")[2]
        if not any(map(str.isalpha, last_word)) and not self._matters(key):
            return
        is_whole = len(tail) == start - self.value_start
        opens_line = self.value_start == self._line_start and (is_whole or "<" in written)
        value_end = start - len(tail) - (not is_whole)
        in_own_line = frame.key and frame.key_opens_line and frame.separator == ":"
        if in_own_line and mark == "=" and not self._matters(last_word):
            return  # The value holds an address or a formula.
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
        frame.separator = mark

    def _open(self, mark: str, start: int) -> None:
        parent = self._frames[-1]
        if mark == "(" and not parent.is_bracket and self._open_sql(start):
            return
        before = self._slice(self.value_start, start)
        is_call = mark == "(" and before[-1:].isalnum()
        if mark == "(" and not (is_call or parent.is_bracket or self._ahead(1) in ("'", '"')):
            return
        if before.strip() and not is_call:
            self._end_bare(start)
        is_listed = parent.closer in ("]", ")") and not parent.key
        if is_listed and mark != "{" and not is_call and parent.under:
            parent.is_row = False  # It is the list of rows.
        frame = self._push(_CLOSERS[mark])
        if mark != "{" and not (is_call and parent.is_row):
            is_named_row = keys.holds_row(frame.under) and (frame.header is not None)
            frame.is_row = is_listed or is_named_row

    def _open_sql(self, start: int) -> bool:
        """Opens the columns or a row of an INSERT, if that is what the bracket contains."""
        parent = self._frames[-1]
        before = self._slice(0, start)
        if _INSERT.search(before):
            self._end_bare(start)
            parent.header = None
            parent.key = "columns"
            self._push(")")
            return True
        if parent.header and _INSERTED.search(before):
            self._end_bare(start)
            self._push(")").is_row = True
            return True
        return False

    def _close(self, mark: str, start: int) -> None:
        if self._frames[-1].closer == mark:
            self._close_to(len(self._frames) - 1, start)
        elif mark == "}" and (depth := self._depth_of(mark)):
            self._close_to(depth, start)

    def _data(self, _mark: str, _start: int) -> None:
        """Skips the start of CDATA. Its end is trimmed from the value later."""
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
        value_start = self.value_start
        value = self._slice(value_start, start).strip()
        self.value_start = self._position
        self._line_start = self._position
        had_value = bool(value) and value not in _BLOCK_SCALARS
        if had_value:
            self._end_value(value_start, start, bare=True)
            frame.certain = False
        is_flat = mark == "\n" and len(self._frames) == 1  # No indent can open or close.
        ignores_indents = is_flat or frame.is_bracket or frame.closer.startswith("<")
        if ignores_indents or self._ahead(1) in ("\r", "\n"):
            if had_value:  # Otherwise the key's value may be on a later line.
                frame.key = ""
            return
        indent = len(mark) - 1
        is_item = mark.endswith("- ")
        sibling = None
        while len(self._frames) > 1 and not frame.closer and frame.indent > indent - is_item:
            sibling = self._frames.pop()
            self._pass_to_parent(sibling, start)
            frame = self._frames[-1]
        if indent > frame.indent and (frame.key or is_item):
            if sibling and sibling.indent != indent:
                frame.key = ""
            inner = self._push("")
            inner.indent = indent
            inner.certain = False
        elif sibling or had_value:
            frame.key = ""

    def _tag(self, mark: str, start: int) -> None:
        written = mark.lstrip("</").rpartition(":")[2]
        name = written.lower()
        in_cell = self._frames[-1].closer in ("<td", "<th") and name not in _TABLE
        if in_cell or name in _INLINE or name in _BLOCK or self._is_phrase(name, start):
            self._skips_tag = True
            if name in _BLOCK:
                self._line("\n", start)
        elif mark.startswith("</"):
            self._skips_tag = True
            if depth := self._depth_of(f"<{name}"):
                self._close_to(depth, start)
        else:
            self._open_element(written, start)

    def _is_phrase(self, name: str, start: int) -> bool:
        """Whether a tag such as <code> marks up words within a sentence."""
        if name not in _PHRASE or self._depth_of(f"<{name}"):
            return False
        return bool(self._frames[-1].key) or not self._is_blank(start)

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
        if name != "dd":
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
            frame.in_tag = False
            frame.is_mixed = False
            frame.key = ""
            if mark == "/>" or frame.closer[1:] in _VOID:
                self._close_to(len(self._frames) - 1, frame.start)
            else:
                frame.start = self._position


_HANDLERS = {name: getattr(Outline, f"_{name}") for name in _MARK.groupindex}
