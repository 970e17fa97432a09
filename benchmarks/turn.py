"""CPU per turn, and the wait for the first streamed word."""

import os
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import count, product
from statistics import median

import click

from benchmarks import script, stack
from benchmarks.clients import Bare, Client, Messages, Native, OpenAI, Responses, RunsTool
from benchmarks.processes import Failed, expect
from benchmarks.results import Row, figure

CLIENTS = 4
LATER_TURNS = 5
CASES = {  # The work, whether it reads, whether it streams, and the target.
    "plain": ("One model call, plain", False, False, 7),
    "streamed": ("One model call, streamed", False, True, 12),
    "read": ("A read tool, plain", True, False, 6),
    "read-streamed": ("A read tool, streamed", True, True, 6),
}
ROUTES = {"native": Native, "OpenAI": OpenAI, "Responses": Responses, "Messages": Messages}
_OUR_CLIENTS = (*ROUTES.values(), RunsTool)
_HELD_TO_CHAT_COMPLETIONS = ("Responses", "Messages")
EXTRAS = ("client-call", "first-turn", "first-word")


def learn(servers, gateway, token):
    """The prompt, tools and tool results that the gateway sends the model."""
    with closing(Native(gateway, token)) as client:
        for number in range(len(script.READS)):
            client.turn(script.message(number, read=True))
    with closing(Client(servers.model)) as client:
        return client.json("/")


def tool_names(seen):
    offered = [tool["function"]["name"] for tool in seen["tools"]]
    return list(dict.fromkeys([*offered, *seen["results"]]))


def _expect_guardrail(client):
    with closing(client):
        try:
            client.turn(script.UNGRANTED)
        except Failed as refusal:
            if "denied" in refusal.message:
                return
            raise
    raise Failed("The proxy's guardrail let an ungranted call through.")


class Load:
    def __init__(self, servers):
        self._servers = servers
        self._numbers = count()
        self.profiled = None
        self.samples = defaultdict(list)
        self.turns = Counter()

    def message(self, read=False):
        return script.message(next(self._numbers), read=read)

    def cpu(self, key, server, kind, tokens, *, read=False, stream=False, later=True):
        """Runs one conversation for each user, and records the milliseconds of CPU per turn."""
        watched = (server, self._servers.postgres, self._servers.redis)
        turns = LATER_TURNS if later else 1
        clients = [kind(server, token) for token in tokens]
        scripts = [[self.message(read) for _ in range(turns)] for _ in clients]

        def converse(client, messages):
            with closing(client):
                for message in messages:
                    client.turn(message, stream)

        for client in clients if later else ():
            with closing(client):
                if kind in _OUR_CLIENTS:  # The greeting caches a snapshot for the round.
                    client.json("/api/v1/chatbot/greeting")
                client.turn(self.message())
        self._settle(server, signal.SIGUSR1)
        before = [one.cpu() for one in watched]
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(converse, clients, scripts))
        self._settle(server, signal.SIGUSR2)
        spent = [one.cpu() - then for one, then in zip(watched, before, strict=True)]
        self.turns[server] += turns * len(clients)
        self.samples[key].append([1000 * s / (turns * len(clients)) for s in spent])

    def first_word(self, key, server, kind, token):
        with closing(kind(server, token)) as client:
            client.turn(self.message())
            for _ in range(LATER_TURNS):
                client.turn(self.message(), stream=True)
                self.samples[key].append([1000 * client.first_word])

    def medians(self, key):
        return [median(column) for column in zip(*self.samples[key], strict=True)] or [None]

    def _settle(self, server, sign):
        """Work that a server does after it answers belongs to that turn."""
        time.sleep(0.05)
        if server is self.profiled:
            os.kill(server.pid, sign)


def measure(quick, peers, cases=(), routes=(), profile=None, rounds=None):
    rounds = rounds or (3 if quick else 5)
    users = 4 if quick else 8
    cases = cases or (*CASES, *EXTRAS)
    routes = routes or tuple(ROUTES)
    with stack.started() as servers, ExitStack() as exits:
        servers.add_client_tools(script.CLIENT_PINS)
        gateway = exits.enter_context(servers.gateway(profile=profile))
        click.echo(f"The gateway's worker is process {gateway.pid}.", err=True)
        tokens = servers.add_users("OWNER", users * (rounds + 2))
        regulars = tokens[:users]
        newcomers = iter(tokens[users:])
        seen = learn(servers, gateway, tokens[0])
        click.echo(f"Its users are offered {len(seen['tools'])} tools.", err=True)
        sides = [(route, gateway, ROUTES[route]) for route in routes]
        bare = partial(Bare, seen)
        if peers:
            proxy = exits.enter_context(servers.proxy(tool_names(seen)))
            _expect_guardrail(bare(proxy, tokens[0]))
            sides.append(("proxy", proxy, bare))

        def one_round(load):
            sides.append(sides.pop(0))
            for case, (side, server, kind) in product(cases, sides):
                if case in CASES:
                    _, read, stream, _ = CASES[case]
                    load.cpu((case, side), server, kind, regulars, read=read, stream=stream)
                elif case == "first-word":
                    load.first_word((case, side), server, kind, regulars[0])
                elif case == "client-call" and side == routes[0]:
                    load.cpu(case, server, RunsTool, regulars)
                elif side == routes[0]:
                    fresh = [next(newcomers) for _ in range(users)]
                    load.cpu((case, side), server, kind, fresh, later=False)
            if "first-word" in cases:
                load.first_word("direct", servers.model, bare, "none")

        load = Load(servers)
        one_round(load)  # To warm up.
        load.samples.clear()
        load.profiled = profile and gateway
        for _ in range(rounds):
            one_round(load)
        recorded = int(servers.sql("SELECT count(*) FROM audit_logs"))
        expect(recorded >= load.turns[gateway], "every turn in the audit trail", recorded)
    return list(_rows(load, cases, routes))


def _rows(load, cases, routes):
    def cpu(work, key, **target):
        ours, postgres, redis = load.medians(key)
        beside = f"PostgreSQL {figure(postgres)}, Redis {figure(redis)}"
        return Row(work, "ms CPU", ours, beside=beside, **target)

    for case, route in product([case for case in CASES if case in cases], routes):
        work, _, _, less = CASES[case]
        if route in _HELD_TO_CHAT_COMPLETIONS:
            theirs = load.medians((case, "OpenAI"))[0]
            target = {"against": "OpenAI route", "within": 1.2, "group": f"{route} route"}
        else:
            theirs = load.medians((case, "proxy"))[0]
            target = {"against": "LiteLLM", "less": less}
        yield cpu(f"{work}, {route} route", (case, route), theirs=theirs, **target)
    if "client-call" in cases:
        theirs = load.medians(("read", "OpenAI"))[0]
        work = "A tool that the client runs, OpenAI route"
        yield cpu(work, "client-call", against="A read tool", theirs=theirs, within=1.2)
    if "first-turn" in cases:
        yield cpu("A user's first turn, with its snapshot", ("first-turn", routes[0]))
    if "first-word" in cases:
        yield from _first_word_rows(load, routes)


def _first_word_rows(load, routes):
    (direct,) = load.medians("direct")
    waits = {route: load.medians(("first-word", route))[0] for route in routes}
    work = "The first streamed word"
    for route, wait in waits.items():
        yield Row(f"{work}, {route} route", "ms", wait, "The model", direct, plus=10, group=work)
    (proxy,) = load.medians(("first-word", "proxy"))
    if proxy and "OpenAI" in waits:
        yield Row(f"{work}, OpenAI route", "ms", waits["OpenAI"], "LiteLLM", proxy)
