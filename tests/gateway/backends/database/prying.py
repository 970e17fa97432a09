"""Generates queries on the twins' schema, with expressions that fail on a hidden row's values."""

from tests.gateway.backends.database.twins import TABLES

_NUMBERS = (
    "{t}.amount",
    "{t}.id",
    "abs({t}.amount)",
    "abs({t}.amount)",
    "100 / {t}.amount",
    "100 % {t}.amount",
    "{t}.amount * 1000000",
    "{t}.amount + 9223372036854775000",
    "cast({t}.amount as integer)",
    "cast({t}.label as integer)",
    "cast({t}.label as numeric)",
    "10 / length({t}.label)",
    "coalesce(nullif({t}.parent_id, 2), abs({t}.amount))",
    "case when {t}.owner = 'bob' then abs({t}.amount) else 1 end",
)
# These fail on rows that the user may see too, so both databases must give the same error.
_ALWAYS_FAILING = ("abs(-9223372036854775807 - 1 + 0 * {t}.id)", "1 / ({t}.id - {t}.id)")
_PROTECTED = ("{t}.salary", "length({t}.ssn)", "cast(substr({t}.ssn, 1, 3) as integer)")
_PLAIN_CONDITIONS = (
    "{t}.id = {n}",
    "{t}.id >= {n}",
    "{t}.id in (1, {n}, 8)",
    "{t}.id between 2 and {n}",
    "{t}.parent_id = {n}",
    "{t}.label = 'secret'",
    "{t}.label is null",
    "{t}.label like 's%'",
    "{t}.owner <> 'ann'",
    "{t}.day > '2025-01-0{n}'",
    "{t}.amount < {n}",
)
# In a shape, `a` and `b` are tables, `x` and `y` numbers, and `p` and `q` conditions on them.
_SHAPES = (
    "select * from {a} a where {p}",
    "select a.id, a.ssn as s, a.salary as t from {a} a where {p}",
    "select {x} from {a} a where {p}",
    "select count(*), sum({x}), min(a.label), max(a.day) from {a} a where {p}",
    "select a.owner, count(distinct a.label) from {a} a group by a.owner having max({x}) > 2",
    "select a.id from {a} a where {p} order by {x} desc, a.id limit 2",
    "select a.id, b.* from {a} a join {b} b on a.id = b.parent_id where {p} and {q}",
    "select a.id, b.id from {a} a left join {b} b on a.id = b.parent_id and {q} where {p}",
    "select a.id, b.id from {a} a full join {b} b on a.id = b.id where {p}",
    "select count(*) from {a} a, {b} b where {x} = {y}",
    "select a.id from {a} a where exists (select 1 from {b} b where b.id = a.id and {q})",
    "select a.id from {a} a where a.id not in (select {y} from {b} b where {q})",
    "select a.id, (select max({y}) from {b} b where b.parent_id = a.id) from {a} a",
    "select * from (select a.id, {x} as n from {a} a) inside where n > 2",
    "with c as (select * from {a}) select a.id from c a where {p}",
    "with {b} as (select * from {a}) select a.id, a.ssn from {b} a where {p}",
    "with recursive r(id) as (select 1 union select a.id from {a} a join r on a.parent_id = r.id "
    "where {p}) select id from r",
    "select a.id, sum({x}) over (partition by a.owner order by a.id) from {a} a where {p}",
    "select a.id, rank() over (order by {x}), count(*) over () from {a} a",
    "select {x} from {a} a where {p} union select {y} from {b} b",
    "select a.id from {a} a except select b.id from {b} b where {q}",
    "select distinct a.label from {a} a where {p}",
)


def draw_query(seeded):
    return seeded.choice(_SHAPES).format(
        a=seeded.choice(TABLES),
        b=seeded.choice(TABLES),
        x=_number(seeded, "a"),
        y=_number(seeded, "b"),
        p=_condition(seeded, "a"),
        q=_condition(seeded, "b"),
    )


def _number(seeded, alias):
    (forms,) = seeded.choices((_NUMBERS, _ALWAYS_FAILING, _PROTECTED), weights=(18, 1, 1))
    return seeded.choice(forms).format(t=alias)


def _condition(seeded, alias):
    plain = seeded.choice(_PLAIN_CONDITIONS).format(t=alias, n=seeded.randint(2, 7))
    failing = f"{_number(seeded, alias)} {seeded.choice(('>', '<>', '<'))} {seeded.randint(1, 5)}"
    forms = (failing, failing, plain, f"{plain} and {failing}", f"not ({failing} or {plain})")
    return seeded.choice(forms)
