"""Writes a run's table into docs/reference/performance.md."""

import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.processes import ROOT, expect, program
from benchmarks.results import table, worst_of_each_group

_BEGIN = "<!-- `make bench` writes from here -->"
_END = "<!-- to here -->"
_PEERS = ("litellm", "oso", "pycasbin", "cedarpy", "presidio-analyzer")
_QUICK = "**This is a quick run, with small sizes and few rounds. Its figures are rough.**"


def _output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    expect(done.returncode == 0, f"{command[0]} to succeed", done.stderr)
    return done.stdout


def _setting(minutes):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    pins = (ROOT / "benchmarks/peers.txt").read_text().splitlines()
    peers = [pin.replace("==", " ") for pin in pins if pin.partition("==")[0] in _PEERS]
    postgres, redis = (
        re.search(r"\d[\d.]+", _output(program(name), "--version"))[0]
        for name in ("postgres", "redis-server")
    )
    return (
        f"Measured on {datetime.now(UTC):%Y-%m-%d} in {minutes:.0f} minutes, on {os.cpu_count()} "
        f"cores ({model[1] if model else platform.machine()}), with Python "
        f"{platform.python_version()},\nPostgreSQL {postgres}, Redis {redis}, {', '.join(peers)}."
    )


def write(rows, minutes, quick):
    page = ROOT / "docs/reference/performance.md"
    before, _, rest = page.read_text().partition(_BEGIN)
    expect(_END in rest, f"{_BEGIN} and {_END} in {page.name}")
    caveat = [_QUICK] if quick else []
    parts = [_BEGIN, *caveat, _setting(minutes), table(worst_of_each_group(rows)), _END]
    page.write_text(before + "\n\n".join(parts) + rest.partition(_END)[2])
