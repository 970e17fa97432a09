"""One pass over folded text. A whole text and a stream take the same steps, so they agree.

A verdict rests only on a fixed window around the number, on the label that the number before it
left behind, and on the table's header. It waits until the look-ahead has arrived.
"""

import re

from ._finding import Kind
from ._labels import Label, cue_after, label_before
from ._rules import iban_length, is_card, is_part_of_something_else, kind_by_label, kind_by_shape
from ._shapes import CANDIDATE, LOOK_AHEAD, MIN_DIGITS, NUMBER, UNFINISHED, UNFINISHED_LENGTH
from ._tables import Table
from ._vocabulary import Cue

_LOOK_BEHIND = 100
_NOT_DIGITS = re.compile(r"[^0-9]+")
_FOUR_MORE_DIGITS = re.compile(r"\s[0-9]{4}\b")

Span = tuple[Kind, int, int]


class Scanner:
    def __init__(self) -> None:
        self._text = ""
        self._dropped = 0  # How much came before `_text`. The offsets below are within `_text`.
        self._position = 0
        self._table = Table()
        self._table_position = 0
        self._last_end = 0
        self._last_label: Label | None = None
        self.settled = 0  # No later finding starts before this offset of the whole text.

    def scan(self, chunk: str, *, final: bool) -> list[Span]:
        text = self._text = self._text + chunk
        horizon = len(text) if final else len(text) - LOOK_AHEAD
        spans: list[Span] = []
        while (found := CANDIDATE.search(text, self._position)) and found.end() <= horizon:
            if found.lastgroup != "iban":
                span = self._number(found)
            elif not (span := self._iban(found)):
                number = NUMBER.match(text, found.start())
                if number and number.end() > horizon:
                    break
                self._position = found.start() + 1
                span = number and self._number(number)
            if span:
                spans.append((span[0], span[1] + self._dropped, span[2] + self._dropped))
        if not final:
            self._pause(found)
        return spans

    def _pause(self, waiting: re.Match[str] | None) -> None:
        """Settle what more text cannot change, and drop what no rule will read again."""
        text = self._text
        unfinished = UNFINISHED.search(text, max(self._position, len(text) - UNFINISHED_LENGTH))
        held = unfinished.start() if unfinished else len(text)
        if waiting:
            held = min(held, self._start(waiting))
        self._position = max(self._position, held)
        self.settled = self._dropped + self._position
        if (stale := self._position - 2 * _LOOK_BEHIND) > 0:
            self._read_table(stale)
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

    def _label(self, start: int) -> Label | None:
        self._read_table(start)
        if cell := self._table.cell():
            own = label_before(cell.text[-_LOOK_BEHIND:])
            if cell.heading and not (own and own.distance <= 1):
                return Label(cell.heading, 0)
            return own or label_before(cell.row[-min(_LOOK_BEHIND, start - self._last_end + 1) :])
        if start - self._last_end > _LOOK_BEHIND:
            return label_before(self._text[start - _LOOK_BEHIND : start])
        return label_before(self._text[self._last_end : start], self._last_label)

    def _iban(self, found: re.Match[str]) -> Span | None:
        start = self._start(found)
        if start < self._last_end:
            return None
        label = self._label(start)
        length = iban_length(self._text[start : found.end()], label)
        if not length:
            return None
        self._leave(start + length, label, protected=True)
        return Kind.IBAN, start, start + length

    def _number(self, found: re.Match[str]) -> Span | None:
        text, number, shape = self._text, found[0], found.lastgroup
        start, end = found.span()
        digits = number if number.isdigit() else _NOT_DIGITS.sub("", number)
        if len(digits) < MIN_DIGITS and shape != "masked":
            self._position = end
            return None
        label = self._label(start)
        if shape in ("masked", "date"):
            self._leave(end, label, protected=shape == "masked")
            return None
        after = text[end : end + LOOK_AHEAD]
        kind = _kind(number, digits, shape, label, after)
        if kind and is_part_of_something_else(shape, text[max(0, start - 20) : start], after):
            kind = None
        if not kind and shape == "card" and _FOUR_MORE_DIGITS.match(after):
            # The first group may be a number of its own, such as a year, before a card.
            self._position = start + 4
            return None
        if kind is Kind.ROUTING:
            label = Label(Cue.BANK, 0) if not label or label.cue is not Cue.ROUTING else label
        self._leave(end, label, protected=kind is not None)
        return (kind, start, end) if kind else None

    def _leave(self, end: int, label: Label | None, *, protected: bool) -> None:
        """Hand the label on: a list may follow a protected number, as it may follow its mask."""
        self._position = self._last_end = end
        if label is None or label.cue.harmless:
            self._last_label = None if protected else label
        else:
            self._last_label = Label(label.cue, 0 if protected else label.distance + 1)


def _kind(
    number: str, digits: str, shape: str | None, label: Label | None, after: str
) -> Kind | None:
    adjacent = label is not None and label.distance == 0
    if label and adjacent and label.cue is Cue.REFERENCE:
        return None
    kind = kind_by_label(number, digits, shape, label) if label else None
    if not (adjacent and kind) and len(digits) > MIN_DIGITS and (cue := cue_after(after)):
        if cue is Cue.REFERENCE and shape != "ssn":
            return None
        if cue.harmless:
            kind = None
        elif not adjacent or after.startswith((" (", " is")):
            kind = kind_by_label(number, digits, shape, Label(cue, int(shape == "phone"))) or kind
    if kind is Kind.BANK_ACCOUNT and is_card(digits):
        return Kind.CARD
    return kind or kind_by_shape(number, digits, shape, after)
