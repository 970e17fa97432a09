"""`python -m benchmarks.specs FOLDER`."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.processes import expect, peer
from benchmarks.specs import documents, requests
from benchmarks.specs.folder import Folder

_SUFFIXES = (".json", ".yaml", ".yml")
_FEWER = 4
_HEADINGS = (
    "Document",
    "Operations pinned",
    "Requests accepted",
    "Tools",
    "`init`",
    "`init --include`",
    "`check`",
    "Start-up",
)


@dataclass(frozen=True)
class Run:
    """One folder: its pins, the CPU seconds of each step, and the calls of its sample."""

    pins: dict
    init: float
    check: float
    start: float
    sent: list
    refused: dict


def _run(path, source, sample):
    folder = Folder(path)
    init = folder.init(source)
    with requests.recorder() as service:
        folder.grant_all(f"http://127.0.0.1:{service.server_port}")
        check = folder.check()
        token = folder.token("plain")
        with folder.serve() as gateway:
            start = gateway.cpu()
        sent = []
        refused = {}
        if sample:
            folder.drop_organisation_checks()
            with folder.serve() as gateway:
                sent, refused = requests.send_sample(gateway, token, service, folder.pins, sample)
    return Run(pins=folder.pins, init=init, check=check, start=start, sent=sent, refused=refused)


def _faults(document, sent):
    validator = "swagger2.py" if "swagger" in document else "openapi3.py"
    command = [peer("python"), "-E", Path(__file__).parent / "validators" / validator]
    given = json.dumps([document, sent])
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    expect(done.returncode == 0, "the validators to run", done.stderr)
    return json.loads(done.stdout)


def _measure(source, scratch, sample):
    """Returns the document's cells in the table, and a line for each thing that fell short."""
    document = documents.load(source)
    smaller = scratch / "smaller.json"
    smaller.write_text(json.dumps(documents.every_nth_path(document, _FEWER)))
    part = _run(scratch / "part", smaller, sample=0)
    whole = _run(scratch / "whole", source, sample)
    five = [f"--include={name}" for name in list(whole.pins)[:5]]
    included = Folder(scratch / "five").init(source, *five)

    listed = documents.operations(document)
    pinned = {(pin["operation"]["method"], pin["operation"]["path"]) for pin in whole.pins.values()}
    faults = _faults(document, whole.sent)
    notes = [f"not pinned: {method} {path}" for method, path in sorted(listed - pinned)]
    notes += [f"not sent: {name}: {why}" for name, why in whole.refused.items()]
    for request in whole.sent:
        if fault := faults.get(request["tool"]):
            shown = f"{request['target']} {request['body']}"
            notes.append(f"not accepted: {request['tool']}: {fault}\n    {shown:.600}")
    cells = (
        source.name,
        f"{len(listed & pinned):,} of {len(listed):,} ({len(listed & pinned) / len(listed):.1%})",
        f"{len(whole.sent) - len(faults)} of {len(whole.sent) + len(whole.refused)}",
        f"{len(whole.pins) / len(part.pins):.1f}×",  # noqa: RUF001
        _growth(whole.init, part.init),
        f"{included:.1f} s",
        _growth(whole.check, part.check),
        _growth(whole.start, part.start),
    )
    return cells, notes


def _growth(whole, part):
    return f"{whole:.1f} s, {whole / part:.1f}×"  # noqa: RUF001


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--sample", default=40, show_default=True, help="Tools to call, per document.")
def main(folder, sample):
    """Guard each OpenAPI document in FOLDER. docs/reference/performance.md gives the method."""
    sources = sorted(path for path in folder.resolve().iterdir() if path.suffix in _SUFFIXES)
    expect(sources, f"a .json or .yaml document in {folder}")
    lines = [_HEADINGS, ("---",) * len(_HEADINGS)]
    for source in sources:
        with TemporaryDirectory() as scratch:
            cells, notes = _measure(source, Path(scratch), sample)
        lines.append(cells)
        for note in notes:
            click.echo(f"{source.name}: {note}")
    for cells in lines:
        click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
