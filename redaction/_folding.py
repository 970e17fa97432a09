"""Folds text to ASCII, so that every rule is written once, and maps offsets back to the source."""

import html
import re
import unicodedata
from array import array
from bisect import bisect_right
from functools import lru_cache

# A long text is read in slices, so that no one search keeps other threads waiting.
SLICE = 16_384

# A character outside ASCII, an escape that may itself lie in strings, or an entity of HTML.
_FOREIGN = re.compile(
    r"""(?x) [^\x00-\x25\x27-\x5b\x5d-\x7f]
    (?: (?<=\\) \\{0,7}+ (?:[nrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})
      | (?<=&) (?:amp;)? (?:\#[0-9]{1,7}|\#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,16}) ;
      | (?<![&\\]) )"""
)
_UNFINISHED_ESCAPE = re.compile(
    r"(?:\\{1,8}(?:[ux][0-9a-fA-F]{0,3})?|&(?:amp;)?(?:#[xX]?[0-9a-fA-F]{0,7}|[A-Za-z]{0,16}))\Z"
)
# Past this many in a row, invisible characters count as spaces, which bounds a stream's memory.
_MAX_INVISIBLE = 16
_NOT_DIGITS = bytes(code for code in range(128) if not chr(code).isdigit())
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_LOOKALIKES = (
    ("-", "\u2212\u2043\u30fc\uff70\u2500\u02d7"),
    ("*", "\u2022\u25cf\u2217"),
    (".", "\u00b7\u2027\u2219\u30fb\u3002"),
    ("/", "\u2044\u2215"),
    ("'", "\u2018\u2019"),
    ('"', "\u201c\u201d"),
    ("|", "\u2502\u2503"),
    ("#", "\u2116"),
    (":", "\u2446\u2447\u2448\u2449"),  # The marks along the bottom of a cheque.
    ("\n", "\u2028\u2029\u0085"),
)


@lru_cache(maxsize=8192)
def _fold(written: str, keep_letters: bool) -> str:
    """The ASCII character for a character, an escape or an entity; nothing for an invisible one."""
    char = written
    if written.startswith("&"):
        char = html.unescape(html.unescape(written))
        if len(char) != 1:
            return written
    elif len(written) > 1:
        char = written[written.rindex("\\") :].encode().decode("unicode_escape")
    if char.isascii() or (keep_letters and char.isalpha()):
        return char
    for plain, lookalikes in _LOOKALIKES:
        if char in lookalikes:
            return plain
    match unicodedata.category(char):
        case "Cf" | "Mn" | "Me":
            return ""
        case "Nd":
            return str(unicodedata.decimal(char))
        case "Pd":
            return "-"
        case "Sc":
            return "$"
    base = unicodedata.normalize("NFKD", char)[0]
    return base if base.isascii() and not base.isdigit() else "~"


def is_plain(text: str) -> bool:
    """Whether the text is certain to fold to itself."""
    return text.isascii() and "\\" not in text and "&" not in text


def alphanumerics(folded: str) -> str:
    """The letters and digits of a folded text."""
    return folded.encode().translate(None, _NOT_ALPHANUMERIC).decode()


def digits_of(folded: str) -> str:
    """The digits of a folded text."""
    return folded.encode().translate(None, _NOT_DIGITS).decode()


class AsciiFolder:
    """Folds one text, given in any chunks. Offsets count from the start of the whole text."""

    def __init__(self, *, keep_letters: bool = False) -> None:
        self._keep_letters = keep_letters
        self._unfinished = ""
        self._length = 0
        self._invisible = 0
        # The source is `_shifts[i]` longer from `_places[i]` on. Place 2n is just before folded
        # character n, and 2n + 1 is inside it.
        self._places = array("q", [-1])
        self._shifts = array("q", [0])

    def fold(self, chunk: str, *, final: bool) -> str:
        chunk = self._unfinished + chunk
        self._unfinished = ""
        if not is_plain(chunk):
            if not final and (escape := _UNFINISHED_ESCAPE.search(chunk, max(0, len(chunk) - 24))):
                chunk = chunk[: escape.start()]
                self._unfinished = escape[0]
            origin = self._length + self._shifts[-1]
            chunk = _FOREIGN.sub(lambda found: self._replace(found, origin), chunk)
        self._length += len(chunk)
        return chunk

    def _replace(self, found: re.Match[str], origin: int) -> str:
        written = found[0]
        plain = _fold(written, self._keep_letters)
        if len(plain) == len(written):
            return plain
        place = 2 * (origin + found.start() - self._shifts[-1])
        if not plain:
            self._invisible = self._invisible + 1 if self._places[-1] == place else 1
            if self._invisible > _MAX_INVISIBLE:
                plain = " "
        self._places.append(place + len(plain))
        self._shifts.append(self._shifts[-1] + len(written) - len(plain))
        return plain

    def start(self, offset: int) -> int:
        """Where in the source the folded character at `offset` starts."""
        return offset + self._shifts[bisect_right(self._places, 2 * offset) - 1]

    def end(self, offset: int) -> int:
        """Where in the source the folded character before `offset` ends."""
        return offset + self._shifts[bisect_right(self._places, 2 * offset - 1) - 1]

    def settle(self, offset: int) -> int:
        """Returns `start(offset)`, and frees the map of the offsets below it."""
        if len(self._places) == 1:
            return offset + self._shifts[0]
        stale = bisect_right(self._places, 2 * offset - 1) - 1
        del self._places[:stale], self._shifts[:stale]
        return self.start(offset)
