"""A record of vetting spares a restart the check, unless it is stale or forged."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import INVARIANTS, POLAR, Texts, read_folder
from doorward.gateway.policy.language import oso_reference
from doorward.gateway.policy.problems import Problem
from doorward.gateway.server.reload import validate, vetted
from doorward.gateway.server.reload.pack_digest import pack_digest
from doorward.tools import Arguments
from tests.support import office
from tests.support.world import copy_policy

CASES = "policies/tests/a.yaml"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A gateway whose revision is recorded. `start` says whether it was vetted again."""
    site = SimpleNamespace(
        texts=Texts({POLAR: "", INVARIANTS: "", CASES: ""}),
        key="k" * 32,
        pack="none",
        loaded=office.pack,
        code=tmp_path / "pack.py",
        record=tmp_path / "data/vetted-policy.json",
        while_vetting=lambda: None,
    )
    runs = []

    def vet(_process, texts):
        began = time.time_ns()
        runs.append(texts)
        site.while_vetting()
        return validate.Basis([str(site.code)], began, pack_digest(site.loaded))

    def start():
        runs.clear()
        variables = {"DOORWARD_DATA_DIR": str(site.record.parent), "DOORWARD_PACK": site.pack}
        vetted.Vetter(load_settings(variables), site.loaded, lambda _: site.key).vet(site.texts)
        return bool(runs)

    monkeypatch.setattr(validate.VettingProcess, "vet", vet)
    site.code.write_text("one")
    site.start = start
    assert start()
    return site


def rewrite_keeping_size_and_time(path):
    before = path.stat()
    time.sleep(0.02)  # A file's times move in ticks.
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_record(site, **changes):
    site.record.write_text(json.dumps(json.loads(site.record.read_text()) | changes))


class Other(Arguments):
    other: int


def change_a_tool(site, **changes):
    """As a pack does that reads a variable: none of its files changes."""
    first, *rest = site.loaded.tools
    site.loaded = replace(site.loaded, tools=[replace(first, **changes), *rest])


CHANGES = {
    "rules": lambda site, _: site.texts.update({POLAR: "#"}),
    "cases": lambda site, _: site.texts.update({CASES: "#"}),
    "invariants": lambda site, _: site.texts.update({INVARIANTS: "#"}),
    "an unread file": lambda site, _: setattr(site.texts, "unread", [Problem(CASES, 1, 1, "no")]),
    "code": lambda site, _: rewrite_keeping_size_and_time(site.code),
    "missing code": lambda site, _: site.code.unlink(),
    "pack": lambda site, _: setattr(site, "pack", "other:pack"),
    "roles": lambda site, _: setattr(site, "loaded", replace(office.pack, roles=["OTHER"])),
    "a tool's kind": lambda site, _: change_a_tool(site, kind="request"),
    "a tool's arguments": lambda site, _: change_a_tool(site, input=Other),
    "installation": lambda _, patch: patch.setattr(sys, "path", ["newer", *sys.path]),
    "oso": lambda _, patch: patch.setattr(oso_reference, "is_installed", lambda: None),
    "key": lambda site, _: setattr(site, "key", "x" * 32),
    "signature": lambda site, _: edit_record(site, signature="é" * 64),
    "list of files": lambda site, _: edit_record(site, files=[]),
    "broken record": lambda site, _: site.record.write_bytes(b"\xff["),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_or_forged_record_skips_no_check(site, monkeypatch, change):
    assert not site.start()
    CHANGES[change](site, monkeypatch)
    assert site.start()


def test_code_that_changes_while_it_vets_is_not_recorded(site):
    site.record.unlink()
    site.while_vetting = lambda: rewrite_keeping_size_and_time(site.code)
    site.start()
    assert not site.record.exists()


def test_a_refused_revision_is_not_recorded(site):
    def refuse():
        raise PolicyError([Problem(CASES, 1, 1, "a case failed")])

    site.texts[CASES] = "#"
    site.while_vetting = refuse
    for _ in range(2):
        with pytest.raises(PolicyError):
            site.start()


def test_workers_that_reload_together_vet_once(site):
    vettings = []
    site.texts[CASES] = "#"
    site.while_vetting = lambda: vettings.append(time.sleep(0.1))
    with ThreadPoolExecutor(3) as workers:
        list(workers.map(lambda _: site.start(), range(3)))
    assert len(vettings) == 1


def test_a_record_that_cannot_be_written_stops_nothing(site):
    site.record.unlink()
    site.record.mkdir()
    assert site.start()
    assert site.start()


def test_code_that_replaces_what_the_process_loaded_is_vetted_anew(tmp_path, monkeypatch):
    """A renamed folder's files keep their times, so the record would vouch for the new code."""
    for name in ("live", "next"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pack.py").touch()
    verdict = {"problems": [], "pack": "", "files": [str(tmp_path / "live/pack.py")]}
    program = f"import sys\nfor _ in sys.stdin: print({json.dumps(verdict)!r}, flush=True)"
    monkeypatch.setattr(validate, "_PROGRAM", program)
    texts = Texts({POLAR: ""})
    with closing(validate.VettingProcess("none")) as process:
        started = process.vet(texts).read_since_ns
        assert process.vet(texts).read_since_ns == started
        (tmp_path / "live").rename(tmp_path / "earlier")
        (tmp_path / "next").rename(tmp_path / "live")
        assert process.vet(texts).read_since_ns > started


def test_one_process_vets_each_revision_and_reports_what_it_read(tmp_path, monkeypatch, capfd):
    data = tmp_path / "roles.txt"
    data.touch()
    module = tmp_path / "own_pack.py"
    module.write_text(f"from {office.__name__} import pack\nopen({str(data)!r}).close()\nprint()")
    monkeypatch.syspath_prepend(tmp_path)
    folder = copy_policy(tmp_path / "policy", {}, own=office.FOLDER)
    texts = read_folder(folder)
    with closing(validate.VettingProcess("own_pack:pack")) as process:
        first = process.vet(texts)
        with pytest.raises(PolicyError, match="violated"):
            process.vet(Texts(texts | {INVARIANTS: "violation(_actor, _action, _row);"}))
        basis = process.vet(texts)
        assert basis.read_since_ns == first.read_since_ns

        child = process._child  # The gateway is killed while a revision is being vetted.
        child.stdout.close()
        child.stdin.write(json.dumps([texts, "own_pack:pack", sys.path]).encode() + b"\n")
        child.stdin.close()
        assert child.wait(60) == 0
    assert capfd.readouterr().err == ""
    assert basis.pack_digest == pack_digest(office.pack)
    files = basis.files
    assert any("z3" in Path(file).parts for file in files)
    expected = {data, module, Path(office.__file__), Path(oso_reference.__file__)}
    assert expected <= set(map(Path, files))
    unused = {"aiohttp", "alembic", "fastapi", "jsonschema", "sqlglot"}
    assert unused.isdisjoint(part for file in files for part in Path(file).parts)
