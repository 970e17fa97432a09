"""Writes a run's table and plot into docs/reference/performance.md."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.processes import ROOT, expect, peer, program
from benchmarks.results import table

_BEGIN = "<!-- `make bench` writes from here -->"
_END = "<!-- to here -->"
_PEERS = ("litellm", "oso", "pycasbin", "cedarpy", "presidio-analyzer")
_PLOT = "Each result's margin over its target"
_QUICK = "**This is a quick run, with small sizes and few rounds. Its figures are rough.**"


def _output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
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
    aimed = [row for row in rows if row.margin]
    drawn = {
        "title": _PLOT + (", in a quick run" if quick else ""),
        "rows": list(map(asdict, aimed)),
    }
    plot = peer("python"), "-m", "benchmarks.plot", "docs/images/performance.png"
    _output(*plot, input=json.dumps(drawn))

    page = ROOT / "docs/reference/performance.md"
    before, _, rest = page.read_text().partition(_BEGIN)
    expect(_END in rest, f"{_BEGIN} and {_END} in {page.name}")
    image = f"![{_PLOT}](../images/performance.png)"
    parts = [_BEGIN, *([_QUICK] if quick else []), _setting(minutes), table(rows), image, _END]
    page.write_text(before + "\n\n".join(parts) + rest.partition(_END)[2])
