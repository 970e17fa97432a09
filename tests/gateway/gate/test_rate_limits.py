import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest
import redis

from doorward.gateway.gate import rate_windows
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Refusal
from doorward.tools import Principal
from tests.faults.processes import Service
from tests.support import servers


def limits(minute, day, roles="{}"):
    rates = f"messages_per_minute: {minute}, messages_per_day: {day}, calls_per_minute: 2"
    return {"policies/limits.yaml": f"default: {{{rates}}}\nroles: {roles}"}


@pytest.fixture(params=["in process", "in Redis"])
def counted(request):
    if request.param == "in process":
        return {}
    url = request.getfixturevalue("redis_url")
    with redis.from_url(url) as client:
        client.flushall()
    return {"DOORWARD_REDIS_URL": url}


async def burst(office, user, count):
    responses = await asyncio.gather(*(office.send(user, "/help") for _ in range(count)))
    return Counter(response.status_code for response in responses)


async def test_a_limit_is_exact_per_user_and_says_when_to_retry(new_office, counted):
    office = await new_office(
        policy=limits(5, 500, "{BOSS: {messages_per_minute: 7}}"), env=counted
    )
    assert await burst(office, "ann", 50) == {200: 5, 429: 45}
    assert await burst(office, "eve", 10) == {200: 7, 429: 3}
    refused = await office.send("ann", "/help")
    assert 1 <= int(refused.headers["retry-after"]) <= 60
    assert "5 messages per minute" in refused.text
    assert [(await office.call("ann", "list_notes")).status_code for _ in range(3)] == [
        200,
        200,
        429,
    ]


@pytest.mark.parametrize(("demo", "third"), [(True, 200), (False, 429)])
async def test_only_the_demo_has_the_demos_rates(new_office, demo, third):
    policy = limits(5, 500)
    policy["policies/limits.yaml"] += "\ndemo: {calls_per_minute: 3}"
    office = await new_office(policy=policy, demo=demo)
    statuses = [(await office.call("ann", "list_notes")).status_code for _ in range(4)]
    assert statuses == [200, 200, third, 429]


async def test_refusals_cost_no_daily_quota(new_office, counted):
    office = await new_office(policy=limits(5, 7), env=counted)
    assert await burst(office, "ann", 20) == {200: 5, 429: 15}
    looser = await new_office(like=office, policy=limits(100, 7), env=counted)
    assert await burst(looser, "ann", 5) == {200: 2, 429: 3}
    refused = await looser.send("ann", "/help")
    assert int(refused.headers["retry-after"]) > 3600
    assert refused.headers["x-should-retry"] == "false"


async def test_a_spent_day_survives_a_restart_an_empty_redis_and_edits(new_office, counted):
    office = await new_office(policy=limits(100, 3), env=counted)
    assert await burst(office, "ann", 4) == {200: 3, 429: 1}
    for per_day, left in ((3, 0), (2, 0), (5, 2)):
        for url in counted.values():
            with redis.from_url(url) as client:
                client.flushall()
        restarted = await new_office(like=office, policy=limits(100, per_day), env=counted)
        assert (await burst(restarted, "ann", 4))[200] == left


async def test_workers_share_one_day_which_then_ends(new_office):
    office = await new_office(policy=limits(100, 7))
    other = await new_office(like=office, policy=limits(100, 7))
    for _ in range(2):
        bursts = await asyncio.gather(burst(office, "ann", 6), burst(other, "ann", 6))
        assert sum(bursts, Counter()) == {200: 7, 429: 5}
        await office.sql("update doorward_quotas set resets_at = resets_at - 86370")
        refused = await other.send("ann", "/help")
        assert 1 <= int(refused.headers["retry-after"]) <= 30
        await office.sql("update doorward_quotas set resets_at = resets_at - 30")


async def test_an_edit_of_a_minutes_number_keeps_its_count(new_office, counted):
    office = await new_office(policy=limits(3, 500), env=counted)
    assert await burst(office, "ann", 10) == {200: 3, 429: 7}
    for per_minute, left in ((2, 0), (5, 2)):
        edited = await new_office(like=office, policy=limits(per_minute, 500), env=counted)
        edited.gateway.limiter = office.gateway.limiter  # As a reload of the policy keeps it.
        assert (await burst(edited, "ann", 4))[200] == left


async def test_a_frozen_redis_refuses_calls_until_it_is_back(new_office):
    port = servers.free_port()
    with Service(lambda: servers.redis_on(port)) as server:
        office = await new_office(env={"DOORWARD_REDIS_URL": f"redis://127.0.0.1:{port}"})
        assert (await office.http.get("/readyz")).status_code == 200
        server.freeze()
        try:
            frozen = await asyncio.gather(
                office.call("ann", "list_notes"), office.http.get("/readyz")
            )
        finally:
            server.restore()
        assert [response.status_code for response in frozen] == [503, 503]
        assert (await office.call("ann", "list_notes")).status_code == 200


async def test_a_window_of_this_process_ends_after_a_minute(monkeypatch):
    now = [1000]
    monkeypatch.setattr(rate_windows, "time", SimpleNamespace(time=lambda: now[0]))
    windows = rate_windows.InProcessWindows()
    assert [await windows.hit("ann", 2) for _ in range(3)] == [None, None, 1060]
    now[0] = 1059
    assert [await windows.hit(key, 1) for key in ("ann", "ben")] == [1060, None]
    now[0] = 1060
    assert [await windows.hit(key, 1) for key in ("ann", "ben")] == [None, 1119]


async def test_workers_share_the_minutes_count_of_results(new_office, redis_url):
    with redis.from_url(redis_url) as client:
        client.flushall()
    env = {"DOORWARD_REDIS_URL": redis_url}
    first = await new_office(policy=limits(1, 500), env=env)
    second = await new_office(like=first, policy=limits(1, 500), env=env)
    ann = Principal(id=1, org_id=1, name="Ann", email="ann@example.com", assigned_roles=frozenset())
    caller = Caller(ann, first.gateway.policy, "chat", None)
    for number, office in enumerate((first, second, first)):
        await office.gateway.limiter.charge_results(caller, [f"call{number}"])
    with pytest.raises(Refusal, match="3 results per minute"):
        await second.gateway.limiter.charge_results(caller, ["call3"])
