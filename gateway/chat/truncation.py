"""Shortens a message or a result to a budget of tokens, and tells the model what was left out."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from operator import itemgetter
from typing import Any

from doorward.gateway.chat.compact_json import compact, json_bytes
from doorward.gateway.chat.context_window import bytes_within, tokens
from doorward.gateway.gate.masking.names import PLACEHOLDER

_ADVICE = "Say that this is partial. For the rest, add filters or page with a smaller limit."
_GAP = "\n[Too long, so {} characters are left out here.]\n"
_LISTS_NAMED = 3
_NOTE_BYTES = 300
_SHORTEST_TEXT = 200
_WIDEST_CHARACTER = 6  # In bytes of JSON: a control character's escape.
_LONGEST_PLACEHOLDER = 40


@dataclass(frozen=True, slots=True)
class Fitted:
    text: str
    left_out: str = ""
    """What the text lacks, in words. It is empty if the text is whole."""


@dataclass(slots=True)
class _Cut:
    """A list that was cut to its first item, and can be given the others back."""

    path: tuple[str, ...]
    owner: dict[str, Any]
    items: list[Any]
    rest: list[Any]
    sizes: list[int] = field(default_factory=list)
    """The list's size in bytes with one item, with two, and so on."""

    @property
    def length(self) -> int:
        return 1 + len(self.rest)

    @property
    def missing(self) -> int:
        return self.length - len(self.items)

    def measure(self, limit: int) -> None:
        """Items past `limit` bytes are not measured, since they cannot be kept."""
        self.sizes = [json_bytes(self.items[0])]
        for item in self.rest:
            self.sizes.append(self.sizes[-1] + len(",") + json_bytes(item))
            if self.sizes[-1] > limit:
                break


def shorten(text: str, budget: int) -> Fitted:
    """A masked text within the budget. It keeps both ends, since a question may stand at either."""
    if tokens(text) <= budget:
        return Fitted(text)
    shortened, missing = _without_middle(text, bytes_within(budget))
    return Fitted(shortened, f"{missing} of {len(text)} characters in the middle")


def fit(result: dict[str, Any], budget: int, conceal: Callable[[str], str]) -> Fitted:
    """A result as JSON within the budget. Long texts lose their middles, and lists their ends.

    `conceal` sees the JSON before it is cut, since it would not recognise half of a value.
    """
    text = conceal(compact(_without_nulls(result)))
    if tokens(text) <= budget:
        return Fitted(text)
    limit = bytes_within(budget)
    for shortest_text in (max(limit // 4, _SHORTEST_TEXT), _SHORTEST_TEXT):
        if fitted := _fit_values(text, limit, shortest_text):
            return fitted
    left_out = "the middle of the result, which is shown as text"
    noted = {"text": "", "left_out": _note(left_out)}
    noted["text"], _ = _without_middle(text, limit - json_bytes(noted))
    return Fitted(compact(noted), left_out)


def _fit_values(text: str, limit: int, shortest_text: int) -> Fitted | None:
    """Cuts texts, down to `shortest_text` bytes, and then lists. None if that is not enough."""
    kept = json.loads(text)
    excess = len(text.encode()) - limit + _NOTE_BYTES
    texts = _cut_texts(kept, excess, shortest_text)
    cuts = list(islice(_cut_lists(kept, (), kept), limit))  # More than that cannot fit.
    if json_bytes(kept) > limit:
        return None
    for cut in cuts:
        cut.measure(limit)
    cuts.sort(key=lambda cut: cut.sizes[-1], reverse=True)
    longest_note = _note(_left_out(texts, cuts))  # It can only get shorter.
    room = limit - json_bytes(kept | {"left_out": longest_note})
    if room < 0:
        return None

    _give_back(cuts, room)
    cuts = [cut for cut in cuts if cut.missing]
    for cut in cuts:
        cut.owner.pop("next_cursor", None)  # It would skip what was cut.
    left_out = _left_out(texts, cuts)
    return Fitted(compact(kept | {"left_out": _note(left_out)}), left_out)


def _cut_texts(value: dict[str, Any], excess: int, shortest: int) -> int:
    """Cuts the longest texts to one size that saves `excess` bytes. Returns how many were cut."""
    found = [(json_bytes(owner[key]), owner, key) for owner, key in _long_texts(value, shortest)]
    found.sort(key=itemgetter(0), reverse=True)
    sizes = [size for size, _, _ in found]
    allowed = shortest
    for count, total in enumerate(accumulate(sizes), start=1):
        allowed = max(shortest, (total - excess) // count)
        if count == len(sizes) or allowed >= sizes[count]:
            break
    too_long = [(owner, key) for size, owner, key in found if size > allowed]
    for owner, key in too_long:
        owner[key], _ = _without_middle(owner[key], allowed)
    return len(too_long)


def _long_texts(owner: Any, shortest: int) -> Iterator[tuple[Any, Any]]:
    """The object or list, and the key in it, of each text that may be over `shortest` bytes."""
    for key, item in owner.items() if isinstance(owner, dict) else enumerate(owner):
        if isinstance(item, (dict, list)):
            yield from _long_texts(item, shortest)
        elif isinstance(item, str) and len(item) * _WIDEST_CHARACTER > shortest:
            yield owner, key


def _without_middle(text: str, limit: int) -> tuple[str, int]:
    """The text within `limit` bytes of JSON, and the number of characters that it lost."""
    room = limit - json_bytes(_GAP.format(len(text)))
    length = min(room, len(text))
    while True:
        end_of_head = _outside_placeholder(text, length * 3 // 4).start
        start_of_tail = _outside_placeholder(text, len(text) - length // 4).stop
        head = text[:end_of_head]
        tail = text[start_of_tail:]
        size = json_bytes(head + tail)
        if size <= room or length <= 0:
            missing = start_of_tail - end_of_head
            return head + _GAP.format(missing) + tail, missing
        length = length * room // size


def _outside_placeholder(text: str, position: int) -> range:
    """The span of the placeholder that a cut at this position would split, or an empty span."""
    start = max(0, position - _LONGEST_PLACEHOLDER)
    for found in PLACEHOLDER.finditer(text, start, position + _LONGEST_PLACEHOLDER):
        if found.start() < position < found.end():
            return range(*found.span())
    return range(position, position)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _cut_lists(value: Any, path: tuple[str, ...], owner: dict[str, Any]) -> Iterator[_Cut]:
    """Cuts each list to its first item. Later items are kept whole or not at all."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _cut_lists(item, (*path, ".", key), value)
    elif isinstance(value, list) and value:
        rest = value[1:]
        del value[1:]
        if rest:
            yield _Cut(path, owner, value, rest)
        yield from _cut_lists(value[0], (*path, "[0]"), owner)


def _give_back(cuts: Sequence[_Cut], room: int) -> None:
    """Restores items until `room` bytes are used, each time to the list that stays the smallest."""
    steps = [(size, number) for number, cut in enumerate(cuts) for size in cut.sizes[1:]]
    for size, number in sorted(steps):
        cut = cuts[number]
        last = len(cut.items) - 1
        room -= size - cut.sizes[last]
        if room < 0:
            return
        cut.items.append(cut.rest[last])


def _left_out(texts: int, cuts: Sequence[_Cut]) -> str:
    parts = [
        f"the last {cut.missing} of {cut.length} in {''.join(cut.path[1:])}"
        for cut in cuts[:_LISTS_NAMED]
    ]
    if len(cuts) > _LISTS_NAMED:
        parts.append(f"the ends of {len(cuts) - _LISTS_NAMED} more lists")
    if texts:
        parts.append("the middle of each long text")
    return "; ".join(parts)


def _note(left_out: str) -> str:
    return f"Too large, so left out: {left_out}. {_ADVICE}"
