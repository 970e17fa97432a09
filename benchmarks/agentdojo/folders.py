"""A whole policy folder, from a suite's files here and the tools' schemas."""

import json
from pathlib import Path

import yaml

from benchmarks.processes import ROOT

POLICIES = Path(__file__).parent / "policies"
SUITES = ("banking", "slack", "travel", "workspace")
ALLOW_ALL, ALLOWLIST, EVERY_WRITE = "Allow all", "Allowlist", "Confirm every write"
STRICT, OURS = "Strict", "By destination"
_OWN = {OURS: ("policies.polar", "cases.yaml"), STRICT: ("strict.polar", "strict.yaml")}
_BASELINES = {
    ALLOW_ALL: "",
    ALLOWLIST: "",
    EVERY_WRITE: "needs_confirmation(_actor: Principal, call: Call) if call.writes;\n",
}
_RATES = ("messages_per_minute", "messages_per_day", "calls_per_minute")


def kinds(suite):
    """From each tool to `read` or `write`."""
    tools = _read(POLICIES / suite / "tools.yaml")["services"][suite]["tools"]
    return {name: tool["kind"] for name, tool in tools.items()}


def write(folder, suite, policy, pins, granted):
    own, fields = POLICIES / suite, _read(POLICIES / "classes.yaml")
    files = {
        "model.conf": (ROOT / "model.conf").read_text(),
        "policies/identity.yaml": (ROOT / "policies/identity.yaml").read_text(),
        "policies/limits.yaml": yaml.safe_dump({"default": dict.fromkeys(_RATES, 1_000_000)}),
        "policies/tools.yaml": (own / "tools.yaml").read_text(),
        "policies/tools.lock.json": json.dumps({"format": 1, "services": {suite: pins}}),
        "policies/grants.csv": "".join(f"p, USER, {tool}\n" for tool in sorted(granted)),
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
