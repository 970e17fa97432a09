"""The written SQL gives the rows and the column names that the model's own SQL would."""

# ruff: noqa: E501  (one query to a line)

import sqlite3
from contextlib import closing

import asyncpg
from sqlalchemy import make_url

from doorward.gateway.backends.database.sql.checker import check
from tests.gateway.backends.database.sql.shop_catalog import catalog, lines, written

BOTH = lines(r"""
select * from customer order by id;
SELECT Customer.NAME, "id" FROM CUSTOMER /* a comment */ ORDER BY 2 DESC -- another
select c.*, r.name from customer c left join rep r on r.id = c.rep_id order by c.id
select name, phone from customer order by phone, id
select name from customer order by phone desc, id
select name from customer order by phone nulls first, rep_id desc nulls last, id
select name from customer order by phone desc nulls first, rep_id nulls last, id
select cast(3 as numeric) / 2, 7 / 2, 7 % 2, 7.0 / 2, - -1, 2 - -1, 1e2, .5, 1 << 2, ~5 & 3 | 8
select cast(total as integer), cast(total as text), cast(id as varchar(3)), cast(id as real) from invoice order by invoice.id
select 'it''s', 'a\', '\n', '--', '/*', '%s', ':a', '$1', '?', 'é' || '"'
select name, ssn, count(*) from customer c join invoice i on i.customer_id = c.id group by c.id order by c.id
select product, sum(quantity) from invoice_line group by invoice_id, line order by invoice_id, line
select c.id, upper(name) from customer c group by 1 having length(name) > 4 order by phone, 1
select rep_id as r, count(*) n from customer group by r order by n desc, r
select -id as id from customer order by id
select id % 2 as id, count(*) from customer group by id order by 1
with customer as (select 7 as id) select * from customer
with rep(a, b) as (select id, name from customer) select b from rep where a > 1 order by a
with a as (select id from rep), b as materialized (select * from a) select * from a, b order by 1, 2
select (with rep as (select 9 id) select id from rep) x, id from rep order by id
with recursive n(i) as (select 1 union all select i + 1 from n where i < 4) select * from n
with recursive n(i) as (values (1) union select i + 1 from n where i < 4) select sum(i) from n
select * from invoice join note using (customer_id) order by 1, 2, 3
select * from invoice natural join note order by 1
select * from visit natural join rep order by 1, 2, 3
select customer_id, v.customer_id from invoice full join visit v using (customer_id) order by 1, 2
select customer_id from visit right join invoice using (customer_id) join note using (customer_id) order by 1
select r.id, n.body from rep r left join (customer c join note n on n.customer_id = c.id) on c.rep_id = r.id order by 1
select count(*) from rep, customer cross join note inner join visit on visit.customer_id = note.customer_id
select * from (values (1, 'a'), (2, 'b')) as v order by 1
values (1, 2), (3, 4)
select id from rep union select id from customer except select 3 order by id desc limit 2 offset 1
select id from rep union all select id from customer intersect select 1 order by 1
select id, ssn from customer union all select id + 9, ssn from customer order by 1
select name from customer c where exists (select * from customer where id = c.id + 1) order by 1
select name from rep where id in (select rep_id from customer where name like 'A%') or id not in (1, 2)
select (select ssn from customer where id = i.customer_id) as s from invoice i order by id
select id from customer where id > (select 1) order by 1 desc limit 2
select id not between 2 and 3, phone is not null, not id = 1 and id < 3, (id = 1) is not true, name not like 'a!%' escape '!' from customer order by id
select id is distinct from rep_id, case id when 1 then 'a' else 'b' end, case when id > 1 then 1 end from customer order by id
select id, sum(total) over (order by id rows between 1 preceding and current row), rank() over w, lag(id, 1, 0) over (w) from invoice window w as (partition by customer_id order by id) order by id
select sum(id) over (), sum(id) over (order by id rows 1 preceding), sum(id) over (order by id groups between current row and unbounded following exclude current row) from invoice order by id
select count(*) filter (where total > 50), count(distinct customer_id), round(avg(total), 1), max(issued) from invoice
select coalesce(phone, ''), nullif(id, 1), substr(name, 2, 2), substring(name, 2), trim(name, 'A'), trim(name), log(100), abs(-id), replace(name, 'c', 'k') from customer order by id
select distinct customer_id from invoice where (customer_id, id) > (1, 1) order by customer_id
select id as "Mixed ""Case", id as date, current_date > '2020-01-01' from rep where true order by id
""")

POSTGRESQL = lines(r"""
select to_char(issued, 'FMMonth DDth, YYYY "at" HH24:MI %d Q IW'), to_char(total, '999D9'), to_date('01 Feb 24', 'DD Mon YY') from invoice order by id
select issued + 1, issued - date '2024-01-01', issued + interval '1 month 2 days', issued - interval '2' year, interval '1 day' * id, interval '1-2' year to month from invoice order by id
select extract(year from issued), extract(isodow from issued), extract('month' from issued), date_part('day', issued), date_trunc('week', issued)::date, age(issued, '2020-01-01'), date(issued), make_interval(days => id) from invoice order by id
select timestamp '2024-01-01 10:00' at time zone 'Asia/Tokyo', timestamp with time zone '2024-01-01 10:00+02', '1'::double precision, 1::float, 1.55::decimal(3, 1), '{1}'::int[], 'ab'::char, '1 day'::interval, 1::bigint, 't'::boolean, '10:00'::time(0), json '1'
select substring(name from 2 for 2), substring(name from '[a-c]+'), position('c' in name), trim(leading 'A' from name), trim(both from name), overlay(name placing 'x' from 2), left(name, 1), concat(name, phone), format('%s!', name), split_part(phone, '-', 2) from customer order by id
select name ilike 'a%', name ~ '^A', name !~* 'b', name not similar to 'A%', name like any (array['A%']), id = any('{1,2}'), id <> all(array[1]), id > all(select id from rep), id = any(select id from rep), 2 ^ id, name collate "C" from customer order by id
select E'a\n\'\\', $$a'b\$$, $x$ $$ $x$, x'1f', b'01'
select (array[1, 2, 3])[2], (array[1, 2, 3])[2:3], (array[[1, 2], [3, 4]])[2][1], array(select id from rep order by 1), array[1] && array[1], array[1] @> array[2], cardinality(array[1]), array[]::text[], row(1, 2)::text
select j -> 'a' ->> 0, j #>> '{a,1}', j ? 'a', j @> '{}', j - 'a', (j -> 'a' -> -1)::int, j ->> 'b.c', jsonb_build_object('k', j) from (select '{"a": [1, 2], "b.c": 3}'::jsonb) t(j)
select string_agg(distinct name, ', ' order by name desc), array_agg(id order by id desc), percentile_cont(0.5) within group (order by id), bool_or(id > 1), json_agg(name order by id), mode() within group (order by rep_id) from customer
select distinct on (customer_id) customer_id, total from invoice order by customer_id, total desc
select distinct on (r) rep_id r, ssn from customer order by r, id
select customer_id, issued, grouping(issued), count(*) from invoice group by grouping sets ((customer_id), (customer_id, issued), ()) order by 1, 2, 3
select id, name, phone from customer group by id, rollup (name) order by 1, 2
select customer_id c, count(*) from invoice group by cube (c) order by 1
select g, g.g from generate_series(1, 3) g
select d::date from generate_series(date '2024-01-01', date '2024-03-01', '1 month') as s(d)
select * from unnest(array[1, 2], array['a']) with ordinality
select generate_series(1, 2), * from unnest(array['a']) with ordinality u(x, n), jsonb_each_text('{"a": 1}'), jsonb_array_elements('[1]') e
select r.name, t.* from rep r left join lateral (select name from customer where rep_id = r.id order by id limit 1) t on true, lateral generate_series(1, r.id) order by 1
select * from customer t(a, b, c, d) order by a
select * from (select * from rep a, rep b) t order by 1, 4
select r::text, row_to_json(r), to_jsonb(r.*) from rep r order by id
select row_to_json(t) from (select id as "An id", name from rep) t order by "An id"
select row_to_json(r)::text, count(*) from rep r group by id order by id
select r.id, count(c) from rep r left join customer c on c.id = r.id + 3 or c.id = r.id * 9 or c.id = 4 / r.id + 9 group by r.id order by 1
with customer as (select * from customer where id > 2) select public.rep.name, c.id from public.rep, customer c order by 1, 2
(select id from rep order by id limit 1) union all (select id from customer order by id desc limit 1) order by id
(select id from rep) order by id desc limit 1
select id from customer order by rep_id, id offset 1 rows fetch first 2 rows with ties
select id from customer order by id limit all
select id > some(select id from rep), exists (select from note where customer_id = c.id), pg_size_pretty(id * 5000::bigint) from customer c order by id
select (select max(id) from rep), exists (select 1), case when true then 1 else id end, id::text, (id), 1 in (values (1)) from rep order by rep.id
select count(*) from rep, invoice join note using (id)
select to_tsvector('english', body) @@ plainto_tsquery('merger'), (date '2024-01-01', date '2024-02-01') overlaps (date '2024-01-15', date '2024-03-01') from note order by id
""")

SQLITE = lines(r"""
select strftime('%Y-%m %j', issued), date(issued, '+1 month'), julianday(issued) - julianday('2024-01-01'), datetime(issued), cast(issued as date), cast('1.5' as decimal) from invoice order by id
select id, case when id > 1 then "big" else "small" end, name || " " || id from customer where name = "Acme" or name in ("Dune", "") or "name" like "B%" order by id
select strftime("%Y", issued) from invoice order by id
select [name], `id`, "PHONE" from "CUSTOMER" order by name collate nocase desc limit 1, 2
select id * 2 as twice from customer where twice * 3 > 6 order by -twice limit -1
select rep_id, count(*) n, group_concat(name, '|'), total(id) from customer group by rep_id having n > 1
select iif(id > 1, 'a', 'b'), ifnull(phone, 0), max(id, 2), instr(name, 'c'), printf('%05d', id), name glob 'A*', phone is 1, phone not null, typeof(+id), x'41', 0x10 from customer order by id
select '{"a": [1]}' -> '$.a', '{"a": [1]}' ->> 'a', '[4]' ->> 0, json_extract('{"a": "x"}', '$.a'), json_object('a', 1), 2 * 3 || 4
select r.id, j.value, key from rep r, json_each('[1, 2]') j order by 1, 2
with n(i) as (select 1 union all select i + 1 from n where i < 3 union all select i + 9 from n where i < 2) select * from n order by i
select name, max(id) from main.customer
select id = 2 not in (0), id = 2 not between 1 and 3 from rep order by id
select r.name from rep r union select name from customer order by r.name collate nocase
""")


async def answer(url, sql):
    """The column names and the rows."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(make_url(url).database)) as connection:
            cursor = connection.execute(sql)
            return [column[0] for column in cursor.description], cursor.fetchall()
    connection = await asyncpg.connect(url.replace("+asyncpg", ""))
    try:
        statement = await connection.prepare(sql)
        names = [attribute.name for attribute in statement.get_attributes()]
        return names, [tuple(row) for row in await statement.fetch()]
    finally:
        await connection.close()


async def test_the_written_sql_gives_the_same_answer(shop_url, backend):
    for sql in BOTH + (SQLITE if backend == "sqlite" else POSTGRESQL):
        names, rows = await answer(shop_url, sql)
        checked = check(sql, catalog(backend))
        _, our_rows = await answer(shop_url, written(checked))
        assert repr(our_rows) == repr(rows), sql
        assert [output.name for output in checked.outputs] == names, sql
