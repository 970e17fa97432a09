"""Adds to a pack the outside tools, row types and principal that a policy folder declares."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import make_dataclass, replace
from typing import Any, NoReturn

import sqlalchemy as sa
from sqlalchemy.orm import registry

from doorward.gateway.policy import curated_tools
from doorward.gateway.policy.catalog.database_rows import Database
from doorward.gateway.policy.catalog.external_tool import (
    Data,
    DataReceipt,
    Fetch,
    OutsideTool,
    Pin,
    Rows,
    Via,
)
from doorward.gateway.policy.catalog.input_models import input_of
from doorward.gateway.policy.declared_databases import database_tools, declared_databases
from doorward.gateway.policy.files import row_fields
from doorward.gateway.policy.files.folder import PINS, TOOLS, Texts
from doorward.gateway.policy.files.tools import (
    KINDS,
    TEXTS,
    Declarations,
    Declared,
    parse_declarations,
)
from doorward.gateway.policy.files.tools_lock import Pins, parse_pins
from doorward.gateway.policy.files.yaml_reader import Fault, YamlDocument
from doorward.gateway.policy.language.types import DECLARED_TYPE, Type
from doorward.gateway.policy.problems import PolicyError, Problem, did_you_mean
from doorward.tools import Pack, Principal, RowType

_COLUMNS = {"text": sa.Text, "integer": sa.BigInteger, "number": sa.Float, "boolean": sa.Boolean}


def extend(base: Pack, texts: Texts) -> tuple[Pack, Mapping[str, Database]]:
    """Gives the pack with all that the folder adds, and the folder's databases by service."""
    pins = parse_pins(PINS, texts[PINS]) if PINS in texts else Pins(PINS, "", {})
    document = parse_declarations(TOOLS, texts[TOOLS], base)
    file = document.value
    rows = {name: _row_type(name, columns) for name, columns in file.rows.items()}
    principal = _principal_type(file.principal) if base.is_empty else base.principal_type
    tools = _tools(document, pins, rows, principal)
    tools = curated_tools.with_distinct_titles(tools, base.tools_by_name)
    databases = declared_databases(document, pins, base)
    tables = [row for database in databases.values() for row in database.rows.values()]
    pack = replace(
        base,
        rows=(*base.rows, *rows.values(), *tables),
        tools=(*base.tools, *tools, *database_tools(document, databases, texts)),
    )
    if base.is_empty:
        pack = replace(pack, roles=file.roles, principal_type=principal)
    return pack, databases


def _principal_type(claims: Mapping[str, str]) -> type[Principal]:
    def hint(kind: str) -> Any:
        found = frozenset[str] if kind == TEXTS else KINDS[kind.rstrip("?")]
        return found | None if kind.endswith("?") else found

    fields = [("id", str), ("org_id", str), *((name, hint(kind)) for name, kind in claims.items())]
    return make_dataclass("Principal", fields, bases=(Principal,), frozen=True, kw_only=True)


def _row_type(name: str, fields: Mapping[str, str]) -> RowType:
    """Maps a class, so that rules and proofs read it like a pack's. Its table is never made."""
    key = "id" if fields.get("id") in _COLUMNS else "_key"
    types = row_fields.types_of(name, {key: "integer", **fields})
    columns = [_column(field, of, is_key=field == key) for field, of in types.items()]
    mappings = registry()
    model = type(name, (), {})
    mappings.map_imperatively(model, sa.Table(f"outside {name}", mappings.metadata, *columns))
    noun = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return RowType(model, noun, outside=True)


def _column(name: str, of: Type, *, is_key: bool) -> sa.Column[Any]:
    if of.may_be_text or of.kind not in _COLUMNS:
        return sa.Column(name, sa.JSON, info={DECLARED_TYPE: of})
    return sa.Column(name, _COLUMNS[of.kind], nullable=of.nullable, primary_key=is_key)


def _tools(
    document: YamlDocument[Declarations],
    pins: Pins,
    rows: Mapping[str, RowType],
    principal: type[Principal],
) -> list[OutsideTool]:
    file = document.value
    tools = dict[str, OutsideTool]()
    problems: list[Problem] = []
    declarations = file.tools
    for name, (service, declared) in declarations.items():
        place = "services", service, "tools", name
        pinned_as = declared.pinned_as or name
        pinned = pins.services.get(service, {})
        via = file.services[service].via
        if via == "database":
            continue
        pin = pinned.get(pinned_as)
        if pin is None:
            hint = did_you_mean(pinned_as, pinned.keys() - declarations.keys())
            if not (hint or declared.pinned_as or via == "client"):
                hint = ", or if you renamed it, give its name there as `pinned_as`"
            message = f'"{pinned_as}" is not in {PINS}: run `doorward tools accept`{hint}'
            problems.append(document.problem(place, message))
            continue
        try:
            tool = _tool(name, service, via, declared, pin, rows)
        except ValueError as error:
            where = "services", service, pinned_as, "input_schema"
            problems.append(pins.problem(where, f"the schema of {name} is refused: {error}"))
            continue
        if declared.fixed:
            lines = {key: document.line((*place, "fixed", key)) for key in declared.fixed}
            tool = replace(tool, fixed=curated_tools.fixed_arguments(tool, declared, lines))
        where_pinned = "services", service, pinned_as, "operation"
        problems += (pins.problem(where_pinned, m) for m in _operation_faults(tool))
        faults = curated_tools.argument_faults(tool, declared, principal)
        problems += (document.problem((*place, *key), message) for key, message in faults)
        tools[name] = tool
    for name, (service, declared) in declarations.items():
        fetch = declared.fetch
        if fetch and name in tools and fetch.tool in tools:
            reader = replace(tools[fetch.tool], many=False)
            tools[name] = replace(tools[name], fetch=Fetch(reader, fetch.arguments))
            at = "services", service, "tools", name, "fetch", "arguments"
            problems += (document.problem((*at, *k), m) for k, m in _fetch_faults(tools[name]))
    if problems:
        raise PolicyError(sorted(problems))
    return list(tools.values())


def _tool(
    name: str, service: str, via: Via, declared: Declared, pin: Pin, rows: Mapping[str, RowType]
) -> OutsideTool:
    writes = declared.kind == "write"
    target = declared.target if writes else declared.returns
    at = tuple(declared.at.split(".")) if declared.at else ()
    pin = curated_tools.curated_pin(name, declared, pin)
    return OutsideTool(
        name=name,
        description=declared.description or pin.description,
        kind="write" if writes else "read",
        scope=declared.scope,
        target=rows[target].model if target else None,
        action=declared.action or ("update" if writes else "read"),
        input=input_of(name, pin.input_schema),
        output=DataReceipt if writes else Data,
        handler=_runs_outside,
        reveal_if=None,
        service=service,
        via=via,
        pin=pin,
        rows=Rows(declared.returns, at, declared.keep) if declared.returns else None,
        many=declared.many,
        no_effect=declared.kind == "no_effect",
        title=curated_tools.title_of(declared, pin),
        headers=declared.headers,
        segments=frozenset(declared.segments),
        pass_unmasked=frozenset(declared.pass_unmasked),
    )


async def _runs_outside(*_: object) -> NoReturn:
    raise TypeError("an outside tool has no handler")


def _arguments(tool: OutsideTool) -> dict[str, bool]:
    """Whether each argument is required, by its name in the pin."""
    return {str(field.alias): field.is_required() for field in tool.input.model_fields.values()}


def _operation_faults(tool: OutsideTool) -> Iterator[str]:
    operation = tool.pin.operation
    known = _arguments(tool)
    if (operation is None) == (tool.via == "openapi"):
        yield f"{tool.name} was not pinned for `via: {tool.via}`: run `doorward tools accept`"
    elif operation:
        for name in (*re.findall(r"\{([^{}]*)\}", operation.path), *operation.query):
            if name not in known:
                yield f'{tool.name} has no argument "{name}"{did_you_mean(name, known)}'


def _fetch_faults(tool: OutsideTool) -> Iterator[Fault]:
    assert tool.fetch  # noqa: S101
    reader = tool.fetch.tool
    given = tool.fetch.arguments
    for key, source in given.items():
        for name, owner in ((key, reader), (source, tool)):
            known = _arguments(owner)
            if name not in known:
                yield (key,), f'{owner.name} has no argument "{name}"{did_you_mean(name, known)}'
    filled = {fixed.name: fixed.source for fixed in reader.fixed}
    own = {fixed.name: fixed.source for fixed in tool.fixed}
    for name, required in _arguments(reader).items():
        if name in given:
            continue
        if required and name not in filled:
            yield (), f'{reader.name} needs "{name}"'
        elif name in filled and name in _arguments(tool) and filled[name] != own.get(name):
            message = f'{reader.name} fixes "{name}", so it could fetch another row than is written'
            yield (), f"{message}: fix it alike here, or add `{name}: {name}`"
