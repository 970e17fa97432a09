"""Labels the rows of audit records, and finds rows by label, within one organisation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, String, cast, func, literal, select
from sqlalchemy import Row as StoredRow

from doorward.gateway.gate.masking.labels import is_classed, masked_label, selects_classed
from doorward.gateway.gate.rows.resolve import as_key
from doorward.gateway.gate.rows.words import may_contain, words
from doorward.gateway.infra.audit import stories
from doorward.gateway.infra.audit.entries import Entry
from doorward.gateway.infra.audit.labels import Label
from doorward.gateway.infra.audit.stories import RowKey
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_labels
from doorward.gateway.policy import Policy
from doorward.tools import Id, RowType

_MAX_ROWS = 1000
_MAX_WORDS = 12


class _Dated(NamedTuple):
    label: Label
    since: datetime


@dataclass(frozen=True)
class RecordLabels:
    """Finds the labels of rows.

    It reads past the row rules, so build it only for a caller who is granted `@labels`.
    """

    database: Database
    policy: Policy
    org_id: Id

    async def add_to(self, records: Sequence[Entry]) -> None:
        """Sets each record's label: what its rows were called then, and are called now."""
        about = await stories.rows_about(self.database, str(self.org_id), records)
        rows = {row for its_rows in about.values() for row in its_rows}
        if not rows:
            return
        current = await self._current(rows)
        history = await self._history(rows)
        for record in records:
            names = [
                _in_words(history.get(row, []), current.get(row), record.at)
                for row in about[record.seq]
            ]
            record.label = "; ".join(filter(None, names)) or None

    async def find(self, text: str) -> set[RowKey]:
        """The rows that have, or had, a label with all the words."""
        wanted = words(text)
        if not 0 < len(wanted) <= _MAX_WORDS:
            return set()
        found = set()
        kept = audit_labels.c
        fits = self._may_fit(kept.text + " " + kept.external_id, wanted)
        for stored in await self._candidates(self._stored().where(fits), wanted):
            if _fits(wanted, _text(self._stored_label(stored))):
                found.add((stored.resource_type, stored.resource_id))
        for row_type in self.policy.pack.database_rows:
            query = self._named(row_type)
            _, label, external_id, email = query.selected_columns
            fits = self._may_fit(label + " " + external_id + " " + email, wanted)
            for named in await self._candidates(query.where(fits), wanted):
                is_address = named.email.casefold() == text.strip().casefold()
                label_fits = _fits(wanted, _text(self._label(row_type, named)))
                if is_address or label_fits:
                    found.add((row_type.name, str(named.id)))
        _require_few(found)
        return found

    async def _current(self, rows: Collection[RowKey]) -> dict[RowKey, Label | None]:
        labels = {}
        for row_type in self.policy.pack.database_rows:
            keys = [as_key(row_type, key) for name, key in rows if name == row_type.name]
            keys = [key for key in keys if key is not None]
            if keys:
                query = self._named(row_type).where(row_type.key.in_(keys))
                for named in await self._read(query):
                    labels[row_type.name, str(named.id)] = self._label(row_type, named)
        return labels

    async def _history(self, rows: Collection[RowKey]) -> dict[RowKey, list[_Dated]]:
        kept = audit_labels.c
        query = self._stored().where(
            kept.resource_type.in_({name for name, _ in rows}),
            kept.resource_id.in_({key for _, key in rows}),
        )
        history: dict[RowKey, list[_Dated]] = {}
        for stored in await self._read(query.order_by(kept.since)):
            if label := self._stored_label(stored):
                row = stored.resource_type, stored.resource_id
                history.setdefault(row, []).append(_Dated(label, stored.since))
        return history

    def _stored(self) -> Select[*tuple[Any, ...]]:
        return select(audit_labels).where(audit_labels.c.org_id == str(self.org_id))

    def _stored_label(self, stored: StoredRow[Any]) -> Label | None:
        """It is masked again, since the policy may have gained a class."""
        label = Label(stored.text, tuple(stored.fields.split()), stored.external_id)
        return masked_label(self.policy, stored.resource_type, label)

    def _named(self, row_type: RowType) -> Select[*tuple[Any, ...]]:
        """Selects the id, the label, the external id and the email address of a pack's rows."""
        columns = row_type.table.c

        def unless_classed(name: str | None) -> Any:
            if (
                name is None
                or name not in columns
                or is_classed(self.policy, row_type.name, [name])
            ):
                return None
            return columns[name]

        names: Any = select(row_type.key) if row_type.names is None else row_type.names
        label = None if row_type.names is None else names.selected_columns[1]
        if selects_classed(self.policy, row_type.name):
            label = None
        query: Select[*tuple[Any, ...]] = names.with_only_columns(
            row_type.key.label("id"),
            _or_empty(label).label("text"),
            _or_empty(unless_classed(row_type.external_id)).label("external_id"),
            _or_empty(unless_classed("email")).label("email"),
            maintain_column_froms=True,
        )
        if "org_id" in columns:
            query = query.where(columns.org_id == self.org_id)
        return query.order_by(None)

    def _label(self, row_type: RowType, named: StoredRow[Any]) -> Label | None:
        label = Label(named.text, external_id=named.external_id)
        return masked_label(self.policy, row_type.name, label)

    def _may_fit(self, text: ColumnElement[str], wanted: set[str]) -> ColumnElement[bool]:
        dialect = "sqlite" if self.database.is_sqlite else "postgresql"
        return may_contain(text, [[word] for word in wanted], dialect, prefixes=True)

    async def _candidates(
        self, query: Select[*tuple[Any, ...]], wanted: set[str]
    ) -> list[StoredRow[Any]]:
        """The rows whose unmasked text fits. Masking is slower, and comes after."""
        candidates = []
        async with self.database.read() as db, db.stream(query) as found:
            async for batch in found.partitions(_MAX_ROWS):
                for row in batch:
                    text = f"{row.text} {row.external_id} {getattr(row, 'email', '')}"
                    if _fits(wanted, text):
                        candidates.append(row)
                _require_few(candidates)
        return candidates

    async def _read(self, query: Select[*tuple[Any, ...]]) -> Sequence[StoredRow[Any]]:
        async with self.database.read() as db:
            return (await db.execute(query)).all()


def _or_empty(column: Any) -> ColumnElement[str]:
    return literal("") if column is None else func.coalesce(cast(column, String), "")


def _require_few(rows: Collection[object]) -> None:
    if len(rows) > _MAX_ROWS:
        message = f"More than {_MAX_ROWS:,} rows have such a label. Add a word."
        raise Refusal(Reason.INVALID, message)


def _fits(wanted: set[str], text: str) -> bool:
    """Each word must begin one of the text. A number must be whole, so that 12 is not 120."""
    has = words(text)
    return all(
        word in has or (not word.isdecimal() and any(other.startswith(word) for other in has))
        for word in wanted
    )


def _text(label: Label | None) -> str:
    if label is None:
        return ""
    if label.external_id in label.text:
        return label.text
    return " · ".join(filter(None, [label.text, label.external_id]))


def _in_words(history: Sequence[_Dated], current: Label | None, at: datetime | None) -> str:
    """The label at a record's time, and the present one if the row was renamed since."""
    earlier = [dated.label for dated in history if at and dated.since <= at]
    if not earlier:
        return _text(current or (history[0].label if history else None))
    then = earlier[-1]
    if current is None:
        return _text(then)
    if then.text in current.text:  # Its caller may have seen only a part of the label.
        return _text(current)
    return f"{_text(then)} (now {_text(current)})"
