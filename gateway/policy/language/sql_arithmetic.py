"""Exact arithmetic in SQL. It neither rounds nor overflows, on either database."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import GenericFunction

from doorward.gateway.policy.language.numbers import weighted_sum


class _Sign(GenericFunction[int]):
    """Takes a constant, and then each factor with its value. Constant and factors are text."""

    name = "doorward_sign"
    type = sa.Integer()
    inherit_cache = True


def sign(
    constant: Decimal, terms: Sequence[tuple[Decimal, ColumnElement[Any]]]
) -> ColumnElement[int]:
    """The sign of the constant plus each value times its factor: -1, 0 or 1."""
    arguments: list[ColumnElement[Any]] = [sa.literal(str(constant))]
    for factor, value in terms:
        arguments += [sa.literal(str(factor)), value]
    return _Sign(*arguments)


@compiles(_Sign, "postgresql")
def _on_postgresql(element: _Sign, compiler: Any, **options: Any) -> str:
    # A direct cast would keep only 15 digits of a float.
    constant, *rest = (sa.cast(sa.cast(one, sa.Text), sa.Numeric) for one in element.clauses)
    total: ColumnElement[Any] = constant
    for factor, value in zip(rest[::2], rest[1::2], strict=True):
        total = total + factor * value
    return str(compiler.process(sa.func.sign(total), **options))


def install_on_sqlite(connection: Any) -> None:
    """SQLite has no decimals, so each connection gets the function from Python."""
    connection.create_function(_Sign.name, -1, _on_sqlite, deterministic=True)


def _on_sqlite(constant: str, *rest: Any) -> int | None:
    if not all(isinstance(value, int | float) for value in rest[1::2]):
        return None
    terms = zip(map(Decimal, rest[::2]), rest[1::2], strict=True)
    try:
        return int(weighted_sum(Decimal(constant), terms).compare(0))
    except ArithmeticError:  # Infinity less infinity. An error would reveal the row.
        return None
