"""Which of a service's tools to take, as `--include` and `--exclude` say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.problems import did_you_mean

Labels = Sequence[str]
"""What a pattern can match of one tool: its names, each `tag:NAME`, and its `method:NAME`."""


@dataclass(frozen=True)
class Selection:
    """Takes each tool that matches an `include`, if there is any, and matches no `exclude`.

    A pattern is a name, `tag:NAME` or `method:GET`, in any letter case, with `*` and `?`.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    strict: bool = True
    """Whether a pattern that matches nothing is an error. It is not for a stored selection."""

    def choose(self, tools: Sequence[Labels]) -> set[int]:
        """Returns the positions of the tools that are taken."""
        taken = set(range(len(tools)))
        if self.include:
            taken = self._matching(self.include, tools)
        taken -= self._matching(self.exclude, tools)
        if tools and not taken and self.strict:
            raise SetupError("--exclude leaves no tool to take.")
        return taken

    def _matching(self, patterns: Sequence[str], tools: Sequence[Labels]) -> set[int]:
        positions: dict[str, set[int]] = {}
        for position, labels in enumerate(tools):
            for label in labels:
                positions.setdefault(label.casefold(), set()).add(position)
        matching = set[int]()
        for pattern in patterns:
            folded = pattern.strip().casefold()
            found = [folded] if folded in positions else [*filter(_matcher(folded), positions)]
            if not found and self.strict:
                raise SetupError(_no_match(pattern, tools))
            matching.update(*(positions[label] for label in found))
        return matching


EVERYTHING = Selection()


def _kind(label: str) -> str:
    prefix, colon, _ = label.partition(":")
    return prefix if colon and prefix in ("tag", "method") else "name"


def _matcher(pattern: str) -> Callable[[str], bool]:
    kind = _kind(pattern)
    return lambda label: _kind(label) == kind and fnmatchcase(label, pattern)


def _no_match(pattern: str, tools: Sequence[Labels]) -> str:
    known = {label for labels in tools for label in labels}
    message = f'No tool matches "{pattern}"'
    kind = _kind(pattern.casefold())
    alike = sorted(label for label in known if _kind(label) == kind)
    if kind == "name":
        return message + (did_you_mean(pattern, known) or ". Give a name, tag:NAME or method:GET.")
    if not alike:
        return f"{message}. These tools have no {kind}s: choose them by name, with * for any text."
    return message + (did_you_mean(pattern, alike) or f". There are {', '.join(alike[:60])}.")
