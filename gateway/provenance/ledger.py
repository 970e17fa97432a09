"""What one turn knows of its conversation: what is trusted, and whether all of it is."""

from collections.abc import Iterator, Mapping
from typing import Any

from doorward.gateway.masking.placeholders import Placeholders
from doorward.gateway.masking.values import folded
from doorward.gateway.policy.fields import Untrusted
from doorward.gateway.provenance.sources import Sources, leaves


class Ledger:
    def __init__(self, marks: Untrusted, placeholders: Placeholders) -> None:
        self._marks, self._placeholders = marks, placeholders
        self._sources = Sources()
        self._unread: list[str] = []
        self.seen_untrusted = False

    def trust(self, *texts: str) -> None:
        self._unread += texts

    def read(self, tool: str, result: Mapping[str, Any], *, steered: bool) -> None:
        """Note a masked result. An outsider may have chosen the arguments of a `steered` call.

        Nothing of its result is then trusted, since it may only echo them.
        """
        marked = self._marks.fields_of(tool)
        # An outside tool may answer in plain text, in which no field can be told from another.
        if tool in self._marks.tools or (marked and isinstance(result.get("data"), str)):
            self.seen_untrusted = True
        else:
            trusted = list(self._sift(result, marked))
            self._unread += () if steered else trusted

    def unsourced(self, arguments: Mapping[str, tuple[Any, Any]]) -> list[str]:
        """Each argument is given as its value and its schema."""
        if self._unread:
            self._sources.add(*map(self._placeholders.values_in, self._unread))
            self._unread = []
        return [name for name, given in arguments.items() if not self._sources.hold(name, *given)]

    def _sift(self, value: Any, marked: frozenset[str]) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                if folded(key) not in marked:
                    yield key
                    yield from self._sift(item, marked)
                elif item:
                    self.seen_untrusted = True
        elif isinstance(value, list):
            for item in value:
                yield from self._sift(item, marked)
        else:
            yield from map(str, leaves(value))
