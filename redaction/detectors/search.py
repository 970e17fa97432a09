"""Runs detectors beside the detection of numbers, on a whole text or on a stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from heapq import merge

from .._finding import Found as Found
from .._folding import SLICE, AsciiFolder
from .._masking import NumberSearch, finditer, splice
from .._shapes import PROSE
from ..keys import LONGEST_KEY
from .detector import LOOK_BEHIND, Detector
from .overlaps import Overlaps
from .patterns import OwnPattern

Replace = Callable[[Found], str]


class Detection:
    """Finds protected numbers, and the values of these detectors.

    `Overlaps` parts the values that overlap. Of two with the same span, a number is kept before a
    detector's value, and that of an earlier detector before that of a later one.
    """

    def __init__(
        self, detectors: Sequence[Detector] = (), classes: Mapping[str, str] | None = None
    ) -> None:
        """`classes` has the class of each kind. By default no two kinds share one."""
        self.classes = classes or {}
        self.patterns = {one.kind for one in detectors if isinstance(one, OwnPattern)}
        self.detectors = detectors
        self.labels = {detector.kind: detector.label for detector in detectors}

    def beside_numbers(self, text: str, key: str = "") -> Iterable[Found]:
        """What the detectors alone find in a text that is the value of `key`, in order."""
        found = self._searches(text, key)
        return self._apart(text, found) if found else ()

    def with_numbers(self, text: str, key: str, numbers: Iterator[Found]) -> Iterator[Found]:
        """These numbers of a text and what the detectors find, in order and without overlap."""
        found = self._searches(text, key)
        return self._apart(text, [numbers, *found]) if found else numbers

    def _apart(self, text: str, searches: Iterable[Iterator[Found]]) -> Iterator[Found]:
        overlaps = Overlaps(self.patterns, self.classes)
        return overlaps.apart(merge(*searches, key=_order), len(text))

    def _searches(self, text: str, key: str) -> list[Iterator[Found]]:
        found = []
        for detector in self.detectors:
            label = f"{key[-LONGEST_KEY:]}: " if key and detector.label else ""
            if detector.may_be_in(label + text):
                found.append(_in_whole_text(detector, label, text))
        return found

    def finditer(self, text: str, under: Sequence[str] = ()) -> Iterator[Found]:
        """All the values in a text, in order and without overlap."""
        return self.with_numbers(text, under[-1] if under else "", finditer(text, under=under))

    def mask(self, text: str, replace: Replace) -> str:
        return splice(text, 0, self.finditer(text), replace)


class DetectionStream:
    """Masks one text that arrives in chunks. However it is split, the output equals `mask`'s."""

    def __init__(self, detection: Detection, replace: Replace) -> None:
        self._replace = replace
        self._searches: list[NumberSearch | _Search] = [NumberSearch()]
        self._searches += map(_Search, detection.detectors)
        self._waiting: list[tuple[int, Found]] = []  # Each with the rank of its search.
        self._overlaps = Overlaps(detection.patterns, detection.classes)
        self._prose = [PROSE, *(detector.prose for detector in detection.detectors)]
        self._is_settled = True  # Whether no search is in the middle of a value.
        self._unread = ""  # Prose that was released, and that the searches have yet to read.
        self._held = ""
        self._released = 0

    def feed(self, chunk: str, *, final: bool = False) -> str:
        """Takes a chunk, and returns the masked text that no later chunk can change."""
        if self._is_settled and not final and self._is_prose(chunk):
            self._unread += chunk
            self._released += len(chunk)
            return chunk
        unread = self._unread + chunk
        self._unread = ""
        text = self._held + chunk
        origin = self._released
        settled = origin + len(text)
        for rank, search in enumerate(self._searches):
            for found in search.feed(unread, final=final):
                self._waiting.append((rank, found))
            settled = min(settled, search.settled)
        self._is_settled = settled == origin + len(text)
        ready: list[Found] = []
        if self._waiting or not self._overlaps.is_idle(settled):
            ready = self._take_ready(settled)
            settled = self._overlaps.decided(settled)
        self._released = max(origin, settled)
        length = self._released - origin
        self._held = text[length:]
        return splice(text[:length], origin, ready, self._replace) if ready else text[:length]

    def finish(self) -> str:
        """Ends the text, and returns the rest."""
        return self.feed("", final=True)

    def _is_prose(self, chunk: str) -> bool:
        """Whether no value can start in the chunk, and there is room to leave it unread."""
        for prose in self._prose:
            if prose is None or not prose.fullmatch(chunk):
                return False
        return len(self._unread) < SLICE

    def _take_ready(self, settled: int) -> list[Found]:
        """The values that are certain, given that no other starts before `settled`."""
        self._waiting.sort(key=lambda entry: (_order(entry[1]), entry[0]))
        in_order = [found for _, found in self._waiting if found.start < settled]
        del self._waiting[: len(in_order)]
        return list(self._overlaps.apart(in_order, settled))


class _Search:
    """One detector's search of a text that may come in chunks."""

    def __init__(self, detector: Detector) -> None:
        self.settled = 0
        """No later value starts before this offset of the source."""
        self._detector = detector
        self._folder = AsciiFolder(keep_letters=True)
        self._source = ""  # From `settled` on.
        self._text = ""  # What the detector reads. It starts `_dropped` characters in.
        self._dropped = 0
        self._position = 0

    def feed(self, chunk: str, *, final: bool) -> list[Found]:
        detector = self._detector
        folder = self._folder
        self._source += chunk
        self._text += folder.fold(chunk, final=final) if detector.folds else chunk
        text = self._text
        position = self._position
        undecided = len(text) if final else detector.undecided_from(text, position)
        found = []
        for hit in detector.hits(text, position):
            if hit.opening >= undecided:
                break
            start = folder.start(self._dropped + hit.start)
            end = folder.end(self._dropped + hit.end)
            value = self._source[start - self.settled : end - self.settled]
            found.append(Found(detector.kind, start, end, value))
            position = hit.end
        self._advance(max(position, undecided))
        return found

    def _advance(self, position: int) -> None:
        settled = self._folder.settle(self._dropped + position)
        self._source = self._source[settled - self.settled :]
        self.settled = settled
        self._position = position
        stale = position - LOOK_BEHIND
        if stale > LOOK_BEHIND:
            self._text = self._text[stale:]
            self._dropped += stale
            self._position -= stale


def _in_whole_text(detector: Detector, label: str, text: str) -> Iterator[Found]:
    """Reads the label and then the text, in slices. The offsets are within the text."""
    search = _Search(detector)
    whole = label + text
    for offset in range(0, len(whole), SLICE):
        final = offset + SLICE >= len(whole)
        for found in search.feed(whole[offset : offset + SLICE], final=final):
            if found.start >= len(label):
                yield replace(found, start=found.start - len(label), end=found.end - len(label))


def _order(found: Found) -> tuple[int, int]:
    return found.start, -found.end
