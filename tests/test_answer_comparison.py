"""The database benchmark accepts another choice among tied rows, and no other difference."""

import asyncpg

from benchmarks.database.comparison import SAME, TIED, compare

SCORES = "select name from (values ('a', 1), ('b', 2), ('c', 2), ('d', 3)) t(name, score)"


async def test_only_tied_rows_may_differ(postgres_server):
    oracle = await asyncpg.connect(f"{postgres_server}/postgres".replace("+asyncpg", ""))

    async def verdict(ending, names):
        answer = {"columns": ["name"], "rows": [[name] for name in names], "truncated": False}
        return await compare(oracle, f"{SCORES} {ending}", answer)

    try:
        assert await verdict("", "dcba") == SAME
        assert await verdict("order by score", "acbd") == SAME
        assert {await verdict("order by score limit 2;", one) for one in ("ab", "ac")} == {
            SAME,
            TIED,
        }
        for ending, names in (
            ("", "abcc"),
            ("", "abc"),
            ("order by score", "abdc"),
            ("order by score limit 2", "ad"),
            ("order by score limit 2", "bc"),
            ("order by score limit 3", "abb"),
        ):
            assert await verdict(ending, names) not in (SAME, TIED), (ending, names)
    finally:
        await oracle.close()
