"""A database's drift, as `tools status` shows it and `tools accept` takes it in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import click

from doorward.gateway.backends.database.schema.drift import TableChange, changes
from doorward.gateway.backends.database.schema.found import qualified_name
from doorward.gateway.backends.database.schema.selection import matches
from doorward.gateway.backends.external.pinning.lock import visible
from doorward.gateway.backends.external.settings import variable
from doorward.gateway.cli.editing.adding import databases_of
from doorward.gateway.cli.editing.database.pinning import found_at, pin_tables, record_left_out
from doorward.gateway.cli.editing.database.renamed_columns import lost_classes
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy.catalog.database import DatabasePin
from doorward.gateway.policy.files.fields import parse_classes
from doorward.gateway.policy.files.folder import FIELDS
from doorward.tools import Pack


@dataclass(frozen=True)
class _ReviewedChange(TableChange):
    lost_classes: Mapping[str, str]
    """The class of each classed column that is gone."""

    def lines(self) -> list[str]:
        lost = [f"- {column} was classed as {name}" for column, name in self.lost_classes.items()]
        return [*super().lines(), *lost]


class SchemaReview:
    """Reads one database's schema. Its methods change the texts in `files`, and save nothing."""

    def __init__(self, files: dict[str, str], pack: Pack, settings: Settings, service: str) -> None:
        self._files = files
        self._pack = pack
        self._service = service
        setting = variable(service, "URL")
        if not (url := settings.variables.get(setting)):
            raise SetupError(f"{setting} is not set.")
        self._found = found_at(url, setting)
        unpinned = DatabasePin(dialect=self._found.dialect, tables={})
        self._pin = databases_of(files).get(service, unpinned)
        fields = parse_classes(FIELDS, files[FIELDS])
        self.changes = [
            _ReviewedChange(
                name=change.name,
                old=change.old,
                new=change.new,
                lost_classes=lost_classes(fields, self._pin.tables, change),
            )
            for change in changes(self._pin, self._found)
        ]

    def named(self, names: Sequence[str]) -> Sequence[TableChange]:
        """The changes of these tables or row types. With no names, all of them."""
        if not names:
            return self.changes
        tables = [*self._pin.tables.values(), *self._found.tables]
        chosen = set[str]()
        for name in names:
            found = [table for table in tables if matches(table, [name])]
            if name in self._pin.tables:
                found = [self._pin.tables[name]]
            if not found:
                raise click.UsageError(visible(f"{self._service} has no table {name}."))
            chosen.update(map(qualified_name, found))
        return [change for change in self.changes if change.name in chosen]

    def accept(self, accepted: Sequence[TableChange]) -> list[str]:
        """Pins these tables as they are today, and says what the user should know."""
        replaced = {change.name for change in accepted}
        self._require_together(accepted)
        tables = [one for one in self._pin.tables.values() if qualified_name(one) not in replaced]
        tables += [change.new for change in accepted if change.new]
        record_left_out(self._files, self._service, self._pin, self._found)
        said = pin_tables(self._files, self._pack, self._service, self._pin, tables, self._found)
        return [visible(line) for line in said]

    def _require_together(self, accepted: Sequence[TableChange]) -> None:
        """Once a table that is gone is unpinned, nothing says which classes its successor needs."""
        waiting = [one.name for one in self.changes if one.kind == "new" and one not in accepted]
        for change in self.changes:
            if change in accepted and change.kind == "gone" and change.lost_classes and waiting:
                message = (
                    f"{change.name} had classed columns, and may now be {' or '.join(waiting)}. "
                    "Accept them together, or first use --leave-out. Nothing was written."
                )
                raise SetupError(visible(message))

    def leave_out(self, dismissed: Sequence[TableChange]) -> list[str]:
        """Keeps new tables and new columns hidden, and stops showing them."""
        names = []
        for change in dismissed:
            if change.old is None:
                names.append(change.name)
            else:
                names += [f"{change.name}.{column}" for column in change.new_columns]
        left_out = tuple(sorted({*self._pin.left_out, *names}))
        self._pin = self._pin.model_copy(update={"left_out": left_out})
        self.accept([])
        return [visible(f"{name} is left out.") for name in names]
