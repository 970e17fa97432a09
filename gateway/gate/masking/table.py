"""Masks a table whose headings the caller chose, by where each column's values come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from doorward.gateway.gate.masking.names import ClassMatch
from doorward.gateway.gate.masking.secret import Secret
from doorward.gateway.gate.masking.values import Masker


@dataclass(frozen=True, kw_only=True)
class ColumnSource:
    label: str
    """The name that detection reads its values under."""
    field_class: str | None = None


class TableMasker(Masker):
    """Masks column by column, so that no cell is taken for the label of the next."""

    def rows(self, rows: Sequence[Sequence[Any]], sources: Sequence[ColumnSource]) -> Any:
        """Returns JSON data, in which a `Decimal` has become its text."""
        columns = [
            self._column([row[index] for row in rows], source)
            for index, source in enumerate(sources)
        ]
        return to_jsonable_python(list(zip(*columns, strict=True)))

    def readable_classes(self, sources: Sequence[ColumnSource]) -> list[Secret]:
        """Stands for the values that stay unmasked: revealed ones that the model may read."""
        classes = {source.field_class for source in sources}
        return [Secret(name, None, None) for name in self._readable_classes if name in classes]

    def _column(self, cells: list[Any], source: ColumnSource) -> list[Any]:
        if source.field_class is None or source.field_class in self._readable_classes:
            records = self.data([{source.label: cell} for cell in cells])
            return [record.popitem()[1] for record in records]
        classed = ClassMatch(source.field_class, source.label)
        return [cell if cell is None else self._named(cell, classed, None) for cell in cells]
