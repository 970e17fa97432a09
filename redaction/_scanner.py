"""Scans folded text in one pass. A whole text and a stream take the same steps, so they agree.

The verdict on a number rests only on a fixed window around it, on the kind of the protected number
before it, and on the keys and the header that it stands under. In a stream, the verdict waits until
the look-ahead has arrived.
"""

import re
from collections import deque

from ._finding import TAXPAYER_KINDS, Kind
from ._folding import digits_of
from ._labels import NEAR, Label, label_before
from ._outline import Outline
from ._rules import iban_length, is_card, is_part_of_something_else, kind_of, may_need_no_label
from ._shapes import CANDIDATE, LOOK_AHEAD, MIN_DIGITS, NUMBER, unfinished_from
from ._tables import Table
from ._vocabulary import HARMLESS, TAXPAYER, Cue
from .keys import Path, holds_name, is_label, label_of

# A label reaches this many characters, and past fewer than this many other numbers.
_LOOK_BEHIND = 120
_NUMBERS_BEHIND = 3
# Text is read for its keys and tables before it is dropped. A short reply is spared that.
_MOST_STALE = 2048
_LAST_GROUP = re.compile(r"[ ]([0-9]{3})(?![-./]?[0-9])")  # Of a card of 19 digits.
_FIRST = re.compile(
    r"(?P<whole>[0-9]{8,17})(?=\.0\Z)"
    r"|(?:[0-9][-. ]?){8}[0-9](?=\s+(?:[0-9][-. ]?){8}[0-9](?:\s|\Z))"
)
_AND = re.compile(r"[,;/&]?\s*(?:(?:and|or|[/&])\s+)?")
_LETTER = re.compile(r"[A-Za-z]")
# How far after {"value": ... its "name" may follow, and where its siblings end.
_NAME_AHEAD = 200
_SIBLINGS_END = re.compile(r"[{}]|/>|\n[ ]*-[ ]|\n\r?\n|</[^<>]*>\s*</")
_SIBLING = re.compile(r"""([A-Za-z_]+)\\*["']?[ ]?[:=>][ ]?\\*["']?([^"'\\<,\n]+)""")

Span = tuple[Kind, int, int]


class Scanner:
    """Finds the protected numbers in one text, which may come in chunks."""

    def __init__(self, under: Path = ()) -> None:
        self._outline = Outline(is_label, under)
        self._has_labels = bool(under)  # Until a word or a finding comes, only shapes count.
        self._text = ""
        self._dropped = 0  # How much came before `_text`. The offsets below are within `_text`.
        self._position = 0
        self._table = Table()
        self._table_position = 0
        self._last_end = 0
        self._last_cue: Cue | None = None
        self._last_had_two_groups = False  # It was a taxpayer id in two groups.
        # Where the last few numbers started, as offsets in the whole text.
        self._recent_starts = deque([0] * _NUMBERS_BEHIND, maxlen=_NUMBERS_BEHIND)
        self.settled = 0  # No later finding starts before this offset of the whole text.

    def scan(self, chunk: str, *, final: bool) -> list[Span]:
        self._text += chunk
        text = self._text
        self._has_labels = self._has_labels or _LETTER.search(chunk) is not None
        horizon = len(text) if final else len(text) - LOOK_AHEAD
        spans: list[Span] = []
        while (found := CANDIDATE.search(text, self._position)) and found.end() <= horizon:
            if not final and found.end() + _NAME_AHEAD > len(text) and self._awaits_name(found):
                break
            if found.lastgroup != "iban":
                span = self._number(found)
            elif not (span := self._iban(found)):
                number = NUMBER.match(text, found.start())
                if number and number.end() > horizon:
                    break
                self._position = found.start() + 1
                span = self._number(number) if number else None
            self._recent_starts.append(self._dropped + found.start())
            if span:
                kind, start, end = span
                spans.append((kind, start + self._dropped, end + self._dropped))
        if not final:
            self._pause(found)
        return spans

    def _pause(self, waiting: re.Match[str] | None) -> None:
        """Settles what more text cannot change, and drops what no rule will read again."""
        text = self._text
        held = unfinished_from(text, self._position)
        if waiting:
            held = min(held, self._start(waiting))
        if held > self._position:
            self._position = held
        self.settled = self._dropped + self._position
        stale = self._position - 2 * _LOOK_BEHIND
        if stale > _MOST_STALE:
            self._read_table(stale)
            self._read_outline(stale + _LOOK_BEHIND)
            self._text = text[stale:]
            self._dropped += stale
            self._position -= stale
            self._table_position -= stale
            self._last_end -= stale

    def _start(self, found: re.Match[str]) -> int:
        start = found.start()
        if found.lastgroup == "iban":
            return start - (3 if self._text[start - 1] == " " else 2)
        return start

    def _read_table(self, end: int) -> None:
        if end > self._table_position:
            self._table.read(self._text[self._table_position : end])
            self._table_position = end

    def _read_outline(self, end: int) -> None:
        self._outline.read(self._text, self._dropped, self._dropped + end)

    def _awaits_name(self, found: re.Match[str]) -> bool:
        self._read_outline(self._start(found))
        return self._outline.awaits_name()

    def _label(self, start: int, end: int, digits: int = 0) -> Label | None:
        """The number's label.

        A notation's keys outweigh nearby words. A colon in prose does not.
        """
        if not self._has_labels:
            return None
        self._read_outline(start)
        if self._outline.is_at_top():
            return self._label_in_prose(start, digits)
        path, certain = self._outline.place()
        names = self._names_after(end) if self._outline.awaits_name() else []
        if name := next(filter(is_label, names), ""):
            path = (*path, name)
        value_start = self._outline.value_start - self._dropped
        is_in_pair = bool(names) or self._outline.is_in_pair()
        certain = certain or is_in_pair
        if not (path or is_in_pair) or value_start < self._last_end:
            return self._label_in_prose(start, digits)
        keyed = label_of(path, digits)
        words = self._text[max(0, value_start, start - _LOOK_BEHIND) : start]
        if certain and not _LETTER.search(words) and start - value_start < _LOOK_BEHIND:
            return keyed if keyed or is_in_pair else self._label_of_neighbour(start, digits)
        in_prose = self._label_in_prose(start, digits)
        if not keyed or keyed.cue in HARMLESS or start - value_start >= _LOOK_BEHIND:
            return in_prose
        if not _LETTER.search(words):
            return in_prose if in_prose and not in_prose.distance else keyed
        return in_prose or label_before(words, digits, keyed.cue)

    def _label_of_neighbour(self, start: int, digits: int) -> Label | None:
        """Where the keys say nothing, only a label just before counts, as in ["ssn", ...]."""
        label = None if self._outline.has_key() else self._label_in_prose(start, digits)
        return label if label and label.distance <= NEAR else None

    def _names_after(self, end: int) -> list[str]:
        siblings = _SIBLINGS_END.split(self._text[end : end + _NAME_AHEAD], 1)[0]
        return [text for key, text in _SIBLING.findall(siblings) if holds_name(key)]

    def _label_in_prose(self, start: int, digits: int) -> Label | None:
        self._read_table(start)
        since = max(self._last_end, start - _LOOK_BEHIND, self._recent_starts[0] - self._dropped)
        before = self._text[since:start]
        earlier = self._last_cue if since == self._last_end else None
        if "}}" in before:  # The name in a placeholder, as in {{ssn:abcdefgh}}, labels nothing.
            before = before.rpartition("}}")[2]
            earlier = None
        if earlier and self._last_had_two_groups and digits == 9 and _AND.fullmatch(before):
            return Label(earlier, 0)  # Even one that is grouped as a ZIP code is.
        cell = self._table.cell()
        if not cell:
            is_worded = earlier or _LETTER.search(before)
            return label_before(before, digits, earlier) if is_worded else None
        in_cell = before[max(0, len(before) - cell.length) :]
        if cell.heading:
            distance = int(any(map(str.isalpha, in_cell)))
            return label_before(in_cell, digits) or Label(cell.heading, distance)
        earlier = earlier if cell.length > len(before) else None
        return label_before(before.rpartition("\n")[2], digits, earlier)

    def _iban(self, found: re.Match[str]) -> Span | None:
        start = self._start(found)
        glued = start > self._last_end and self._text[start - 1].isdigit()
        if glued or start < self._last_end:
            return None
        label = self._label(start, found.end())
        length = iban_length(self._text[start : found.end()], label)
        return self._protect(Kind.IBAN, start, start + length) if length else None

    def _number(self, found: re.Match[str]) -> Span | None:
        text = self._text
        shape = found.lastgroup
        start, end = found.span()
        self._position = end
        if shape == "masked":
            self._protect(Kind.SSN if text[start - 1] == "-" else Kind.BANK_ACCOUNT, start, end)
        if shape in ("masked", "date"):
            return None
        number = found[0]
        digits = digits_of(number)
        if len(digits) < MIN_DIGITS or not (self._has_labels or may_need_no_label(digits)):
            return None
        before = text[max(self._last_end, start - 20) : start]
        after = text[end : end + LOOK_AHEAD]
        if is_part_of_something_else(shape, before, after):
            return None
        label = self._label(start, end, len(digits))
        if shape == "card" and label != (Cue.REFERENCE, 0):
            last = _LAST_GROUP.match(after)
            if last and is_card(digits + last[1]):
                return self._protect(Kind.CARD, start, end + last.end())
        if kind := kind_of(number, digits, shape, label, after):
            return self._protect(kind, start, end)
        # The first group may be a number of its own, such as a year, before a card.
        if shape == "card" and label != (Cue.REFERENCE, 0) and is_card(digits[4:] + after[1:5]):
            self._position = start + 4
        elif shape == "plain" and number != digits and (first := _FIRST.match(number)):
            return self._first_part(first, start, end)
        return None

    def _first_part(self, first: re.Match[str], start: int, end: int) -> Span | None:
        """The first of a list of taxpayer ids, or a number that a spreadsheet wrote with ".0"."""
        digits = digits_of(first[0])
        label = self._label(start, end, len(digits))
        if not label or label.distance > NEAR or not (label.cue in TAXPAYER or first["whole"]):
            return None
        kind = kind_of(first[0], digits, "plain", label, "")
        return self._protect(kind, start, start + first.end()) if kind else None

    def _protect(self, kind: Kind, start: int, end: int) -> Span:
        """Records a finding, whose label may carry on along a list.

        Only what the mask shows is passed on to later numbers, so that a second pass agrees.
        """
        self._table.read(self._text[self._table_position : start] + "****")
        self._has_labels = True
        self._position = end
        self._last_end = end
        self._table_position = end
        is_taxpayer = kind in TAXPAYER_KINDS
        self._last_cue = Cue.SSN if is_taxpayer else Cue.ACCOUNT
        self._last_had_two_groups = is_taxpayer and end - start == 10
        return kind, start, end
