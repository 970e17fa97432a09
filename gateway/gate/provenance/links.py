"""Keeps a reply from carrying data out in the address of a link or an image.

An address must match its source exactly, except for `https://` and a last slash. Fenced code is
left as it is. With the model `doorward-plain`, only trusted hosts load.
"""

import re
from dataclasses import dataclass

from doorward.gateway.gate.provenance.addresses import Addresses, looks_like_address
from doorward.gateway.gate.provenance.inline import LineFilter

_LINE_END = re.compile(r"(\r\n|\r|\n)")
_BEFORE_A_FENCE = r"(?:(?P<item>[ ]{0,3}(?:[-*+]|[0-9]{1,9}[.)]))[ ]|)[ \t]*+"
_OPENING_FENCE = re.compile(_BEFORE_A_FENCE + r"(?P<marks>`{3,}+(?!.*`)|~{3,}+)", re.DOTALL)
_LIKE_A_FENCE = re.compile(_BEFORE_A_FENCE + r"(?:```|~~~|[`~]*\Z)")
_DEEPEST_FENCE = 3
"""With a deeper indent, the marks open a fence only inside a list, and are prose elsewhere."""
_LONGEST_RESCAN = 2000
_RAW_HTML = re.compile(r"<(?:pre|script|style|textarea|[!?])", re.IGNORECASE)
_END_OF_RAW_HTML = "<!-- </pre></script></style></textarea> ]]> ?> -->"


@dataclass(frozen=True)
class _Fence:
    """An open fenced code block."""

    marks: str
    indent: int
    """The indent in the output. `given_indent` is the one that the model wrote."""
    given_indent: int

    @property
    def closing(self) -> str:
        return " " * self.indent + self.marks

    def is_closed_by(self, line: str) -> bool:
        text = line.lstrip(" \t")
        if _indent(line) >= self.given_indent + 4 or not text.startswith(self.marks):
            return False
        return not re.search(r"[^\s\ufeff`~]", text)

    def indented(self, line: str) -> str:
        """The line, indented so that it cannot end the list item which the fence may be in."""
        if self.given_indent == 0 or not line:
            return line
        own = max(0, _indent(line) - self.given_indent)
        return " " * (self.indent + own) + line.lstrip(" \t")


class LinkFilter:
    """Rewrites Markdown so that it loads and links only the addresses that are allowed.

    The result is the same however the text is split. Fenced code is left as it is, and its fence is
    written so that all renderers agree on where it ends.
    """

    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._fence: _Fence | None = None
        self._line = LineFilter(addresses, in_html=False)
        self._line_is_begun = False
        self._held = ""

    def inputs(self, piece: str, *, last: bool) -> list[object]:
        """All that `feed` would read for this piece, by which a caller estimates the work."""
        if len(self._held) > _LONGEST_RESCAN and not last and not _LINE_END.search(piece):
            return [piece]
        text = self._held + piece
        if len(text) > _LONGEST_RESCAN or looks_like_address(text):
            return [text, self._addresses.unread]
        return [text]

    def take_over(self, earlier: str) -> str:
        """Starts filtering within a reply.

        Returns text that closes the blocks `earlier` left open.
        """
        self.feed(earlier)
        self._finish_line("")
        closing = self._close_fence()
        self._line = LineFilter(self._addresses, in_html=False)
        return f"{closing}\n\n{_END_OF_RAW_HTML}" if _RAW_HTML.search(earlier) else closing

    def feed(self, piece: str, *, last: bool = False) -> str:
        """Returns the filtered text that is ready.

        `last` ends a paragraph, so whatever follows must start with an empty line.
        """
        written = []
        if self._held.endswith("\r"):
            self._held = self._held[:-1]
            piece = "\r" + piece
        may_be_crlf = piece.endswith("\r") and not last
        *parts, rest = _LINE_END.split(piece[:-1] if may_be_crlf else piece)
        for text, ending in zip(parts[::2], parts[1::2], strict=True):
            written += [self._finish_line(text), "\n" if ending == "\r" else ending]
        if last:
            written += [self._finish_line(rest), self._close_fence()]
            self._line = LineFilter(self._addresses, in_html=False)
        else:
            written.append(self._continue_line(rest))
            if may_be_crlf:
                self._held += "\r"
        return "".join(written)

    def _continue_line(self, text: str) -> str:
        self._held += text
        if self._fence or " " not in text or len(self._held) - len(text) > _LONGEST_RESCAN:
            return ""
        if not self._line_is_begun and _LIKE_A_FENCE.match(self._held):
            return ""
        end = self._line.settled(self._held)
        ready = self._held[:end]
        if not self._line_is_begun and not ready.strip(" \t"):
            return ""
        self._line_is_begun = True
        self._held = self._held[end:]
        return self._line.write(ready)

    def _finish_line(self, text: str) -> str:
        text = self._held + text
        is_whole = not self._line_is_begun
        self._held = ""
        self._line_is_begun = False
        if self._fence:
            return self._fenced(self._fence, text)
        if is_whole and not self._line.in_html and (opening := _OPENING_FENCE.match(text)):
            return self._open_fence(opening)
        written = self._line.write(text)
        is_blank = is_whole and not text.strip(" ")
        self._line = LineFilter(self._addresses, in_html=self._line.in_html and not is_blank)
        return written

    def _open_fence(self, opening: re.Match[str]) -> str:
        """Opens a fence.

        A list item's mark gets its own line, or a renderer may read it as prose.
        """
        line = opening.string
        indent = len(line[: opening.start("marks")].expandtabs(4))
        self._fence = _Fence(
            marks=opening["marks"], indent=min(indent, _DEEPEST_FENCE), given_indent=indent
        )
        item = opening["item"] + "\n" if opening["item"] else ""
        language = line[opening.end() :].replace("|", " ")  # Or it could head a table.
        return item + self._fence.closing + language

    def _fenced(self, fence: _Fence, line: str) -> str:
        if not fence.is_closed_by(line):
            return fence.indented(line)
        self._fence = None
        return fence.closing

    def _close_fence(self) -> str:
        """Closes an open fence, which would otherwise swallow the gateway's next words."""
        fence = self._fence
        self._fence = None
        return f"\n{fence.closing}" if fence else ""


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))
