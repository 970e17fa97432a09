"""Renders what a tool read as Markdown: names and values first, and ids last."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, get_args

from pydantic import BaseModel

from doorward.gateway.gate.text import money
from doorward.gateway.gate.text.identifiers import split_identifier
from doorward.gateway.gate.text.markdown import escape
from doorward.gateway.gate.text.wording import REFERENCE, Wording, heading, last_word
from doorward.tools import NotShown, Pack

_SPARSEST_TABLE = 20
"""The most cells that a table may have for each filled one. Sparser rows are listed instead."""
_ID_WORDS = ("id", "ids", "uuid", "guid")


@dataclass(frozen=True)
class Listing:
    wording: Wording = field(default_factory=Wording)
    labels: Mapping[str, str] | None = None
    """For a tool of a pack, whose commands take names for ids: see `labels_in`. With None, every
    id is shown."""
    not_shown: frozenset[str] = frozenset()
    """The names of the fields that are left out."""

    def document(self, result: Mapping[str, Any], currency: str | None = money.DOLLARS) -> str:
        """Renders plain fields as a list, then each page or list of rows as a table.

        `currency` applies to the amounts whose own record names none.
        """
        facts = []
        parts = []
        paged = isinstance(result.get("items"), list) and "total" in result
        currencies = money.Currencies(result, currency)
        for name in self._shown(result, [result]):
            if paged and name in ("items", "total", "next_cursor"):
                continue
            value = result[name]
            own = currencies.of(name)
            if isinstance(value, Mapping) and "items" in value:
                parts += [f"**{_heading(name)}**", self.document(value, own)]
            elif isinstance(value, list) and _are_records(value):
                parts += [f"**{_heading(name)}**", self._table(value, own)]
            elif rows := _as_groups(name, value):
                parts += [f"**{_heading(name)}**", self._table(rows, own)]
            elif isinstance(value, Mapping):
                if pairs := self.wording.pairs(name, value, own):
                    bullets = "\n".join(f"- {escape(pair)}" for pair in pairs)
                    parts += [f"**{_heading(name)}**", bullets]
            elif text := self.wording.value(name, value, own):
                facts.append(f"- {_heading(name)}: {escape(text)}")
        page = self._page(result, currencies.of("items")) if paged else []
        return "\n\n".join(filter(None, ["\n".join(facts), *page, *parts])) or "None."

    def _page(self, page: Mapping[str, Any], currency: str | None) -> list[str]:
        if not page["items"]:
            return ["None."]
        cursor = self.wording.value("cursor", page.get("next_cursor"), None)
        more = escape(f"{len(page['items'])} of {page['total']}. For more, add cursor={cursor}")
        return [self._table(page["items"], currency), more if cursor else ""]

    def _table(self, rows: Sequence[Any], currency: str | None) -> str:
        records = [row for row in rows if isinstance(row, Mapping)]
        filled = [name for row in records for name, value in row.items() if value not in (None, [])]
        used = set(filled)
        names = list(dict.fromkeys(name for row in records for name in row if name in used))
        if len(records) < len(rows) or len(names) * len(rows) > _SPARSEST_TABLE * len(filled):
            return "\n".join(f"- {escape(self.wording.value('', row, currency))}" for row in rows)
        names = self._shown(names, records)
        lines = [[_heading(name) for name in names], ["---"] * len(names)]
        for row in rows:
            currencies = money.Currencies(row, currency)
            cells = (self.wording.value(name, row.get(name), currencies.of(name)) for name in names)
            lines.append([escape(cell) for cell in cells])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _shown(self, names: Iterable[str], records: Sequence[Mapping[str, Any]]) -> list[str]:
        """The fields in the order that they are shown, less each id that a name stands for."""
        wanted = [name for name in names if name not in self.not_shown]
        return sorted((name for name in wanted if not self._is_named(name, records)), key=_is_id)

    def _is_named(self, name: str, records: Sequence[Mapping[str, Any]]) -> bool:
        """Whether every record has a name for this id, as `agent` is for `agent_id`."""
        if self.labels is None or not name.endswith("_id"):
            return False
        beside = (name.removesuffix("_id"), self.labels.get(name, ""))
        return all(
            any(isinstance(record.get(other), str) for other in beside)
            for record in records
            if record.get(name) is not None
        )


def labels_in(pack: Pack) -> dict[str, str]:
    """The column that labels each type of row, as in {"property_id": "address"}.

    A `name` or a `title` is left out, since beside another row's id it is that of its own row.
    """
    labels = {}
    for row in pack.rows:
        column = None if row.names is None else row.names.selected_columns[1].key
        if column and column not in ("name", "title"):
            labels["_".join([*split_identifier(row.name), "id"])] = column
    return labels


@lru_cache(2048)
def not_shown_in(output: type[BaseModel]) -> frozenset[str]:
    """The fields of a result that are marked `NotShown`, at any depth, and the flag `untrusted`."""
    names = {"untrusted"}
    seen = set()
    hints: list[Any] = [output]
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        if isinstance(hint, type) and issubclass(hint, BaseModel) and hint not in seen:
            seen.add(hint)
            for name, declared in hint.model_fields.items():
                hints.append(declared.annotation)
                if NotShown() in declared.metadata:
                    names.add(name)
    return frozenset(names)


def _is_id(name: str) -> bool:
    return name != REFERENCE and last_word(name) in _ID_WORDS


def _heading(name: str) -> str:
    return escape(heading(name))


def _are_records(values: Sequence[Any]) -> bool:
    return bool(values) and all(isinstance(value, Mapping) for value in values)


def _as_groups(name: str, value: Any) -> list[dict[str, Any]]:
    """The rows of a field such as `by_status`, which has a record for each group. Else none."""
    if not (name.startswith("by_") and isinstance(value, Mapping)):
        return []
    column = name.removeprefix("by_")
    if not _are_records(list(value.values())) or any(column in row for row in value.values()):
        return []
    return [{column: group, **row} for group, row in value.items()]
