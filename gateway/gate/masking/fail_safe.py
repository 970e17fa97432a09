"""The two extra walks that keep a result with an unknown layout from leaking.

If a heading names a kind of number and no value can be tied to it, every number that could be of
that kind is masked. A number stays if its own label is harmless, or if it is written as a phone
number, date, timestamp or amount. These are still missed:

- A value whose label is in a sentence, in another result, or nowhere, as in HL7, or is only
  "Account" or "Card".
- A value whose only label is a key that is empty or has its own number.
- A value of a kind that another heading or name in the same result is tied to.
- An account with letters in it, or one that looks like a date or a timestamp.
- A value that only a class's `names` mark, as in the rows of PostgreSQL's COPY.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from doorward.gateway.gate.masking.names import ClassMatch
from doorward.gateway.gate.masking.secret import Subject
from doorward.gateway.gate.masking.suspects import is_harmless, suspects_in
from doorward.gateway.gate.masking.walker import DIGIT, DataWalker, Place, as_text
from doorward.redaction import Kind, find, keys
from doorward.redaction.fields import fields_in
from doorward.redaction.keys import Matters, Path

_SHORTEST_FIELD = 12
"""No shorter text holds both a label and a number."""


@dataclass(frozen=True)
class LabelCounter(DataWalker):
    """Masks as usual, and counts the values of each kind under a key, a heading or a name.

    A label that is only nearby does not count, since it may reach the first row alone.
    """

    bound: Counter[Kind] = field(default_factory=Counter)

    def _scalar(self, value: Any, place: Place) -> Any:
        text = as_text(value)
        self._count(text, place.path)
        if len(text) > _SHORTEST_FIELD and DIGIT.search(text) and not text.isdigit():
            within = fields_in(text, self._matters, lambda path, *_: bool(self._kind_under(path)))
            for start, end, path in {(each.start, each.end, each.path) for each in within}:
                self._count(text[start:end], path)
        return super()._scalar(value, place)

    def _count(self, text: str, path: Path) -> None:
        if (kind := self._kind_under(path)) and find(text[: keys.LONGEST_KEY], under=path):
            self.bound[kind] += 1

    def _kind_under(self, path: Path) -> Kind | None:
        """The kind that detection reads in the last key, unless it is a class's name."""
        return keys.kind_named(path[-1]) if path and not self._names.of(path) else None

    def _named(self, value: Any, classed: ClassMatch, subject: Subject | None) -> Any:
        kind = self._names.kind_of(classed)
        if kind and sum(map(str.isdigit, str(value)[: keys.LONGEST_KEY])) > 3:
            self.bound[kind] += 1
        return super()._named(value, classed, subject)


@dataclass(frozen=True)
class SuspectMasker(DataWalker):
    """Masks, in a result that is already masked, each unexplained number of these kinds."""

    kinds: Collection[Kind] = ()

    @cached_property
    def _matters(self) -> Matters:
        """Follows harmless headings and names too, since they explain their values."""
        return lambda key: self._names.matters(key) or is_harmless(key)

    def _key(self, key: str, path: Path, subject: Subject | None) -> str:
        return str(self._scalar(key, Place(subject)))

    def _scalar(self, value: Any, place: Place) -> Any:
        text = as_text(value)
        suspects = suspects_in(text, place.path, self.kinds)
        shown = suspects.replaced(partial(self._stand_in, place.subject)) if suspects else text
        return value if shown == text else shown
