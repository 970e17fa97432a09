"""What the checker refuses, what it says then, and what it reports of a query that passes."""

# ruff: noqa: E501  (one query to a line)

from dataclasses import replace

import pytest

from doorward.gateway.backends.database.sql.catalog import Catalog, CatalogColumn, CatalogTable
from doorward.gateway.backends.database.sql.checker import check
from doorward.gateway.infra.errors import Refusal
from tests.gateway.backends.database.sql.shop_catalog import catalog, lines, refusal, written

NOT_ALLOWED = lines("""
delete from note => exactly one SELECT
explain select 1 => exactly one SELECT
select 1; select 2 => exactly one SELECT
; => exactly one SELECT
select * into copy from rep => INTO is not allowed
select * from rep for update => FOR UPDATE
with gone as (delete from note returning *) select * from gone => only reads
with a as (select 1) insert into note select * from a => only reads
select r.some_function from rep r => no column some_function
select user => no column user
select current_role => no column current_role
select current_user => not allowed
select f.current_setting from unnest(array['role']) f => no column current_setting
select (r).name from rep r => name a column as table.column
select public.lower(name) from rep => without its schema
select * from public.generate_series(1, 2) => a name is expected
select * from invoice_2024 => no table invoice_2024
select * from big_invoice => no table big_invoice
select * from pg_catalog.pg_class => Call describe_tables
select * from information_schema.tables => Call describe_tables
selec * from rep => Did you mean SELECT
select * from only rep => not allowed
select query_to_xml('select 1', true, true, '') => function query_to_xml
select pg_sleep(1) => function pg_sleep
select * from lower('a') => FROM can call only
select 'rep'::regclass => type that is not allowed
select cast(null as payroll) => type that is not allowed
select null::public.text => type that is not allowed
select null::public.text[] => type that is not allowed
select 1 operator(public.+) 2 => not allowed
select ctid from rep => no column ctid
select $1 => takes no parameters
select :a => takes no parameters
select nme from rep => Did you mean name?
select * from custmer => Did you mean customer?
select * from "Customer" => Did you mean customer?
select * from InvoiceLine => Did you mean invoice_line
select rep.id from rep r => It has: r.
select id from rep, customer => ambiguous
select 1 from rep, (select rep.id) t => No table or alias rep
select id + 1 as next from rep where next > 1 => Repeat its expression
select ifnull(id, 0) from rep => Use coalesce
select lowr(name) from rep => Did you mean lower
select id from rep order by 2 => from 1 to 1
select 'a => not closed
select 1 +* from => near line 1
""")
NOT_ALLOWED_ON_SQLITE = lines("""
select 1 where 1 in payroll => IN needs a list
select rowid from rep => no column rowid
select r from rep r => no column r
select * from sqlite_master => Call describe_tables
select * from pragma_table_info('rep') => function pragma_table_info
select load_extension('a') => function load_extension
pragma table_info(rep) => exactly one SELECT
select sum("totl") from invoice => Did you mean total?
select "Some text" from rep => single quotes
select 1 from rep where name = [Ann] => single quotes
select issued::date from invoice => no :: operator
select 1 from invoice where issued > date '2024-01-01' => not valid sqlite SQL
select date_trunc('month', issued) from invoice => Use strftime
""")
STEERED = lines("""
select id from customer where ssn like '5%'
select id from customer where ssn is null
select substr(ssn, 1, 1) from customer
select cast(ssn as integer) from customer
select count(ssn) from customer
select case when id = 1 then ssn end from customer
select id from customer order by ssn
select ssn as x from customer order by x
select * from customer order by 4
select * from customer order by (4)
select * from customer order by - -4
select * from customer order by 4 collate nocase
select ssn from customer group by 1
select ssn as x from customer group by x
select id from customer group by id having max(ssn) > '5'
select rank() over (order by ssn) from customer
select rank() over w from customer window w as (partition by ssn)
select count(*) filter (where ssn > '5') from customer
select string_agg(name, ',' order by ssn) from customer
select 1 from customer a join customer b on a.ssn = b.ssn
select 1 from customer a join customer b using (ssn)
select 1 from customer natural join (select '536-90-4417' as ssn) guess
select distinct ssn from customer
select distinct * from customer
select ssn from customer union select ssn from customer
select ssn from customer intersect select '536-90-4417'
select '536-90-4417' except select ssn from customer
select name from customer union all select ssn from customer
select ssn from customer union all select ssn from customer order by 1
select x from (select ssn as x from customer) t where x > '5'
with t(x) as (select (ssn) from customer) select length(x) from t
select 1 from (select (select ssn from customer) as x) t where x > '5'
select 1 where '536-90-4417' in (select ssn from customer)
select 1 from customer c where exists (select 1 where c.ssn > '5')
select 1 from customer, json_each(ssn)
select 1 limit (select ssn from customer)
select (values (ssn)) from customer
with recursive t(x) as (select '' union all select ssn from customer, t where x < '5') select 1 from t
with recursive t(x) as (select ssn from customer union all select x from t where x < '5') select 1 from t
""")
STEERED_ON = {
    "postgresql": lines("""
select distinct on (ssn) id from customer
select distinct on (1) ssn from customer
select ssn from customer group by rollup ((1))
select d::int from customer t(a, b, c, d)
select array(select ssn from customer)
select 1 from customer c, lateral (select c.ssn as x) t where x > '5'
(select ssn from customer) order by 1
"""),
    "sqlite": ["select ssn as x from customer where x > '5'"],
}


@pytest.mark.parametrize(
    ("dialect", "cases"), [("postgresql", NOT_ALLOWED), ("sqlite", NOT_ALLOWED_ON_SQLITE)]
)
def test_sql_outside_the_allowlist_is_refused_with_advice(dialect, cases):
    for case in cases:
        sql, advice = case.split(" => ")
        assert advice in refusal(sql, dialect), sql


@pytest.mark.parametrize("dialect", STEERED_ON)
def test_a_protected_column_cannot_steer_the_answer(dialect):
    for sql in STEERED + STEERED_ON[dialect]:
        assert "ssn is protected" in refusal(sql, dialect), sql


@pytest.mark.parametrize(
    "sql",
    [
        "select ssn as x from customer",
        "select d from customer t(a, b, c, d)",
        "with t as (select * from customer) select (u.ssn) from (select t.* from t) u",
        "select (select ssn from customer where id = 1)",
        "select ssn from customer union all select ssn from customer",
    ],
)
def test_a_bare_protected_column_carries_its_class(sql):
    (output,) = check(sql, catalog("postgresql")).outputs
    assert output.data_class == "ssn"
    assert output.is_protected


@pytest.mark.parametrize("value", ["t", "t::text", "row_to_json(t.*)"])
def test_a_whole_row_holds_no_protected_value(value):
    checked = check(f"select {value} from customer t", catalog("postgresql"))
    assert checked.references[0].columns == {"id", "name", "phone", "rep_id"}
    assert """'[protected]' AS "ssn\"""" in written(checked)


def test_grouping_by_the_key_does_not_group_by_a_protected_column():
    checked = check("select name, ssn from customer c group by id", catalog("postgresql"))
    assert written(checked).endswith('GROUP BY "c"."id", "c"."name"')


def test_sqlite_cannot_read_true_as_a_protected_column():
    checked = check("""select ssn as "true" from customer where true > '5'""", catalog("sqlite"))
    assert 'AS "true"' not in written(checked)


def test_a_table_out_of_reach_is_refused_as_one_that_does_not_exist():
    assert refusal("select * from payroll") == refusal("select * from zzz").replace(
        "zzz", "payroll"
    )


def test_a_cte_never_takes_the_name_of_a_table():
    checked = check("with payroll as (select id from rep) table payroll", catalog("postgresql"))
    assert checked.tables == ("Rep",)
    assert written(checked).startswith('WITH "with payroll_query" AS')


def test_a_name_in_two_schemas_needs_its_schema():
    sales = CatalogTable("SalesOrder", "sales", "Order", (CatalogColumn("Id"),))
    both = Catalog("postgresql", (sales, replace(sales, row_type="OldOrder", schema="old")))
    assert check('select "Id" from old."Order"', both).tables == ("OldOrder",)
    assert check('select * from "Order"', replace(both, tables=(sales,))).tables == ("SalesOrder",)
    with pytest.raises(Refusal, match=r'sales\."Order" or old\."Order"'):
        check('select * from "Order"', both)


def test_a_backslash_ends_no_string_whatever_the_servers_setting():
    checked = check(r"select 'a\' as a, '--' as b /* note */", catalog("postgresql"))
    assert written(checked) == r"""SELECT E'a\\' AS "a", '--' AS "b" """.strip()


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_the_classed_columns_that_a_query_reads_are_noted(dialect):
    sql = "select 'Ann' || 77, ssn from customer where phone = '555' and id > 42 order by 1 -- Bob"
    checked = check(sql, catalog(dialect))
    assert checked.classed_columns == ("Customer.phone", "Customer.ssn")


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_a_named_query_can_use_only_its_declared_parameters(dialect):
    sql = "select ':id' from rep where id = :id or name = :from limit :limit"
    checked = check(sql, catalog(dialect), ["id", "from", "limit"])
    text = checked.render(table=lambda reference: "", parameter="<{}>".format)
    assert text.startswith("SELECT ':id'")
    assert text.endswith('= <id> OR "rep"."name" = <from> LIMIT <limit>')
    assert ":from is not declared" in refusal(sql, dialect, ["id"])


@pytest.mark.parametrize(
    ("sql", "limit"),
    [
        ("select " + "1, " * 7000 + "1", "longer than"),
        ("select " + "(" * 25 + "1" + ")" * 25, "levels of parentheses"),
        ("select " + "not " * 2000 + "true", "nests too deeply"),
        ("select 1 from rep" + " join rep" * 40, "nests too deeply"),
        ("select 1 from rep" + ", rep" * 200, "more than 200 tables"),
        ("select *" + ", *" * 600 + " from rep", "columns"),
        ("select id from rep order by id" + ", id" * 500, "more than 500 keys"),
        ("select '\0'", "not text"),
        ("select '\ud800'", "not text"),
    ],
    ids=range(9),
)
def test_input_past_a_limit_is_refused(sql, limit):
    assert limit in refusal(sql)


def test_long_but_ordinary_input_passes():
    chain = " or ".join(f"id = {number}" for number in range(1000))
    nested = "select * from (" * 20 + "select id from rep" + ") t" * 20
    for sql in (f"select id from rep where {chain}", nested, "\ufeffselect id\r\nfrom rep;\r\n"):
        assert check(sql, catalog("postgresql")).tables == ("Rep",)
