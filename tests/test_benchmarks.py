"""The harness still runs against the product. Nothing here judges a time."""

import pytest

from benchmarks import script, stack, turn
from benchmarks.clients import Bare, Native
from benchmarks.processes import Failed
from benchmarks.results import Row, worst_of_each_group
from tests.support import servers


def test_turns_are_checked_and_charged_to_each_server():
    for name in ("postgres", "psql", "redis-server"):
        servers.program(name)
    with stack.started() as started, started.gateway() as gateway:
        tokens, load = started.add_users("OWNER", 1), turn.Load(started)
        seen = turn.learn(started, gateway, tokens[0])
        assert set(seen["results"]) == {tool for tool, _ in script.READS.values()}
        for route in turn.ROUTES.values():
            load.cpu(route, gateway, route, tokens, read=True, stream=True, later=False)
            assert all(spent > 0 for spent in load.medians(route))
        Bare(seen, started.model).turn(load.message(read=True), stream=True)
        with pytest.raises(Failed, match="denied"):
            Native(gateway, tokens[0]).turn(script.UNGRANTED)


@pytest.mark.parametrize(
    ("target", "met", "missed"),
    [({"less": 5}, 2, 2.1), ({"within": 1.5}, 15, 16), ({"plus": 10}, 19, 21)],
)
def test_a_target_is_met_or_missed(target, met, missed):
    assert Row("", "ms", met, "", 10, **target).target.endswith(": met")
    assert Row("", "ms", missed, "", 10, **target).target.endswith(": **missed**")


def test_the_manual_shows_the_worst_row_of_a_group():
    delays = {"Delay: bodies": 5, "Delay: answers": 30, "Delay: replies": 20}
    rows = [Row(work, "ms", ms, "", 10, within=1, group="Delay") for work, ms in delays.items()]
    shown = worst_of_each_group([*rows, Row("Other", "ms", 1), Row("Other", "ms", 2)])
    assert [(row.work, row.ours) for row in shown] == [
        ("Delay, at worst: answers", 30),
        ("Other", 1),
        ("Other", 2),
    ]
