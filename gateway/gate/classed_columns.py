"""Masks the arguments that are written to classed columns, whatever those columns are named."""

from collections.abc import Collection, Mapping
from typing import Any

from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.policy.decision_types import AnyTool
from doorward.gateway.policy.files.fields import HIDDEN, FieldClass, Fields

_SHORTEST_WITH_LAST4 = 8


def classed_arguments(fields: Fields, tool: AnyTool) -> dict[str, str]:
    """The class of each argument that stands for a classed column."""
    columns = traits(tool).columns.items()
    return {
        name: fields.by_column[column] for name, column in columns if column in fields.by_column
    }


def masks_for(
    fields: Fields, tool: AnyTool, values: Mapping[str, Any], hiding: Collection[str] = ()
) -> dict[str, str]:
    """A mask for each classed value. One that the model may read gets none, unless in `hiding`."""
    masks = {}
    for name, class_name in classed_arguments(fields, tool).items():
        field_class = fields.classes[class_name]
        if name in values and (class_name in hiding or not field_class.model_may_read):
            masks[name] = mask_of(field_class, values[name]) or HIDDEN
    return masks


def masks_for_arguments(
    fields: Fields, tool: AnyTool, arguments: Mapping[str, Any], hiding: Collection[str] = ()
) -> dict[str, str]:
    """As `masks_for`, but a null stays, so that a preview shows that it clears its column."""
    given = {name: value for name, value in arguments.items() if value is not None}
    return masks_for(fields, tool, given, hiding)


def mask_of(field_class: FieldClass, value: Any) -> str | None:
    """What a query shows of a classed value, also of a null."""
    text = "" if value is None else str(value)
    return field_class.masked(text[-4:] if len(text) >= _SHORTEST_WITH_LAST4 else "")
