"""Changes parts of a file's text by their positions."""

import re
from collections.abc import Iterable, Iterator, Sequence

Span = tuple[int, int]
_COMMA = re.compile(r"\s*, *")


def replaced(text: str, edits: Iterable[tuple[Span, str]]) -> str:
    """Applies edits that do not overlap."""
    pieces = []
    at = 0
    for (start, end), new in sorted(edits):
        pieces += [text[at:start], new]
        at = end
    return "".join(pieces) + text[at:]


def item_removals(text: str, items: Sequence[Span], unwanted: Sequence[Span]) -> Iterator[Span]:
    """The text to cut from a list in brackets: each unwanted item, and one comma with it."""
    gone = set(unwanted)
    last_kept = max((item for item in items if item not in gone), default=None)
    for start, end in unwanted:
        comma = _COMMA.match(text, end)
        cut_to = comma.end() if comma else end
        line_start = text.rfind("\n", 0, start) + 1
        if text.startswith("\n", cut_to) and text[line_start:start].isspace():
            yield line_start, cut_to + 1
        else:
            yield start, cut_to
    if last_kept and items[-1] in gone and (comma := _COMMA.match(text, last_kept[1])):
        yield comma.span()
