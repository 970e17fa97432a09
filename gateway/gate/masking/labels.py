"""Keeps protected values out of the labels of rows."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import Column
from sqlalchemy.sql import visitors

from doorward.gateway.gate.masking.names import HIDDEN, ClassNames
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.audit.labels import Label
from doorward.gateway.policy import Policy
from doorward.tools import RowType

_MAX_READ = 2000
_MAX_LENGTH = 200


def masked_label(policy: Policy, type_name: str, label: Label | None) -> Label | None:
    """The label with each protected value hidden whole. One from a classed field is dropped."""
    if label is None or len(label.text) > _MAX_READ:
        return None
    if is_classed(policy, type_name, label.fields):
        return None
    text = "" if not label.fields and selects_classed(policy, type_name) else label.text
    external_id = label.external_id
    row = _row_type(policy, type_name)
    if row and row.external_id and is_classed(policy, type_name, [row.external_id]):
        external_id = ""
    label = replace(
        label, text=masked_text(policy, text), external_id=masked_text(policy, external_id)
    )
    return label if label.text or label.external_id else None


def masked_text(policy: Policy, text: str) -> str:
    """One printable line, which has not even the last digits of a protected value."""
    masked = str(Masker(policy.fields, show=lambda _: HIDDEN).data(text))
    printable = "".join(letter for letter in " ".join(masked.split()) if letter.isprintable())
    return printable[:_MAX_LENGTH]


def is_classed(policy: Policy, type_name: str, fields: Iterable[str]) -> bool:
    names = ClassNames(policy.fields, ())
    return any(
        f"{type_name}.{name}" in policy.fields.by_column or names.of((name,)) for name in fields
    )


def _row_type(policy: Policy, type_name: str) -> RowType | None:
    return next((row for row in policy.pack.database_rows if row.name == type_name), None)


@lru_cache(maxsize=64)
def selects_classed(policy: Policy, type_name: str) -> bool:
    """Whether a pack builds this type's label from a classed column, of any table."""
    row = _row_type(policy, type_name)
    if row is None or row.names is None:
        return False
    parts = visitors.iterate(row.names.selected_columns[1])
    columns = {base for part in parts if isinstance(part, Column) for base in part.base_columns}
    return any(
        is_classed(policy, other.name, [column.name])
        for other in policy.pack.database_rows
        for column in other.table.c
        if column in columns
    )
