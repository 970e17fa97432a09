"""Reads policies/tests/*.yaml. A case has a principal, a question, an outcome and its rule."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from doorward.gateway.policy import clock
from doorward.gateway.policy.catalog.external_tool import fixed_of
from doorward.gateway.policy.files import yaml_reader
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.files.yaml_reader import Strict, parse_yaml
from doorward.gateway.policy.language import numbers
from doorward.gateway.policy.language.types import FROM_ISO_TEXT, Schema, Type, plain
from doorward.gateway.policy.problems import PolicyError, Problem, did_you_mean
from doorward.gateway.policy.types import Channel, Location

Outcome = Literal["allowed", "denied", "pending"]
Asks = Literal["row", "call", "reveal", "feature"]


class _Call(Strict):
    tool: str
    """The tool's name or alias."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Its arguments."""
    channel: Channel = "chat"
    """How the call arrives."""
    seen_untrusted: bool | None = None
    """Whether the conversation has read untrusted text."""
    unsourced: tuple[str, ...] | None = None
    """The arguments that have no trusted source."""
    unsourced_address: bool = False
    """Whether one of those holds a web or mail address."""
    page: str | None = None
    """The page from which it is made."""
    totals: dict[str, Any] = Field(default_factory=dict)
    """The value of each total that rules read."""
    hour: int | None = Field(None, strict=True, ge=0, le=23)
    """The hour of the call."""
    weekday: str | None = None
    """The day of the call, from `mon` to `sun`."""


class _Case(Strict):
    name: str = Field(min_length=1)
    """What the case shows."""
    principal: str
    """One of `principals`."""
    expect: Outcome
    """The outcome. `pending` is a call that waits for a confirmation or an approval."""
    rule: str | None = Field(None, pattern=r"[^\s#]")
    """What decides: `policies.polar:12`, or a piece of the rule, grant or comment. Omit it if no
    rule does."""
    action: str | None = None
    """The action on `row`."""
    row: dict[str, Any] | None = None
    """Asks about a row, given by its `type` and its fields. An omitted field is unknown."""
    call: _Call | None = None
    """Asks about a call."""
    reveal: str | None = None
    """Asks whether this class of protected values is shown."""
    feature: str | None = None
    """Asks about a permission, such as `console`."""
    tier: str | None = None
    """The organisation's tier, for a call."""
    approvers: tuple[str, ...] | None = None
    """The roles that a pending call waits for."""

    @model_validator(mode="after")
    def _asks_one_thing(self) -> "_Case":
        asked = [p for p in (self.row, self.call, self.reveal, self.feature) if p is not None]
        if len(asked) != 1 or (self.action is None) != (self.row is None):
            raise ValueError("a case has one of: action and row; call; reveal; feature")
        if self.expect == "pending" and self.call is None:
            raise ValueError("only a call can be pending")
        if self.tier is not None and self.call is None:
            raise ValueError("only a call depends on a tier")
        if self.approvers is not None and self.call is None:
            raise ValueError("only a call has approvers")
        return self


class _File(Strict):
    principals: dict[str, dict[str, Any]]
    """Principals by name, each with its `roles` and the fields that rules read."""
    cases: list[_Case]
    """The cases, which must all pass before the policy runs."""


@dataclass(frozen=True)
class Case:
    name: str
    location: Location
    expect: Outcome
    rule: str | None
    asks: Asks
    about: tuple[str, ...]
    """A row type and an action, a tool, a field class, or a feature."""
    given: Mapping[str, Any]
    """Under "actor", and "row" or "call": nested dictionaries without the omitted fields."""
    tier: str | None
    """The organisation's tier. With none, the organisation has every feature."""
    page: str | None
    """The page from which a call is made."""
    approvers: Sequence[str] | None
    """All the roles whose approval a call must wait for, if the case says."""


def parse_cases(name: str, text: str, schema: Schema) -> Sequence[Case]:
    reader = _Reader(parse_yaml(name, text, _File, yaml_reader.ExactNumbers), schema)
    cases = reader.cases()
    if reader.problems:
        raise PolicyError(reader.problems)
    return cases


class _Reader:
    def __init__(self, document: yaml_reader.YamlDocument[_File], schema: Schema) -> None:
        self._document = document
        self._schema = schema
        self.problems: list[Problem] = []

    def cases(self) -> Sequence[Case]:
        file = self._document.value
        actors = {name: self._actor(name, given) for name, given in file.principals.items()}
        found = [self._case(("cases", i), case, actors) for i, case in enumerate(file.cases)]
        return [case for case in found if case is not None]

    def _report(self, where: yaml_reader.Path, message: str) -> None:
        self.problems.append(self._document.problem(where, message))

    def _is_known(self, where: yaml_reader.Path, what: str, name: object, known: Any) -> bool:
        if known is None or (isinstance(name, str | int) and name in known):
            return True
        hint = did_you_mean(str(name), map(str, known))
        self._report(where, f'no {what} "{name}"{hint}')
        return False

    def _actor(self, name: str, written: Mapping[str, Any]) -> dict[str, Any]:
        where = ("principals", name)
        declared = self._schema.principal.fields
        types = {**declared, "roles": declared["assigned_roles"]}
        del types["assigned_roles"]
        defaults = {
            f.name: f.default if f.default_factory is MISSING else f.default_factory()
            for f in fields(self._schema.pack.principal_type)
            if f.default is not MISSING or f.default_factory is not MISSING
            if f.name not in clock.ACTOR_FIELDS
        }
        # A token's id may be an integer, which stands for its digits.
        written = dict(written)
        for claim in ("id", "org_id"):
            if type(written.get(claim)) is int and claim in types and types[claim].kind == "text":
                written[claim] = str(written[claim])
        if "roles" not in written:
            self._report(where, "a principal needs `roles`")
        actor = self._record(where, defaults | written, Type("record", "Principal", fields=types))
        actor["assigned_roles"] = actor.pop("roles", None) or []
        if actor.get("now"):
            actor.setdefault("today", actor["now"].date())
        return actor

    def _case(self, where: yaml_reader.Path, case: _Case, actors: Mapping[str, Any]) -> Case | None:
        if not self._is_known((*where, "principal"), "principal", case.principal, actors):
            return None
        schema = self._schema
        given = {"actor": actors[case.principal]}
        asks: Asks
        about: tuple[str, ...]
        if case.row is not None:
            written = dict(case.row)
            name = written.pop("type", "")
            self._is_known((*where, "action"), "action", case.action, schema.action.values)
            if not self._is_known((*where, "row", "type"), "row type", name, schema.rows):
                return None
            # A column that is itself called "type" is written with its row type's name.
            written = {key.removeprefix(f"{name}."): value for key, value in written.items()}
            asks = "row"
            about = (name, str(case.action))
            org_id = given["actor"].get("org_id")
            given["row"] = self._record((*where, "row"), written, schema.rows[name], org_id)
        elif case.call is not None:
            name = schema.pack.aliases.get(case.call.tool, case.call.tool)
            if not self._is_known((*where, "call", "tool"), "tool", name, schema.calls):
                return None
            roles = schema.principal.fields["roles"].item.values
            for role in case.approvers or ():
                self._is_known((*where, "approvers"), "role", role, roles)
            asks = "call"
            about = (name,)
            given["call"] = self._call((*where, "call", "args"), name, case.call)
            given["call"] = clock.of_call(given["actor"].get("now")) | given["call"]
        elif case.feature is not None:
            asks = "feature"
            about = ("@" + case.feature.removeprefix("@"),)
            self._is_known((*where, "feature"), "feature", about[0], FEATURES)
        else:
            self._is_known(
                (*where, "reveal"), "field class", case.reveal, schema.field_class.values
            )
            asks = "reveal"
            about = (str(case.reveal),)
        return Case(
            name=case.name,
            location=Location(self._document.name, self._document.line(where)),
            expect=case.expect,
            rule=case.rule,
            asks=asks,
            about=about,
            given=given,
            tier=case.tier,
            page=case.call.page if case.call else None,
            approvers=case.approvers,
        )

    def _call(self, where: yaml_reader.Path, tool_name: str, call: _Call) -> dict[str, Any]:
        tool = self._schema.pack.tools_by_name[tool_name]
        defaults = {
            name: field.get_default(call_default_factory=True)
            for name, field in tool.input.model_fields.items()
            if not field.is_required() and not field.default_factory_takes_validated_data
        }
        for fixed in fixed_of(tool):
            defaults.pop(fixed.rule_name, None)
        types = self._schema.calls[tool_name].fields["args"]
        # The gateway cannot see an MCP client's conversation, so it assumes the worst of a call.
        over_mcp = call.channel == "mcp"
        unsourced: Sequence[str] = call.unsourced or ()
        if over_mcp and call.unsourced is None:
            unsourced = [
                name
                for name in types.fields
                if call.args.get(name) not in (None, defaults.get(name))
            ]
        written = call.model_dump(include={"totals", *clock.CALL_FIELDS}, exclude_none=True)
        return {
            **self._record(where[:-1], written, self._schema.calls[tool_name]),
            "tool": tool.name,
            "args": self._record(where, defaults | call.args, types),
            "kind": tool.kind,
            "writes": tool.writes,
            "channel": call.channel,
            "seen_untrusted": over_mcp if call.seen_untrusted is None else call.seen_untrusted,
            "unsourced_address": call.unsourced_address,
            "unsourced": [
                name
                for name in unsourced
                if self._is_known((*where[:-1], "unsourced"), "argument", name, types.fields)
            ],
        }

    def _record(
        self, where: yaml_reader.Path, written: Mapping[str, Any], of: Type, org_id: object = None
    ) -> dict[str, Any]:
        record = {
            name: self._value((*where, name), value, of.fields[name], org_id)
            for name, value in written.items()
            if self._is_known((*where, name), f"field of {of.name} called", name, of.fields)
        }
        is_pinned = any(of.name == row.name for row in self._schema.pack.rows if row.service)
        if org_id is not None and "org_id" in of.fields and not is_pinned:
            record.setdefault("org_id", org_id)
        return record

    def _value(self, where: yaml_reader.Path, value: Any, of: Type, org_id: object) -> Any:
        if of.kind == "record" and isinstance(value, dict | BaseModel):
            return self._record(where, dict(value), of, org_id)
        if of.kind == "list" and isinstance(value, list | tuple | set | frozenset):
            return [self._value((*where, i), v, of.item, org_id) for i, v in enumerate(value)]
        try:
            if isinstance(value, str) and of.kind in FROM_ISO_TEXT:
                value = FROM_ISO_TEXT[of.kind](value)
            elif isinstance(value, str) and of.kind == "number" and of.column is not None:
                value = numbers.from_text(value)  # An exact number is often written as text.
            if isinstance(value, datetime) and value.tzinfo is None:
                value = value.replace(tzinfo=UTC)
            if value is None or of.kind != "record":
                return plain(value, of)
        except (TypeError, ValueError, OverflowError):
            pass
        if isinstance(value, str) and of.kind == "number" and of.may_be_text:
            return value  # Its schema may allow a word. A rule that reads it is left undecided.
        if value is None:
            self._report(where, f"{where[-1]} is never null")
        elif of.values is None or self._is_known(where, of.name, value, of.values):
            self._report(where, f"expected {of.kind} here")
        return None
