"""Records which text of a conversation is trusted, and whether any untrusted text was read.

A value is found in any ASCII letter case, and an argument named `*_cents` also as an amount. In
history that a client keeps, the ids of tool calls say whether untrusted text was read, and a reply
is untrusted unless the gateway recorded it as clean.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from sqlalchemy import Column
from sqlalchemy.sql import visitors

from doorward.gateway.gate.masking.names import folded
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.provenance.addresses import Addresses
from doorward.gateway.gate.provenance.sources import Sources
from doorward.gateway.policy import Origins
from doorward.gateway.policy.files.fields import Untrusted
from doorward.tools import RowType

_FIELD_NAME = re.compile(r"""(?<![\w-])([\w-]{1,64}+) ?(?:[\\"':=>,;|\t\r\n]|\Z)""")


class Ledger:
    """The provenance of one turn's text. `marks` says which tools and fields are untrusted."""

    def __init__(
        self,
        marks: Untrusted,
        placeholders: Placeholders,
        trusts_host: Callable[[str], bool] = lambda _host: False,
    ) -> None:
        self._marks = marks
        self._placeholders = placeholders
        self.addresses = Addresses(trusts_host)
        self._sources = Sources()
        self._unindexed: list[str] = []
        self.seen_untrusted = False

    @property
    def texts(self) -> list[Any]:
        """All that `origins` may have to search."""
        return [self._sources.text, self._unindexed]

    def trust(self, *texts: str) -> None:
        """Adds texts as trusted sources. They are indexed only when a call needs them."""
        self._unindexed += texts
        self.addresses.add_trusted(list(texts))

    def read(self, tool: str, result: Mapping[str, Any], *, steered: bool) -> None:
        """Records a masked result.

        A call is `steered` if an outsider may have chosen its arguments. Nothing in its result is
        then trusted, since the result may only echo them.
        """
        self.addresses.add_result(result)
        marked = self._marks.fields_of(tool)
        # Anyone may have written a resource, or the text in an image, and no mark can name them.
        has_attachments = "data" in result and ("attachments" in result or "left_out" in result)
        # A query can give a marked column any heading.
        is_table = result.keys() >= {"columns", "rows"}
        data = result.get("data")
        may_hide_marks = marked and (is_table or _may_hide_marked_fields(data, marked))
        if tool in self._marks.tools or has_attachments or may_hide_marks:
            self.seen_untrusted = True
        else:
            trusted: list[str] = []
            self._collect_trusted(result, marked, trusted)
            if not steered:
                self.trust(*trusted)

    def quotes(self, rows: Iterable[RowType]) -> bool:
        """Records rows that a preview, receipt or error names. True if a label may be untrusted."""
        marked = {folded(entry.rpartition(".")[2]) for entry in self._marks.fields}
        found = any(marked & _label_columns(row) for row in rows)
        self.seen_untrusted |= found
        return found

    def origins(self, arguments: Mapping[str, tuple[Any, Any]]) -> Origins:
        """Finds the arguments with no trusted source. Each is given as its value and its schema."""
        sources = self._sources
        if self.seen_untrusted:
            self.addresses.add_arguments([value for value, _ in arguments.values()])
        if arguments and self._unindexed:
            sources.add(*map(self._placeholders.values_in, self._unindexed))
            self._unindexed = []
        sources.begin_call()
        unsourced = {
            name: value
            for name, (value, schema) in arguments.items()
            if not sources.contains(name, value, schema)
        }
        return Origins(
            seen_untrusted=self.seen_untrusted,
            unsourced=list(unsourced),
            unsourced_address=not sources.contains_addresses(list(unsourced.values())),
        )

    def _collect_trusted(self, value: Any, marked: frozenset[str], texts: list[str]) -> None:
        """Adds the texts outside marked fields, and notes any untrusted content that it skips."""
        if isinstance(value, (str, int, float)):
            if not isinstance(value, bool):
                texts.append(str(value))
        elif isinstance(value, list):
            for item in value:
                self._collect_trusted(item, marked, texts)
        elif isinstance(value, dict) and value.get("untrusted") is True:
            self.seen_untrusted = True
        elif isinstance(value, dict):
            for key, item in value.items():
                if folded(key) not in marked:
                    texts.append(key)
                    self._collect_trusted(item, marked, texts)
                elif item:
                    self.seen_untrusted = True


def _may_hide_marked_fields(data: Any, marked: frozenset[str]) -> bool:
    """Whether an external tool's answer may have a marked field that is not a JSON key.

    The answer may be plain text, or have JSON, XML or CSV in a string, or rows under a header.
    """
    match data:
        case str() | [str(), *_]:
            return True
        case {"result": str() | [str(), *_]} if len(data) == 1:  # As the MCP SDK wraps text.
            return True
    names = (found[1] for text in _strings(data) for found in _FIELD_NAME.finditer(text))
    return any(folded(name) in marked for name in names)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


@lru_cache(1024)
def _label_columns(row: RowType) -> frozenset[str]:
    """The names of the columns that a row type's label is made of."""
    if row.names is None:
        return frozenset()
    parts = visitors.iterate(row.names.selected_columns[1])
    return frozenset(folded(part.name) for part in parts if isinstance(part, Column))
