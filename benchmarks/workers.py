"""Throughput and the 99th percentile of the wait, with one worker and with two."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count, product
from statistics import quantiles

from benchmarks import script, stack
from benchmarks.clients import Native
from benchmarks.results import Row

_CLIENTS = 8
_STEPS = 10
"""How many turns or writes one conversation has."""


def _plain_turn(client, number):
    client.turn(script.message(number, read=False))


def _confirmed_write(client, number):
    command = f'/add_contact_note contact_id="John Smith" text="Call {number} made."'
    client.confirm(command, "Added a note about")


WORK = {"Plain turns": _plain_turn, "Confirmed writes": _confirmed_write}


def run(gateway, tokens, step, numbers):
    """Has one conversation for each user. It returns the seconds of the whole and of each step."""

    def converse(token):
        waits = []
        with closing(Native(gateway, token)) as client:
            for _ in range(_STEPS):
                began = time.perf_counter()
                step(client, next(numbers))
                waits.append(time.perf_counter() - began)
        return waits

    began = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        waits = [wait for waits in pool.map(converse, tokens) for wait in waits]
    return time.perf_counter() - began, waits


def measure(quick, peers):
    rounds = 1 if quick else 5
    seconds = defaultdict(float)
    waits = defaultdict(list)
    with (
        stack.started() as servers,
        servers.gateway() as one,
        servers.gateway(workers=2) as two,
    ):
        tokens = servers.add_users("OWNER", _CLIENTS * (1 if quick else 3))
        converse = partial(run, tokens=tokens, numbers=count())
        for done, work, gateway in product(range(rounds + 1), WORK, (one, two)):
            whole, steps = converse(gateway, step=WORK[work])
            if done:  # The first round warms up.
                seconds[work, gateway] += whole
                waits[work, gateway] += steps

    def rate(key):
        return len(waits[key]) / seconds[key]

    def p99(key):
        return 1000 * quantiles(waits[key], n=100, method="inclusive")[-1]

    for work in WORK:
        for name, unit, figure in (("throughput", "a second", rate), ("p99", "ms", p99)):
            ours = figure((work, two))
            yield Row(f"{work}, two workers: {name}", unit, ours, "One worker", figure((work, one)))
