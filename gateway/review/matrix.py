"""The access matrix: what a person with one role, or an organisation's agent, can do.

Each entry is the decision for a call of which only the principal's role and the tool are known.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.decision import (
    decide,
    decide_permission,
    decide_row,
    decide_shown,
    row_checks,
)
from doorward.gateway.policy.decision_types import (
    AnyTool,
    Check,
    Decision,
    PartialPrincipal,
    RequestedCall,
    Step,
)
from doorward.gateway.policy.files.fields import normalize_name
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.to_text import phrase
from doorward.gateway.review.database_needs import readable_tables, row_needs
from doorward.gateway.review.findings import can_never_write

_HOLDS = (Check.CONFIRMATION, Check.APPROVAL)
_PAGING_FIELDS = ("items", "total", "next_cursor")


class Access(BaseModel):
    role: str
    tool: str
    grant: str
    kind: str
    confirmation: str = "never"
    """`always`, `never`, or a condition."""
    refused: str = "never"
    """`always`, `never`, or a condition."""
    rows: str = ""
    """The action and row type that the tool declares, and the condition on those rows."""
    visible: list[str] = []
    """The fields of its result that are shown."""
    revealed: list[str] = []
    """Those of them that are protected."""
    masked: list[str] = []
    refused_by: str = ""
    """What refuses a tool that is always refused: the tier, a rule, or the rules for its rows."""
    revealed_if: str = ""
    """What a call must ask for, if protected fields are not revealed by every call."""
    revealed_in_text: list[str] = []
    """The classes of protected values that it can show where they are found in free text."""
    approval: list[str] = []
    """Each role whose approval a call waits for, with the condition if there is one."""


def matrix(policy: Policy) -> Iterator[Access]:
    agents = policy.agents
    person = {"kind": "user", "agent": None, "contact_id": None} if agents.all else {"kind": "user"}
    for role in policy.pack.roles:
        if role in agents.roles:
            continue
        principal = PartialPrincipal.with_roles(policy, person | {"assigned_roles": [role]})
        yield from _tools(policy, role, principal)
        for permission in FEATURES:
            step = decide_permission(policy, principal, permission)
            if step.outcome == "allowed":
                yield Access(role=role, tool=permission, grant=str(step.rule), kind="feature")
    for name, declared in agents.all.items():
        if declared.role:
            kind = "agent" if name in agents.agents else "service"
            known: dict[str, Any] = {"kind": kind, "agent": name, "assigned_roles": [declared.role]}
            yield from _tools(policy, name, PartialPrincipal.with_roles(policy, known))


def _tools(policy: Policy, who: str, principal: PartialPrincipal) -> Iterator[Access]:
    """An entry for each tool that is granted, even if every call of it is then refused."""
    for tool in policy.pack.tools:
        call = RequestedCall(name=tool.name, channel=None, client_tools=None)
        decision = decide(policy, principal, call)
        grant = decision.step(Check.GRANT)
        if grant is None or grant.outcome == "denied":
            continue
        access = Access(role=who, tool=tool.name, grant=str(grant.rule), kind=tool.kind)
        access.rows = _rows(policy, principal, tool)
        access.refused_by = _always_refused_by(policy, principal, tool, decision)
        if access.refused_by:
            access.refused = "always"
        else:
            confirmation = [step for step in decision.trace if step.check is Check.CONFIRMATION]
            access.confirmation = _when_stopped(confirmation)
            access.refused = _when_stopped([s for s in decision.trace if s.check not in _HOLDS])
            access.approval = [
                role if step.outcome == "pending" else f"{role} {_when_stopped([step])}"
                for role, step in decision.approvals.items()
            ]
            _add_fields(access, policy, principal, tool)
        yield access


def _always_refused_by(
    policy: Policy, principal: PartialPrincipal, tool: AnyTool, decision: Decision
) -> str:
    if decision.outcome == "denied":
        return str(decision.rule) if decision.rule else f"the {decision.reason}"
    for action, type_name, argument in row_checks(tool):
        is_needed = argument is None or tool.input.model_fields[argument].is_required()
        if is_needed and decide_row(policy, principal, action, type_name).outcome == "denied":
            return f"the rules to {action} {type_name} rows"
    if isinstance(tool, DatabaseTool):
        for action, type_name in row_needs(policy, tool):
            if decide_row(policy, principal, action, type_name).outcome == "denied":
                return f"the rules to {action} {type_name} rows"
    if tool.target and can_never_write(policy, principal, tool):
        return f"the rules to {tool.action} {tool.target.__name__} rows"
    return ""


def _when_stopped(steps: list[Step]) -> str:
    return _when(tree.any_of(tree.negate(step.passes_if) for step in steps))


def _when(condition: tree.Expr) -> str:
    if isinstance(condition, bool):
        return "always" if condition else "never"
    return f"if {phrase(condition)}"


def _rows(policy: Policy, principal: PartialPrincipal, tool: AnyTool) -> str:
    if isinstance(tool, DatabaseTool):
        each = [_reach(policy, principal, *access) for access in _accesses(policy, principal, tool)]
        return "; ".join(each) or "no table"
    if tool.target is None:
        if isinstance(tool, OutsideTool):
            return "not judged, since it declares no row type"
        return "of each type, as its own rules say"
    return _reach(policy, principal, tool.action, tool.target.__name__)


def _reach(policy: Policy, principal: PartialPrincipal, action: str, type_name: str) -> str:
    step = decide_row(policy, principal, action, type_name)
    if step.outcome == "undecided":
        return f"{action} {type_name} {_when(step.passes_if)}"
    return f"{action} {type_name}: {'all' if step.outcome == 'allowed' else 'none'}"


def _accesses(
    policy: Policy, principal: PartialPrincipal, tool: DatabaseTool
) -> list[tuple[str, str]]:
    """Each action and row type that a call of a database's tool may use."""
    if needed := row_needs(policy, tool):
        return needed
    return [("read", name) for name in readable_tables(policy, principal, tool)]


def _add_fields(access: Access, policy: Policy, principal: PartialPrincipal, tool: AnyTool) -> None:
    """Sorts the fields of the tool's result into the visible, the revealed and the masked."""
    is_always_held = access.confirmation == "always" or any(
        " if " not in a for a in access.approval
    )
    call = RequestedCall(name=tool.name, channel=None, confirmed=is_always_held)
    for field, field_class in _classed_fields(policy, principal, tool).items():
        if field_class is None:
            access.visible.append(field)
            continue
        shown = decide_shown(policy, principal, tool, call, field_class)
        if shown.outcome == "denied":
            access.masked.append(field)
            continue
        name = field if shown.passes_if is True else f"{field} {_when(shown.passes_if)}"
        access.visible.append(name)
        access.revealed.append(name)
        if shown.argument:
            access.revealed_if = f"call.args.{shown.argument} asks for it"
    if isinstance(tool, OutsideTool) and tool.via == "client":
        return  # The client has the result already, and the gateway shows none of it.
    for name, declared in policy.fields.classes.items():
        if declared.kinds and decide_shown(policy, principal, tool, call, name).outcome != "denied":
            access.revealed_in_text.append(name)


def _classed_fields(
    policy: Policy, principal: PartialPrincipal, tool: AnyTool
) -> dict[str, str | None]:
    """Each field that the tool can show, with its class if it has one."""
    fields = policy.fields
    if not isinstance(tool, DatabaseTool) or tool.operation == "describe_tables":
        names = _result_fields(policy, tool)
        return {name: fields.by_name.get(normalize_name(name)) for name in names}
    rows = (tool.database.rows[name] for _, name in _accesses(policy, principal, tool))
    columns = (f"{row.name}.{column.key}" for row in rows for column in row.table.c)
    return {column: fields.by_column.get(column) for column in columns}


def _result_fields(policy: Policy, tool: AnyTool) -> list[str]:
    if isinstance(tool, OutsideTool):  # A service may return more than is declared.
        declared = policy.schema.rows[tool.rows.type_name].fields if tool.rows else ()
        return [name for name in declared if not name.startswith("_")]
    return _output_fields(tool)


@lru_cache(1024)
def _output_fields(tool: AnyTool) -> list[str]:
    """The names of a result's fields, at any depth."""
    schema = tool.output.model_json_schema(mode="serialization")
    records = [schema, *schema.get("$defs", {}).values()]
    names = dict.fromkeys(name for record in records for name in record.get("properties", ()))
    return [name for name in names if name not in _PAGING_FIELDS]
