"""policies/tools.yaml: the outside tools, their row types and, with no pack, the principal."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    WithJsonSchema,
    model_validator,
)

from doorward.gateway.policy.catalog.database_names import POLAR_TYPES
from doorward.gateway.policy.catalog.external_tool import Via
from doorward.gateway.policy.files import row_fields
from doorward.gateway.policy.files.yaml_reader import (
    Fault,
    Strict,
    YamlDocument,
    blank_as_empty,
    parse_yaml,
)
from doorward.gateway.policy.problems import did_you_mean
from doorward.tools import Pack, Principal

KINDS: Mapping[str, type] = {"text": str, "integer": int, "number": float, "boolean": bool}
PARAMETER_KINDS = (*KINDS, "date", "datetime", "uuid")
DATABASE_KEYS = frozenset({"sql", "parameters", "create", "update", "delete", "columns"})
_SHARED_KEYS = frozenset({"kind", "pinned_as", "description", "scope", "action"})
TEXTS = "text list"
"""A kind that only a claim can have."""
_RESERVED_HEADER = re.compile(
    r"authorization|cookie|host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding"
    r"|content-(length|type|encoding)|accept-encoding|idempotency-key|forwarded|(x-)?doorward-.*"
    r"|proxy-.*|x-forwarded-.*|x-(original|rewrite)-ur[il]|x-(http-)?method(-override)?"
)


def _name(pattern: str, rule: str) -> AfterValidator:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name, re.ASCII):
            raise ValueError(rule)
        return name

    return AfterValidator(check)


def _spellings(kinds: Collection[str], *others: str) -> list[str]:
    return [*kinds, *(f"{kind}?" for kind in kinds), *others]


def _kind(kinds: Collection[str], *others: str) -> AfterValidator:
    known = _spellings(kinds, *others)

    def check(kind: str) -> str:
        if kind not in known:
            listed = ", ".join([*kinds, *others])
            hint = did_you_mean(kind, known) or f"; there are {listed}, and text? may be null"
            raise ValueError(f'no type "{kind}"{hint}')
        return kind

    return AfterValidator(check)


_Field = Annotated[str, _name(r"[A-Za-z]\w{0,63}", "a name is a letter, then letters, digits or _")]
_RowField = Annotated[str, _name(row_fields.PATH, "a name is a letter, then letters, digits or _")]
_ClaimKind = Annotated[str, _kind(KINDS, TEXTS), WithJsonSchema({"enum": _spellings(KINDS, TEXTS)})]
_ParameterKind = Annotated[
    str, _kind(PARAMETER_KINDS), WithJsonSchema({"enum": _spellings(PARAMETER_KINDS)})
]
_FLAT_OR_NESTED = {"anyOf": [{"enum": _spellings(row_fields.TYPES)}, {"type": ["object", "array"]}]}
_RowFields = Annotated[
    dict[_RowField, Annotated[str, _kind(row_fields.TYPES)]],
    BeforeValidator(row_fields.flattened),
    WithJsonSchema({"type": "object", "additionalProperties": _FLAT_OR_NESTED}),
]
_Role = Annotated[str, _name(r"[\w-]{1,64}", "a role's name is letters, digits, _ and -")]
_Row = Annotated[str, _name(r"[A-Z]\w{0,63}", "a row type's name is a word with a capital")]
_Tool = Annotated[str, _name(r"[\w-]{1,64}", "a tool's name is up to 64 letters, digits, _ and -")]
_Service = Annotated[
    str, _name(r"[a-z][a-z0-9_]{0,39}", "a service's name is up to 40 of a-z, 0-9 and _")
]
_Header = Annotated[
    str, _name(r"[A-Za-z][\w.-]{0,99}", "a header's name is letters, digits, - and _")
]
_Blank = BeforeValidator(blank_as_empty)


class _Entry(Strict):
    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key in cls.model_fields:
                continue
            if hint := did_you_mean(str(key), cls.model_fields):
                raise ValueError(f'unknown key "{key}"{hint}')
        return given


class _Fetch(_Entry):
    tool: str
    """The read's name."""
    arguments: dict[str, str]
    """For each of the read's arguments, the write's argument that fills it."""


class Fixed(_Entry):
    """Where the value of an argument comes from, if not from the caller."""

    claim: str | None = None
    """A field of the principal, such as `id` or `org_id`."""
    value: JsonValue = None
    """A constant, in place of a `claim`."""

    @model_validator(mode="before")
    @classmethod
    def _has_one_source(cls, given: Any) -> Any:
        if not isinstance(given, dict) or len(given) != 1 or None in given.values():
            raise ValueError("write either {claim: NAME} or {value: CONSTANT}")
        return given


class Declared(_Entry):
    kind: Literal["read", "write", "no_effect"]
    """What the tool does. `no_effect` is for a client's output or hand-off tool. It is never
    confirmed, but obeys `forbid_call`, has its arguments masked, and is not handed over while a
    write waits. It makes a request typed, unless its name starts with `transfer_to_` or
    `transfer_back_to_`."""
    pinned_as: str | None = None
    """The tool's name in the lock file, if you call it something else. It is not for a client's
    tool."""
    description: Annotated[str, _name(r"(?s)\s*\S.*", "a description needs words")] | None = None
    """What the model reads in place of the pinned description. Its first sentence names the tool
    in previews."""
    fixed: Annotated[dict[str, Fixed], _Blank] = Field(default_factory=dict)
    """Arguments that the gateway fills in. A call is refused if it gives one, or if the claim is
    empty. A proposal is stale once the value changes."""
    headers: Annotated[dict[_Tool, _Header], _Blank] = Field(default_factory=dict)
    """For OpenAPI: optional text arguments, each with the header that carries it. Headers such
    as `Authorization` and `Host` are refused."""
    segments: tuple[str, ...] = ()
    """For OpenAPI: path arguments that may hold `/`, but never `..`. A value reaches whatever
    the service has under that path."""
    scope: Literal["shared", "assistant", "agent"] = "shared"
    """`assistant` is for users alone, and `agent` for agents alone."""
    returns: str | None = None
    """The row type of the result. Without it, no row rule applies."""
    at: Annotated[str, _name(r"[^.]+(\.[^.]+)*", "write keys with dots between")] | None = None
    """The keys that lead to the rows, with dots between."""
    keep: tuple[str, ...] = ()
    """The keys beside the rows that are passed on too. Others are dropped."""
    many: bool | None = None
    """For MCP, where a list of one row can look like that row: whether the result is a list. By
    default it is guessed from the tool's name, arguments and description."""
    pass_unmasked: tuple[Literal["image", "audio", "blob"], ...] = ()
    """For an MCP tool with no `returns`: content that is passed on, though it cannot be masked.
    It is never stored, and a model is shown only PNG, JPEG, GIF and WebP images."""
    target: str | None = None
    """The row type that a write changes. The row must be readable too. It is not for a client's
    tool."""
    action: _Field | None = None
    """What a rule must allow on the row that is written. By default it is `update`, or a
    database tool's own operation."""
    fetch: _Fetch | None = None
    """The read that fetches the `target` row before the write."""
    sql: str | None = None
    """For a database: a named query, with parameters such as `:day`."""
    parameters: Annotated[dict[_Field, _ParameterKind], _Blank] = Field(default_factory=dict)
    """The type of each parameter of `sql`: `text`, `integer`, `number`, `boolean`, `date`,
    `datetime` or `uuid`. With `?`, it may be left out and is then NULL."""
    create: str | None = None
    """For a database: the row type of which it adds one row."""
    update: str | None = None
    """For a database: the row type of which it changes one row."""
    delete: str | None = None
    """For a database: the row type of which it deletes one row."""
    columns: tuple[str, ...] | None = None
    """The only columns that `create` or `update` may set."""


class Service(_Entry):
    via: Literal[Via, "database"]
    """What runs its tools."""
    tools: Annotated[dict[_Tool, Declared], _Blank] = Field(default_factory=dict)
    """Its tools, by name. Each also needs a grant."""

    @property
    def pinned_names(self) -> dict[str, str]:
        """The name that each tool has in the lock file, by its own name."""
        return {name: tool.pinned_as or name for name, tool in self.tools.items()}


class Declarations(_Entry):
    roles: tuple[_Role, ...] = ()
    """With no pack, the roles that a token may carry."""
    principal: Annotated[dict[_Field, _ClaimKind], _Blank] = Field(default_factory=dict)
    """With no pack, the type of each claim that rules read as `actor.NAME`: `text`, `integer`,
    `number`, `boolean` or `text list`."""
    rows: Annotated[dict[_Row, _RowFields], _Blank] = Field(default_factory=dict)
    """Row types, each with the types of the fields that rules read. Fields may nest, and `text?`
    may be null."""
    services: Annotated[dict[_Service, Service], _Blank] = Field(default_factory=dict)
    """The outside services, by name."""

    @property
    def tools(self) -> dict[str, tuple[str, Declared]]:
        """The service and the declaration of each tool, by its name."""
        return {
            name: (service_name, tool)
            for service_name, service in self.services.items()
            for name, tool in service.tools.items()
        }


def parse_declarations(name: str, text: str, pack: Pack) -> YamlDocument[Declarations]:
    document = parse_yaml(name, text, Declarations)
    file = document.value
    found = [*_principal_faults(file, pack), *_clash_faults(file, pack), *_row_faults(file)]
    for tool, (service, declared) in file.tools.items():
        via = file.services[service].via
        for key, message in _misplaced_keys(declared, is_database=via == "database"):
            found.append((("services", service, "tools", tool, *key), message))
        if via == "database":
            continue
        for key, message in (
            *_result_faults(file, declared),
            *_target_faults(file, service, declared),
            *_request_faults(via, declared),
        ):
            found.append((("services", service, "tools", tool, *key), message))
        if declared.many is not None and via != "mcp":
            where = ("services", service, "tools", tool, "many")
            found.append((where, "only an MCP tool has `many`: other answers show their shape"))
        if declared.kind == "no_effect" and via != "client":
            where = ("services", service, "tools", tool, "kind")
            found.append((where, "only a tool that the client runs can be of no effect"))
    document.refuse(found)
    return document


def _misplaced_keys(tool: Declared, *, is_database: bool) -> Iterator[Fault]:
    for key in sorted(tool.model_fields_set - _SHARED_KEYS):
        if is_database and key not in DATABASE_KEYS:
            yield (key,), f"a tool with `via: database` has no `{key}`"
        elif key in DATABASE_KEYS and not is_database:
            yield (key,), f"only a tool with `via: database` has `{key}`"


def _principal_faults(file: Declarations, pack: Pack) -> Iterator[Fault]:
    if not pack.is_empty:
        for key in {"roles", "principal"} & file.model_fields_set:
            yield (
                (key,),
                f"the pack {pack.name} declares this: remove it, or set DOORWARD_PACK=none",
            )
        return
    if not file.roles:
        yield ("roles",), "with no pack, list the roles that tokens may carry: `roles: [AGENT]`"
    for index, role in enumerate(file.roles):
        if role.casefold() in map(str.casefold, file.roles[:index]):
            yield ("roles", index), f'"{role}" is listed twice'
    for name in file.principal.keys() & {field.name for field in fields(Principal)}:
        yield ("principal", name), f'every principal has "{name}" already'


def _row_faults(file: Declarations) -> Iterator[Fault]:
    for name, declared in file.rows.items():
        try:
            row_fields.types_of(name, declared)
        except ValueError as error:
            yield ("rows", name), str(error)


def _clash_faults(file: Declarations, pack: Pack) -> Iterator[Fault]:
    for name in file.rows.keys() & {*POLAR_TYPES, *(row.name for row in pack.rows)}:
        owner = "Polar" if name in POLAR_TYPES else "the pack"
        yield ("rows", name), f'{owner} already has a type "{name}": choose another name'
    owners = dict.fromkeys(pack.tools_by_name, "the pack")
    for at, service in file.services.items():
        for name in service.tools:
            owner = owners.setdefault(name, at)
            if owner != at:
                message = (
                    f'{owner} already has a tool "{name}": call this one {at}_{name}, '
                    f"and give it `pinned_as: {service.pinned_names[name]}`"
                )
                yield ("services", at, "tools", name), message


def _request_faults(via: Via, tool: Declared) -> Iterator[Fault]:
    if tool.pinned_as and via == "client":
        yield ("pinned_as",), "the client runs this tool by its name, so rename it in the client"
    for key in ("headers", "segments"):
        if getattr(tool, key) and via != "openapi":
            yield (key,), f"only a tool with `via: openapi` has `{key}`"
    if tool.pass_unmasked and via != "mcp":
        yield ("pass_unmasked",), "only an MCP tool has `pass_unmasked`"
    elif tool.pass_unmasked and tool.returns:
        message = (
            "`pass_unmasked` cannot go with `returns`: no row rule can judge an image or a file"
        )
        yield ("pass_unmasked",), message
    taken = set()
    for argument, header in tool.headers.items():
        spelling = header.lower().replace("_", "-")  # Some servers read the two alike.
        if _RESERVED_HEADER.fullmatch(spelling):
            message = f"{header} cannot be an argument: it says who calls, or how a request is read"
            yield ("headers", argument), message
        elif spelling in taken:
            yield ("headers", argument), f"{header} is listed twice"
        taken.add(spelling)


def _result_faults(file: Declarations, tool: Declared) -> Iterator[Fault]:
    for key, name in (("returns", tool.returns), ("target", tool.target)):
        if name is not None and name not in file.rows:
            yield (key,), f'no row type "{name}" under `rows`{did_you_mean(name, file.rows)}'
    if tool.at and not tool.returns:
        yield ("at",), "`at` says where the rows are, so it needs `returns`"
    if tool.keep and not tool.at:
        yield ("keep",), "`keep` names keys beside the rows, so it needs `at`"


def _target_faults(file: Declarations, service: str, tool: Declared) -> Iterator[Fault]:
    given = [key for key in ("target", "fetch", "action") if getattr(tool, key)]
    if not given:
        return
    if tool.kind != "write":
        yield (given[0],), f"only a write has `{given[0]}`: a read has `returns`"
    elif file.services[service].via == "client":
        yield (given[0],), "no row is fetched for a tool that the client runs: use forbid_call"
    elif not (tool.target and tool.fetch):
        yield (given[0],), "a write's row is judged only with both `target` and `fetch`"
    elif tool.action == "read":
        yield ("action",), 'a write\'s action cannot be "read"'
    elif (name := tool.fetch.tool) not in file.tools:
        yield ("fetch", "tool"), f'no tool "{name}"{did_you_mean(name, file.tools)}'
    else:
        at, reader = file.tools[name]
        if reader.kind != "read" or reader.returns != tool.target:
            yield ("fetch", "tool"), f"{name} must be a read with `returns: {tool.target}`"
        elif file.services[at].via == "client":
            yield ("fetch", "tool"), f"the client runs {name}, so the gateway cannot fetch with it"
