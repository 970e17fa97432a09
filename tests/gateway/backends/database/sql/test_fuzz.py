"""Mutates the other tests' queries, word by word, with a fixed seed."""

import random
import re
import sqlite3
from contextlib import closing

import pytest

from doorward.gateway.backends.database.sql.checker import check
from doorward.gateway.infra.errors import Refusal
from tests.gateway.backends.database.sql import test_checker, test_meaning
from tests.gateway.backends.database.sql.shop_catalog import catalog, written
from tests.support.shop import ROWS, SCHEMA

SEEDS = [
    re.findall(r"'[^']*'|\"[^\"]*\"|\w+|[<>=|:!-]+|\S", sql)
    for sql in test_meaning.BOTH
    + test_meaning.SQLITE
    + test_meaning.POSTGRESQL
    + test_checker.STEERED
    if len(sql) < 200
]
NAMES = ["id", "name", "ssn", "phone", "customer", "rep", "payroll", "salary", "x", "1", "4", "*"]
NOISE = ["'", '"', "\\", "/*", "--", ";", "$$", "\0", "é", "{", "@", "?", ":a", "1e", "\n"]


def mutants(count, seed=1):
    chance = random.Random(seed)
    for _ in range(count):
        words = list(chance.choice(SEEDS))
        for _ in range(chance.randint(1, 2)):
            place = chance.randrange(1, len(words) + 1)
            other = chance.choice(SEEDS)
            start = chance.randrange(len(other))
            borrowed = other[start : start + chance.randint(1, 5)]
            if chance.random() < 0.5:
                places = [index for index, word in enumerate(words) if word in NAMES]
                words[chance.choice(places or [0])] = chance.choice(NAMES)
            else:
                new = chance.choice([borrowed, borrowed, [], [chance.choice(NOISE)]])
                words[place : place + chance.randint(0, 2)] = new
        yield " ".join(words)


def accepted(dialect, count, seed=1):
    shop = catalog(dialect)
    for sql in mutants(count, seed):
        try:
            yield sql, check(sql, shop)
        except Refusal:
            continue


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_any_input_is_refused_or_written_as_one_quoted_statement(dialect):
    passed = list(accepted(dialect, 450))
    assert len(passed) > 30
    for sql, checked in passed:
        text = checked.render(table=lambda reference: "", parameter=str)
        unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", text)
        assert not re.search(r"""[;'"$\\]|--|/\*|ssn|payroll|salary|customer""", unquoted), sql


def visible_answer(connection, checked):
    try:
        rows = connection.execute(written(checked)).fetchall()
    except sqlite3.Error as error:
        return str(error)
    visible = [index for index, output in enumerate(checked.outputs) if not output.is_protected]
    return [[row[index] for index in visible] for row in rows]


def test_no_accepted_query_tells_two_sets_of_protected_values_apart():
    with closing(sqlite3.connect(":memory:")) as one, closing(sqlite3.connect(":memory:")) as other:
        one.executescript(SCHEMA + ROWS)
        other.executescript(SCHEMA + ROWS + "update customer set ssn = 9 - id / 2;")
        answered = 0
        for sql, checked in accepted("sqlite", 400, seed=2):
            if "RECURSIVE" in written(checked) or " n " in sql:
                continue  # A mutant may recur for ever.
            answer = visible_answer(one, checked)
            assert answer == visible_answer(other, checked), sql
            answered += isinstance(answer, list)
    assert answered > 30
