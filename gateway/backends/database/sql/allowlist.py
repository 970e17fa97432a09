"""The functions and cast types that a model's SQL may use.

Each function computes on its arguments alone, or reads the clock or a random number. None reads a
table, a file, a setting or the catalog, and none runs text as SQL.
"""

import re

from doorward.gateway.backends.database.sql.catalog import Catalog, Dialect
from doorward.gateway.backends.database.sql.refusals import did_you_mean, invalid, shown


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


POSTGRESQL_AGGREGATES = _words("""
    count sum avg min max array_agg string_agg bool_and bool_or every bit_and bit_or bit_xor
    any_value json_agg jsonb_agg json_object_agg jsonb_object_agg range_agg stddev stddev_pop
    stddev_samp variance var_pop var_samp corr covar_pop covar_samp regr_avgx regr_avgy
    regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy mode percentile_cont
    percentile_disc
""")
_COMMON = _words("""
    count sum avg min max string_agg row_number rank dense_rank percent_rank cume_dist ntile lag
    lead first_value last_value nth_value coalesce nullif
    abs ceil ceiling floor round trunc sign mod pow power sqrt exp ln log log10 pi degrees
    radians sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh random
    lower upper length octet_length substr substring trim ltrim rtrim replace concat concat_ws
    format json_array_length json_object
""")
_POSTGRESQL = _words("""
    greatest least grouping array row all some num_nulls num_nonnulls cbrt div gcd lcm cot
    factorial scale trim_scale width_bucket
    ascii chr btrim bit_length char_length character_length initcap left right lpad rpad md5
    sha256 overlay position strpos repeat reverse split_part starts_with translate to_hex encode
    decode convert_to convert_from quote_literal quote_ident regexp_count regexp_instr
    regexp_like regexp_match regexp_replace regexp_substr regexp_split_to_array to_tsvector
    to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_rank ts_rank_cd
    ts_headline pg_size_pretty
    now age date date_bin date_part date_trunc extract isfinite justify_days justify_hours
    justify_interval make_date make_interval make_time make_timestamp make_timestamptz timezone
    to_char to_date to_number to_timestamp current_time current_timestamp localtime
    localtimestamp clock_timestamp statement_timestamp transaction_timestamp
    array_append array_cat array_dims array_length array_lower array_ndims array_position
    array_positions array_prepend array_remove array_replace array_to_string array_upper
    cardinality string_to_array trim_array daterange int4range int8range numrange tsrange
    tstzrange isempty lower_inc lower_inf upper_inc upper_inf host masklen network family
    to_json to_jsonb row_to_json array_to_json json_build_array json_build_object
    json_extract_path json_extract_path_text json_strip_nulls json_typeof jsonb_array_length
    jsonb_build_array jsonb_build_object jsonb_exists jsonb_extract_path jsonb_extract_path_text
    jsonb_insert jsonb_object jsonb_path_exists jsonb_path_match jsonb_path_query_array
    jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof
""")
_SQLITE = _words("""
    total group_concat ifnull iif typeof log2 char unicode hex unhex instr printf quote like
    glob date time datetime julianday strftime unixepoch timediff
    json json_array json_extract json_group_array json_group_object json_insert json_patch
    json_quote json_remove json_replace json_set json_type json_valid
""")

_JSON_WALK = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
TABLE_FUNCTIONS: dict[Dialect, dict[str, tuple[str, ...]]] = {
    "postgresql": {
        "generate_series": (),
        "generate_subscripts": (),
        "unnest": (),
        "string_to_table": (),
        "regexp_matches": (),
        "regexp_split_to_table": (),
        "json_object_keys": (),
        "jsonb_object_keys": (),
        "jsonb_path_query": (),
        "json_array_elements": ("value",),
        "json_array_elements_text": ("value",),
        "jsonb_array_elements": ("value",),
        "jsonb_array_elements_text": ("value",),
        "json_each": ("key", "value"),
        "json_each_text": ("key", "value"),
        "jsonb_each": ("key", "value"),
        "jsonb_each_text": ("key", "value"),
    },
    "sqlite": {"json_each": _JSON_WALK, "json_tree": _JSON_WALK},
}
"""The functions that FROM may call, with the names of their columns if they give them any."""

FUNCTIONS: dict[Dialect, frozenset[str]] = {
    "postgresql": _COMMON.union(_POSTGRESQL, POSTGRESQL_AGGREGATES, TABLE_FUNCTIONS["postgresql"]),
    "sqlite": _COMMON.union(_SQLITE, TABLE_FUNCTIONS["sqlite"]),
}

_INSTEAD: dict[Dialect, dict[str, str]] = {
    "postgresql": {
        "ifnull isnull nvl": "coalesce(a, b)",
        "if iif": "CASE WHEN",
        "group_concat listagg": "string_agg(x, ', ')",
        "strftime date_format": "to_char(x, 'YYYY-MM-DD')",
        "year month day quarter": "extract(year from x)",
        "datediff date_diff julianday timestampdiff": "a - b, or age(a, b)",
        "dateadd date_add date_sub": "x + interval '1 day'",
        "getdate curdate datetime": "now() or current_date",
        "instr charindex locate": "strpos(text, part)",
        "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY x)",
    },
    "sqlite": {
        "isnull nvl": "coalesce(a, b)",
        "extract date_part date_trunc to_char date_format year month day": "strftime('%Y-%m', x)",
        "age datediff date_diff": "julianday(a) - julianday(b)",
        "dateadd date_add date_sub": "date(x, '+1 day')",
        "now getdate curdate": "datetime('now')",
        "greatest least": "max(a, b) or min(a, b)",
        "left right": "substr(x, start, length)",
        "position strpos": "instr(text, part)",
        "array_agg": "json_group_array(x)",
        "generate_series": "WITH RECURSIVE",
    },
}
"""What to write for functions of other databases."""

TYPE_NAMES = {
    "smallint": "int2",
    "int": "int4",
    "integer": "int4",
    "bigint": "int8",
    "real": "float4",
    "float": "float8",
    "double precision": "float8",
    "decimal": "numeric",
    "dec": "numeric",
    "boolean": "bool",
    "char": "bpchar",
    "character": "bpchar",
    "character varying": "varchar",
    "time with time zone": "timetz",
    "time without time zone": "time",
    "timestamp with time zone": "timestamptz",
    "timestamp without time zone": "timestamp",
}
"""PostgreSQL's own names for the standard's types."""

_TYPES = _words("""
    text date interval uuid json jsonb jsonpath bytea money bit inet cidr tsvector tsquery
    daterange int4range int8range numrange tsrange tstzrange blob double datetime
""")


def check_function(name: str, dialect: Dialect) -> None:
    if name in FUNCTIONS[dialect]:
        return
    advice = did_you_mean(name, FUNCTIONS[dialect])
    for names, replacement in _INSTEAD[dialect].items():
        if name in names.split():
            advice = f" Use {replacement}."
    advice = advice or " Use built-in text, number, date, JSON, aggregate or window functions."
    raise invalid(
        f"The function {shown(name)} is not available on this {dialect} database.{advice}"
    )


def base_type(written: str) -> str:
    """PostgreSQL's name for a type, without its schema, precision or array brackets."""
    name = re.sub(r" \( \d{1,8}( , \d{1,4})? \)|( \[ \])+$", "", written)
    return TYPE_NAMES.get(name, name.rpartition(" . ")[2])


def written_type(words: str, catalog: Catalog) -> str:
    """The SQL for a cast's type, which is built in or is the enum of a column in the catalog.

    A domain is neither, since a cast to it runs its checks, which may call any function.
    """
    name = base_type(words)
    if "." not in words and (name in _TYPES or name in TYPE_NAMES.values()):
        return words
    wanted = words.replace(" . ", ".").removesuffix(" [ ]")
    enums = {column.type for table in catalog.tables for column in table.columns if column.is_enum}
    named = [enum for enum in enums if f".{enum}".replace('"', "").lower().endswith(f".{wanted}")]
    if len(named) != 1:
        raise invalid(
            "A cast names a type that is not allowed. Cast to a built-in type such as text,"
            " integer, numeric or date, or to a column's type as describe_tables gives it."
        )
    return f"{named[0]}[]" if words.endswith("]") else named[0]
