"""How long to fuzz, and from which seed. `make fuzz` sets both."""

import os
import signal
from contextlib import contextmanager

import hypothesis
import pytest

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))


@contextmanager
def without_hanging():
    """Fails after ten seconds of this process's own CPU, which a loaded machine does not change."""
    earlier = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("It hangs"))
    signal.setitimer(signal.ITIMER_VIRTUAL, 10)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def fuzzed(examples, *strategies):
    slow = [hypothesis.HealthCheck.too_slow]
    settings = hypothesis.settings(max_examples=examples * SCALE, suppress_health_check=slow)
    return lambda test: hypothesis.seed(SEED)(settings(hypothesis.given(*strategies)(test)))
