"""Start-up, the memory of one worker, and its memory over many turns."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from statistics import median

from benchmarks import script, stack
from benchmarks.clients import Bare, Native, OpenAI
from benchmarks.results import Row
from benchmarks.turn import learn, tool_names

_CLIENTS = 8
_TURNS = 10


def _chat(server, kinds, tokens, numbers):
    """A conversation for each number. One turn in 10 reads, and one in 49 streams."""

    def converse(number):
        with closing(kinds[number % len(kinds)](server, tokens[number % len(tokens)])) as client:
            for turn in range(number * _TURNS, (number + 1) * _TURNS):
                message = script.message(turn + number, read=turn % _TURNS == 3)
                client.turn(message, stream=turn % 49 == 0)

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(converse, numbers))


def measure(quick, peers):
    rounds, warm, many = (1, 10, 100) if quick else (3, 20, 5000)  # `warm`, `many`: conversations.
    starts = defaultdict(list)
    sizes = defaultdict(list)
    routes = (Native, OpenAI)
    with stack.started() as servers:
        with servers.gateway() as gateway:  # This first start also migrates and seeds.
            tokens = servers.add_users("OWNER", 25)
            seen = learn(servers, gateway, tokens[0])
            _chat(gateway, routes, tokens, range(many // 10))
            early = gateway.memory()
            _chat(gateway, routes, tokens, range(many // 10, many))
            late = gateway.memory()
        sides = {"ours": (servers.gateway, routes)}
        if peers:
            sides["proxy"] = partial(servers.proxy, tool_names(seen)), [partial(Bare, seen)]
            with sides["proxy"][0]():
                pass  # Its files are now cached too.
        for name, (start, kinds) in list(sides.items()) * rounds:
            with start() as server:
                _chat(server, kinds, tokens, range(warm))
                starts[name].append(server.seconds_to_ready)
                sizes[name].append(server.memory() / 1e6)

    for work, unit, found, less in (
        ("Restart to ready, policy unchanged", "s", starts, 5),
        ("One worker's memory", "MB", sizes, 3.5),
    ):
        theirs = median(found["proxy"]) if peers else None
        yield Row(work, unit, median(found["ours"]), "LiteLLM", theirs, less=less)
    work = f"Memory after {many * _TURNS:,} turns"
    against = f"After {many * _TURNS // 10:,}"
    yield Row(work, "MB", late / 1e6, against, early / 1e6, within=1.05)
