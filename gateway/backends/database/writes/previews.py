"""The sentences in which a preview shows a write's old and new values, masked."""

from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Any

from doorward.gateway.backends.database.writes.write import Change, RowWrite, Values
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.classed_columns import masks_for, masks_for_arguments
from doorward.gateway.gate.text import notation

_LONGEST_VALUE = 300


def effects(call: ValidCall, write: RowWrite, change: Change) -> Iterator[str]:
    row = f"{write.row.noun} {label(masked_key(call, write.key))}"
    old = _stored(call, change.old)
    if write.tool.operation == "create":
        yield f"Add one {write.row.noun} to {write.tool.service}"
        for name, default in _stored(call, change.defaults).items():
            yield f"Leave {name} at its default, {default}"
    elif write.tool.operation == "update":
        masks = masks_for_arguments(call.caller.policy.fields, call.tool, change.new)
        for name, value in change.new.items():
            new = masks.get(name) or _written(call, name, value)
            yield f"Change {name} of {row} from {old[name]} to {new}"
    else:
        held = "; ".join(f"{name} is {old[name]}" for name in old if name not in write.key)
        yield f"Delete {row}, whose {held}" if held else f"Delete {row}"


def masked_key(call: ValidCall, key: Values) -> Values:
    fields = call.caller.policy.fields
    return {**key, **masks_for(fields, call.tool, key, hiding=fields.classes)}


def label(key: Values) -> str:
    """A row's key, as in "7" or "(7, 2)"."""
    parts = ", ".join(map(str, key.values()))
    return f"({parts})" if len(key) > 1 else parts


def _stored(call: ValidCall, values: Values) -> dict[str, str]:
    """Writes each value that the database holds as the caller may see it."""
    fields = call.caller.policy.fields
    hidden = fields.classes.keys() - call.caller.reveals.keys()
    masks = masks_for(fields, call.tool, values, hidden)
    return {
        name: masks.get(name) or _written(call, name, value, hidden)
        for name, value in values.items()
    }


def _written(call: ValidCall, name: str, value: Any, hiding: Collection[str] = ()) -> str:
    """A value is masked before it is cut, since half of a protected one would not be detected."""
    plain = format(value, "f") if isinstance(value, Decimal) else value
    (masked,) = call.request.conceal({name: plain}, hiding).values()
    text = str(masked) if isinstance(value, Decimal) else notation.inline(masked, None)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}\u2026"
