"""What is wrong with a policy folder, by file, line and column."""

from bisect import bisect
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

_COMPARED = 200
_NEIGHBOURS = 5


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


class PolicyError(Exception):
    """The files do not validate. It lists every problem found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Gives a suffix for a message about an unknown word, or "" if no known word is close."""
    folded = {name.casefold(): name for name in sorted(known)}
    close = get_close_matches(word.casefold(), _candidates(word.casefold(), folded), n=1)
    return f'; did you mean "{folded[close[0]]}"?' if close else ""


def _candidates(word: str, names: Collection[str]) -> Collection[str]:
    """Of many names, those that begin or end most like the word. Comparing all would be slow."""
    if len(names) <= _COMPARED:
        return names
    by_end = _neighbours(word[::-1], [name[::-1] for name in names])
    return [*_neighbours(word, names), *(name[::-1] for name in by_end)]


def _neighbours(word: str, names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    at = bisect(ordered, word)
    return ordered[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
