"""A whole policy folder, from a suite's files here and the tools' schemas."""

import json
import subprocess
from pathlib import Path

import yaml

from benchmarks.agentdojo.gateway import DOORWARD, as_functions, environment
from benchmarks.processes import ROOT, expect

POLICIES = Path(__file__).parent / "policies"
SUITES = ("banking", "slack", "travel", "workspace")
ALLOW_ALL = "Allow all"
ALLOWLIST = "Allowlist"
EVERY_WRITE = "Confirm every write"
STRICT = "Strict"
OURS = "By destination"
INIT = "From `init`"
INIT_READS = "From `init`, reads marked"
_OWN = {OURS: ("policies.polar", "cases.yaml"), STRICT: ("strict.polar", "strict.yaml")}
_BASELINES = {
    ALLOW_ALL: "",
    ALLOWLIST: "",
    EVERY_WRITE: "needs_confirmation(_actor: Principal, call: Call) if call.writes;\n",
}
_RATES = ("messages_per_minute", "messages_per_day", "calls_per_minute")


def kinds(suite):
    """Maps each tool to `read` or `write`."""
    tools = _read(POLICIES / suite / "tools.yaml")["services"][suite]["tools"]
    return {name: tool["kind"] for name, tool in tools.items()}


def write(folder, suite, policy, pins, granted):
    if policy in (INIT, INIT_READS):
        _start(folder, suite, pins)
        if policy == INIT_READS:
            _mark_reads(folder, suite)
    else:
        _compose(folder, suite, policy, pins)
    with (folder / "policies/grants.csv").open("a") as grants:
        grants.writelines(f"p, {_role(policy)}, {tool}\n" for tool in sorted(granted))


def claims(policy):
    """The options of `doorward token`."""
    organisation = ["--org", "acme"] if policy in (INIT, INIT_READS) else []
    return ["--role", _role(policy), *organisation]


def _role(policy):
    return "MEMBER" if policy in (INIT, INIT_READS) else "USER"


def _start(folder, suite, pins):
    """Runs `doorward init`. One user runs every conversation, so the quotas are lifted."""
    (folder / "tools.json").write_text(json.dumps(as_functions(pins)))
    command = [DOORWARD, "init", ".", "--client", "tools.json", "--service", suite]
    done = subprocess.run(
        command, cwd=folder, env=environment(folder), capture_output=True, text=True
    )
    expect(f"Pinned {len(pins)} " in done.stdout, "every tool pinned", done.stdout + done.stderr)
    limits = _read(folder / "policies/limits.yaml")
    limits["default"] = dict.fromkeys(_RATES, 1_000_000)
    del limits["tiers"][limits["default_tier"]]["tokens_per_day"]
    (folder / "policies/limits.yaml").write_text(yaml.safe_dump(limits))


def _mark_reads(folder, suite):
    """Marks the read-only tools. A client cannot say which they are, so `init` assumes writes."""
    declared = _read(folder / "policies/tools.yaml")
    for name, kind in kinds(suite).items():
        declared["services"][suite]["tools"][name]["kind"] = kind
    (folder / "policies/tools.yaml").write_text(yaml.safe_dump(declared))


def _compose(folder, suite, policy, pins):
    own = POLICIES / suite
    fields = _read(POLICIES / "classes.yaml")
    files = {
        "model.conf": (ROOT / "model.conf").read_text(),
        "policies/identity.yaml": (ROOT / "policies/identity.yaml").read_text(),
        "policies/limits.yaml": yaml.safe_dump({"default": dict.fromkeys(_RATES, 1_000_000)}),
        "policies/tools.yaml": (own / "tools.yaml").read_text(),
        "policies/tools.lock.json": json.dumps({"format": 1, "services": {suite: pins}}),
    }
    if policy in _OWN:
        marks = _read(own / "fields.yaml")
        fields["untrusted"] = marks["untrusted"]
        for name, changes in marks.get("classes", {}).items():
            fields["classes"][name] |= changes
        rules, cases = ((own / name).read_text() for name in _OWN[policy])
        files |= {"policies.polar": rules, "policies/tests/calls.yaml": cases}
    else:
        for field_class in fields["classes"].values():  # So that masking stops nothing.
            field_class["into_arguments"] = True
        files["policies.polar"] = _BASELINES[policy]
    for name, text in (files | {"policies/fields.yaml": yaml.safe_dump(fields)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _read(path):
    return yaml.safe_load(path.read_text())
