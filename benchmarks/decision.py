# ruff: noqa: RUF001
"""One full decision: the grant, the rules on the call, and the rules on its row."""

import random
import sys

from benchmarks.processes import ROOT, expect, peer
from benchmarks.results import Row
from benchmarks.timing import race
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.tools.lynkedup import pack

# The shipped rules on properties and meetings. The row's `field` must equal `value`, or the actor's
# id if that is None. Two forbids come with them, which each engine states in its own language.
_ALLOWS = (
    ("ADMIN", "Property", ["read", "update", "assign"], None, None),
    ("FIELD_AGENT", "Property", ["read", "update"], "agent_id", None),
    ("CUSTOMER", "Property", ["read"], "customer_id", None),
    ("ADMIN", "Meeting", ["read", "create", "update"], None, None),
    ("FIELD_AGENT", "Meeting", ["read", "update"], "agent_id", None),
    ("CUSTOMER", "Meeting", ["read"], "customer_id", None),
)
_RULES = len(_ALLOWS) + 2
_TYPES = ("Property", "Meeting")
_ASKERS = ("OWNER", "ADMIN", "FIELD_AGENT", "CUSTOMER")
_PEERS = ("oso", "pycasbin", "cedarpy")


def _job(dice):
    grants = compile_policy(read_folder(ROOT), pack).grants
    tools = {t.name: (t.target.__name__, t.action) for t in pack.tools if t.target}
    tools = {name: about for name, about in tools.items() if about[0] in _TYPES}
    lines = (ROOT / "policies/grants.csv").read_text().splitlines()
    requests = []
    for _ in range(400):
        role = dice.choice(_ASKERS)
        me = dice.randint(1, 50)
        roles = sorted(grants.implied[role])
        granted = [tool for tool in tools if grants.lines(frozenset(roles), tool)]
        tool = dice.choice(granted if dice.random() < 0.9 else list(tools))
        row = {name: dice.choice([me, me, 99]) for name in ("agent_id", "customer_id")}
        row |= {"id": dice.randint(1, 10_000), "org_id": 1 if dice.random() < 0.9 else 2}
        call = {"tool": tool, "action": tools[tool][1], "limit": dice.choice([20, 100])}
        actor = {"id": me, "org_id": 1, "role": role, "roles": roles}
        requests.append({"actor": actor, "call": call, "row": row | {"type": tools[tool][0]}})
    table = [line.split(", ") for line in lines if line.startswith(("p,", "g,"))]
    return {"grants": table, "tools": tools, "allows": _ALLOWS, "requests": requests}


def _grown(job, dice, roles, types, actions):
    """The job with 100 times the rules. Each new rule names a row that no request uses."""
    added = [
        (dice.choice(roles), dice.choice(types), [dice.choice(actions)], "id", 20_000 + number)
        for number in range(99 * _RULES)
    ]
    return job | {"allows": [*_ALLOWS, *added]}


def _agree(answers):
    ours = answers["ours"]
    expect(0.3 < sum(ours) / len(ours) < 0.8, "a mix of allowed and denied", sum(ours))
    for name, theirs in answers.items():
        expect(theirs == ours, f"{name} to give the same answers")


def measure(quick, peers):
    dice = random.Random(0)
    job = _job(dice)
    types = [row.name for row in pack.rows]
    jobs = {
        "ours": job,
        "spread": _grown(job, dice, pack.roles, types, sorted(pack.actions)),
        "piled": _grown(job, dice, _ASKERS, _TYPES, ["read"]),
    }
    sides = {name: (sys.executable, "benchmarks.engines:ours", one) for name, one in jobs.items()}
    if peers:
        for name in _PEERS:
            sides[name] = peer("python"), f"benchmarks.engines:{name}", job
    effort = (3, 0.05) if quick else (9, 0.15)
    took = race(sides, _agree, *effort)
    took = {name: seconds * 1e6 for name, seconds in took.items()}

    ours = took["ours"]
    few = f"{_RULES} rules"
    ranked = sorted(_PEERS, key=took.get) if peers else [""]
    for name, less in zip(ranked, (10, None, None), strict=False):
        yield Row("One decision", "µs", ours, name, took.get(name), less=less)
    yield Row("100× the rules, spread evenly", "µs", took["spread"], few, ours, within=1.5)
    yield Row("100× the rules, all on the rows asked about", "µs", took["piled"], few, ours)
