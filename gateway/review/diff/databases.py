"""Compares the pinned tables of two revisions, and the tools that read and write them."""

from collections.abc import Iterator

from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.review.diff.changes import PolicyChange, effect_of, other_changes

_TOPIC = "databases"


def changes(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    """Who may read a table or call a tool is reported with the rules and the grants."""
    before = _rows(old)
    after = _rows(new)
    for name in sorted(before.keys() | after.keys()):
        if name not in after:
            yield PolicyChange("tightens", _TOPIC, f"{name} is no longer pinned")
        elif name not in before:
            pin = after[name].pin
            details = [("now", _place(after[name])), ("columns", ", ".join(pin.columns_by_name))]
            yield PolicyChange("widens", _TOPIC, f"{name} is newly pinned", details)
        else:
            yield from _table_changes(before[name], after[name], new)
    for name in {**old.pack.tools_by_name, **new.pack.tools_by_name}:
        was = old.pack.tools_by_name.get(name)
        now = new.pack.tools_by_name.get(name)
        if isinstance(was, DatabaseTool) and isinstance(now, DatabaseTool):
            yield from _tool_changes(was, now)
        elif isinstance(was, DatabaseTool) and now is None:
            yield PolicyChange("neutral", "tools", f"{name} is no longer declared")
        elif isinstance(now, DatabaseTool) and was is None:
            details = [("does", _does(now))]
            if now.columns:
                details.append(("sets", ", ".join(now.columns)))
            yield PolicyChange("neutral", "tools", f"{name} is declared, as a {now.kind}", details)
        elif isinstance(was, DatabaseTool) or isinstance(now, DatabaseTool):
            yield PolicyChange("widens", "tools", f"{name} goes to another service")


def _rows(policy: Policy) -> dict[str, DatabaseRow]:
    return {row.name: row for row in policy.pack.rows if isinstance(row, DatabaseRow)}


def _place(row: DatabaseRow) -> str:
    kind = "view" if row.pin.is_view else "table"
    return f"the {kind} {row.pin.schema_name}.{row.pin.name} of {row.service}"


def _table_changes(old: DatabaseRow, new: DatabaseRow, policy: Policy) -> Iterator[PolicyChange]:
    name = new.name
    if _place(old) != _place(new):
        details = [("was", _place(old)), ("now", _place(new))]
        yield PolicyChange("widens", _TOPIC, f"{name} stands for another table", details)
    elif old.pin.definition != new.pin.definition:
        yield PolicyChange("widens", _TOPIC, f"the view {name} has another definition")
    compared = ["schema_name", "name", "is_view", "definition", "columns"]
    yield from other_changes(_TOPIC, f"{name}: ", old.pin, new.pin, compared=compared)
    before = old.pin.columns_by_name
    after = new.pin.columns_by_name
    for column in before | after:
        subject = f"the column {name}.{column}"
        if column not in after:
            yield PolicyChange("tightens", _TOPIC, f"{subject} is no longer pinned")
        elif column not in before:
            field_class = policy.fields.by_column.get(f"{name}.{new.columns[column].key}")
            details = [("class", field_class or "none, so whoever reads the row sees it")]
            yield PolicyChange("widens", _TOPIC, f"{subject} is newly pinned", details)
        else:
            prefix = f"{subject}: "
            yield from other_changes(_TOPIC, prefix, before[column], after[column], compared=())


def _tool_changes(old: DatabaseTool, new: DatabaseTool) -> Iterator[PolicyChange]:
    """The model acts on a tool's description, so a new one widens, as with any outside tool."""
    name = new.name
    for what, was, now in (
        (f"what {name} does", _does(old), _does(new)),
        (f"`parameters` of {name}", _parameters(old), _parameters(new)),
        (f"`action` of {name}", old.action, new.action),
        (f"`description` of {name}", old.description, new.description),
    ):
        if was != now:
            yield PolicyChange("widens", "tools", f"{what} changes", [("was", was), ("now", now)])
    for column in sorted({*old.columns} ^ {*new.columns}):
        is_added = column in new.columns
        summary = f"{name} may {'now' if is_added else 'no longer'} set {column}"
        yield PolicyChange(effect_of(widens=is_added), "tools", summary)


def _does(tool: DatabaseTool) -> str:
    if tool.row:
        return f"{tool.operation} one {tool.row.name} of {tool.service}"
    statement = (tool.sql or tool.operation).strip().replace("\n", "\\n")
    return f"on {tool.service}: {statement}"


def _parameters(tool: DatabaseTool) -> str:
    return ", ".join(f"{name}: {kind}" for name, kind in sorted(tool.parameters.items())) or "none"
