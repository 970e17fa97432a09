"""Compares the gateway's rows with PostgreSQL's, where SQL leaves some of their order open."""

import json
import re
from collections import Counter

import asyncpg

_LIMIT = re.compile(r"\b(limit\s+\d+|fetch\s+(first|next)\s+\d*\s*rows?\s+only)\s*$", re.IGNORECASE)
_FLOAT_DIGITS = 6  # What a `real` holds. A sum of floats also depends on the order of its rows.

SAME = "same"
TIED = "tied"


async def compare(oracle, sql, answer):
    """Returns SAME, TIED if only the choice among tied rows differs, or what else differs."""
    sql = sql.strip().removesuffix(";")
    statement = await oracle.prepare(sql)
    expected = _comparable(await statement.fetch())
    columns = statement.get_attributes()
    if len(answer["columns"]) != len(columns):
        return f"{len(answer['columns'])} columns in place of {len(columns)}"
    if len(answer["rows"]) != len(expected):
        cut = ", truncated" if answer["truncated"] else ""
        return f"{len(answer['rows'])} rows{cut} in place of {len(expected)}"
    try:
        rows = await _typed(oracle, answer["rows"], columns)
    except asyncpg.PostgresError as error:
        return f"a value of the wrong type: {error}"
    if rows == expected:
        return SAME
    if await _is_another_right_answer(oracle, sql, rows, expected):
        return SAME if Counter(rows) == Counter(expected) else TIED
    got, wanted = next(pair for pair in zip(rows, expected, strict=True) if pair[0] != pair[1])
    return f"{got} in place of {wanted}"


async def ignore_json_layout(oracle):
    """Makes JSON values that differ only in spaces and the order of keys read the same."""

    def decode(text):
        return json.dumps(json.loads(text, parse_int=float), sort_keys=True)

    for name in ("json", "jsonb"):
        await oracle.set_type_codec(name, schema="pg_catalog", encoder=str, decoder=decode)


async def _typed(oracle, rows, columns):
    """Has PostgreSQL read the gateway's JSON as the types of its own answer."""
    declared = []
    for index, column in enumerate(columns):
        type_name = await oracle.fetchval("SELECT format_type($1, -1)", column.type.oid)
        declared.append(f'"{index}" {type_name}')
    records = json.dumps([dict(enumerate(row)) for row in rows])
    read = f"SELECT * FROM json_to_recordset($1) AS given({', '.join(declared)})"
    return _comparable(await oracle.fetch(read, records))


def _comparable(value):
    if isinstance(value, list | asyncpg.Record):
        return tuple(map(_comparable, value))
    if isinstance(value, float):
        return f"{value:.{_FLOAT_DIGITS}g}"
    return value


async def _is_another_right_answer(oracle, sql, rows, expected):
    """Whether, for every n, the first n rows are among PostgreSQL's first n with their ties."""
    unlimited = _LIMIT.sub("", sql)
    allowed = Counter()
    for count in range(1, len(rows) + 1):
        if count > allowed.total():
            try:
                tied = await oracle.fetch(f"{unlimited}\nFETCH FIRST {count} ROWS WITH TIES")
            except asyncpg.PostgresSyntaxError as error:
                if "without ORDER BY" not in str(error):
                    return False
                tied = await oracle.fetch(unlimited)
            allowed = Counter(_comparable(tied))
        is_last_of_its_ties = count in (allowed.total(), len(expected))
        if is_last_of_its_ties and not Counter(rows[:count]) <= allowed:
            return False
    return True
