"""Takes a database's tables into a policy folder. No rule allows them, and no tool is granted."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence

from doorward.gateway.backends.database.connections import ServiceDatabase
from doorward.gateway.backends.database.schema.drift import changes
from doorward.gateway.backends.database.schema.found import FoundSchema
from doorward.gateway.backends.database.schema.reflection import read_schema
from doorward.gateway.backends.external.pinning.lock import lock_text
from doorward.gateway.cli.editing import left_out
from doorward.gateway.cli.editing.adding import appended, databases_of, declarations, pins_of
from doorward.gateway.cli.editing.database import protected_columns, renamed_columns
from doorward.gateway.cli.editing.database.suggestions import Suggestions
from doorward.gateway.cli.editing.left_out import LEFT_OUT, LeftOut
from doorward.gateway.cli.output import some_of
from doorward.gateway.policy.catalog.database import DatabasePin, TablePin
from doorward.gateway.policy.catalog.database_names import name_tables
from doorward.gateway.policy.files.fields import normalize_name, parse_classes
from doorward.gateway.policy.files.folder import FIELDS, ORGANISATIONS, PINS, POLAR
from doorward.gateway.policy.files.organisations import OrganisationsFile
from doorward.gateway.policy.files.yaml_reader import parse_yaml
from doorward.tools import Pack


def found_at(url: str, setting: str) -> FoundSchema:
    """`setting` is the variable or the option that holds the URL."""

    async def read() -> FoundSchema:
        database = ServiceDatabase(url, setting)
        try:
            return await read_schema(database)
        finally:
            await database.close()

    logging.getLogger("doorward").addHandler(logging.NullHandler())  # The error says it all.
    return asyncio.run(read())


def pin_tables(
    files: dict[str, str],
    pack: Pack,
    service: str,
    pin: DatabasePin,
    tables: Sequence[TablePin],
    found: FoundSchema,
) -> list[str]:
    """Puts `tables` in the place of the pin's, and guards what is new. Says what the user needs."""
    databases = databases_of(files)
    taken = {*declarations(files, pack).rows, *(row.name for row in pack.rows)}
    taken.update(
        name for other in databases if other != service for name in databases[other].tables
    )
    earlier = pin.tables
    named = name_tables(tables, service=service, taken=taken, earlier=earlier)
    databases[service] = pin.model_copy(update={"tables": named})
    files[PINS] = lock_text(pins_of(files), databases)

    fields = parse_classes(FIELDS, files[FIELDS])
    carried = renamed_columns.carried_classes(fields, earlier, named, changes(pin, found))
    inherited = protected_columns.Classing(classed=carried, suggested={})
    files[FIELDS] = protected_columns.with_classes(files[FIELDS], inherited)
    files[FIELDS], gone = protected_columns.without_gone_columns(files[FIELDS], named, earlier)
    classing = protected_columns.guess_classes(files[FIELDS], named, earlier)
    files[FIELDS] = protected_columns.with_classes(files[FIELDS], classing)
    new = [name for name in named if name not in earlier]
    files[POLAR] = appended(files[POLAR], suggestions_for(files, pack, named).rules(service, new))

    said = [f"Classed as {name}: {some_of(of)}." for name, of in classing.classed.items()]
    said += [
        f"Classed as {name}, since it may hold the values of a classed column that is gone: "
        f"{some_of(columns)}. If it does not, change {FIELDS}."
        for name, columns in carried.items()
    ]
    if suggested := [column for columns in classing.suggested.values() for column in columns]:
        said.append(f"Not classed, but you may want to in {FIELDS}: {some_of(suggested)}.")
    if gone:
        said.append(f"Gone, and so no longer classed: {some_of(gone)}.")
    if columns := list(_organisation_columns(files, named, earlier)):
        said.append(
            "Whatever the rules allow, a user reads only rows whose organisation is their "
            f"token's, by {some_of(columns)}. To exempt a table, list it as `shared` in "
            f"{ORGANISATIONS}."
        )
    if new:
        said.append(f"No row of {some_of(new, 3)} can be read until a rule in {POLAR} allows it.")
    return said


def suggestions_for(
    files: Mapping[str, str], pack: Pack, tables: Mapping[str, TablePin]
) -> Suggestions:
    role = (declarations(files, pack).roles or pack.roles)[0]
    return Suggestions(tables, role, parse_classes(FIELDS, files[FIELDS]).by_column)


def _organisation_columns(
    files: Mapping[str, str], tables: Mapping[str, TablePin], earlier: Mapping[str, TablePin]
) -> Iterator[str]:
    if ORGANISATIONS not in files:
        return
    file = parse_yaml(ORGANISATIONS, files[ORGANISATIONS], OrganisationsFile).value
    names = set(map(normalize_name, (*file.names, *file.fallback_names)))
    for row_type, table in tables.items():
        known = earlier[row_type].columns_by_name if row_type in earlier else {}
        for name in table.columns_by_name:
            if name not in known and normalize_name(name) in names:
                yield f"{row_type}.{name}"


def record_left_out(
    files: dict[str, str], service: str, pin: DatabasePin, found: FoundSchema
) -> None:
    records = left_out.read_left_out(files)
    records[service] = LeftOut(not_chosen=list(pin.left_out), unsupported=found.unsupported)
    files[LEFT_OUT] = left_out.left_out_text(records)
