"""Another user's requests, timed in a process of their own while a costly one runs."""

import multiprocessing
import time
from contextlib import contextmanager
from statistics import median

_PAUSE = 0.005
_IDLE_REQUESTS = 20


@contextmanager
def probing(user):
    """Gives a function that ends the probe, and returns the longest delay in seconds."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_probe, args=(user, theirs), daemon=True)
    process.start()
    theirs.close()

    def longest_delay():
        ours.send("stop")
        return ours.recv()

    try:
        ours.recv()
        yield longest_delay
    finally:
        process.kill()
        process.join()


def _probe(user, pipe):
    usual = median(_timed(user) for _ in range(_IDLE_REQUESTS))
    pipe.send("ready")
    longest = usual
    while not pipe.poll(_PAUSE):
        longest = max(longest, _timed(user))
    pipe.send(longest - usual)


def _timed(user):
    """A read through the whole gate: token, rate, policy, a query and the audit record."""
    began = time.perf_counter()
    user.tool("get_all_properties", {"limit": 1})
    return time.perf_counter() - began
