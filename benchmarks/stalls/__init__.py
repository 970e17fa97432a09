"""How long the costliest requests delay another user's, and how much memory they take."""

from dataclasses import dataclass
from statistics import median

import click

from benchmarks.results import Row
from benchmarks.stalls import cases, gateway
from benchmarks.stalls.probe import probing

_DELAY = "One request's delay of others"
_MEMORY = "One request's memory"
_DELAY_MS = 100
_MEMORY_MB = 50


@dataclass(frozen=True)
class Cost:
    case: str
    delay_ms: float
    memory_mb: float


def measure(quick, peers):
    with gateway.prepared() as (servers, start_worker):
        with start_worker():  # This first start also migrates and seeds.
            sender, prober = servers.add_users("OWNER", 2)
        mcp_token = servers.token("owner1@bench.example", mcp=True)
        for group, named in cases.by_group().items():
            with start_worker() as worker:
                user = gateway.User(worker, sender, mcp_token)
                cases.warm_up(user)
                other = gateway.User(worker, prober)
                costs = list(_costs(worker, user, other, named, rounds=1 if quick else 3))
            slowest = max(costs, key=lambda cost: cost.delay_ms)
            largest = max(costs, key=lambda cost: cost.memory_mb)
            yield _row(_DELAY, f"{group}, {slowest.case}", "ms", slowest.delay_ms, _DELAY_MS)
            yield _row(_MEMORY, f"{group}, {largest.case}", "MB", largest.memory_mb, _MEMORY_MB)


def _costs(worker, user, other, named, rounds):
    for name, send in named.items():
        delays = []
        growths = []
        for _ in range(rounds):
            with probing(other) as longest_delay:
                before = worker.reset_peak_memory()
                send(user)
                delays.append(longest_delay() * 1e3)
            growths.append(max(worker.peak_memory() - before, 1) / 1e6)
        # Later rounds reuse the memory that the first one took.
        cost = Cost(name, median(delays), max(growths))
        click.echo(f"{cost.delay_ms:6.0f} ms {cost.memory_mb:4.0f} MB  {name}", err=True)
        yield cost


def _row(group, case, unit, found, limit):
    return Row(f"{group}: {case}", unit, found, "The limit", limit, within=1, group=group)
