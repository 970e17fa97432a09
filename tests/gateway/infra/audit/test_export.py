"""Export, archiving and their checks."""

import asyncio
import codecs
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from sqlalchemy.exc import DBAPIError

from doorward.gateway.cli import main
from doorward.gateway.infra.audit import archive
from doorward.gateway.infra.audit.export import appending
from doorward.gateway.infra.audit.export_file import ExportFile
from doorward.gateway.infra.audit.trail import Record, Trail
from tests.support.audit import tamper
from tests.support.world import SECRETS

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


class Operator:
    def __init__(self, office):
        self.database = office.gateway.database
        self.variables = SECRETS | {"DOORWARD_DATABASE_URL": str(self.database.given_url)}

    async def add(self, count):
        details = {"text": "é\n\u2028"}
        records = [Record.of_gateway("test", ("row", "é\n"), details) for _ in range(count)]
        await Trail(self.database).record(*records)

    async def run(self, line, exits=0, **variables):
        words = ["audit", *line.split()]
        env = self.variables | variables
        result = await asyncio.to_thread(CliRunner().invoke, main, words, env=env)
        assert result.exit_code == exits, (result.output, result.exception)
        return result.output

    async def offline(self, line, exits=0):
        nothing = dict.fromkeys(self.variables)
        return await self.run(f"verify {line}", exits, **nothing)


@pytest.fixture
async def operator(office, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(archive, "_BATCH", 2)
    monkeypatch.setattr(archive, "_PAUSE_SECONDS", 0)
    operator = Operator(office)
    await operator.add(5)
    return operator


@on_sqlite
async def test_an_export_resumes_from_any_cut_and_follows_the_trail(operator, tmp_path):
    file = tmp_path / "trail"
    await operator.run("export trail")
    whole = file.read_bytes()
    line_end = whole.index(b"\n")
    for size in (0, 3, line_end, line_end + 1, line_end + 30, len(whole)):
        file.write_bytes(whole[:size])
        await operator.run("export trail")
        assert file.read_bytes() == whole
    file.write_bytes(codecs.BOM_UTF8 + whole.replace(b"\n", b"\r\n"))
    await operator.add(2)
    assert "Added 2 records" in await operator.run("export trail")
    assert "intact: 7 records" in await operator.offline("trail")
    with appending(ExportFile(file)):
        assert "Another command" in await operator.run("export trail", exits=2)
    file.write_text("my notes")
    assert "is not a file of" in await operator.run("export trail", exits=2)
    assert file.read_text() == "my notes"


@on_sqlite
async def test_any_damage_to_an_export_is_noticed_offline(operator, tmp_path):
    file = tmp_path / "trail"
    await operator.run("export trail")
    whole = file.read_bytes()
    a, b, c, d, e = whole.splitlines(keepends=True)
    for lines, finding in [
        ([a, b.replace(b"allowed", b"denied"), c, d, e], "line 2: Record 2 was changed"),
        ([a, b.replace(b'"id"', b'"outcome":"denied","id"'), c, d, e], "line 2: It is cut, or no"),
        ([a, b.replace(b'"previous":"', b'"previous":"0'), c, d, e], "Record 2 was changed"),
        ([a, c, b, d, e], "Record 2 is missing, or out of order"),
        ([a, b, b, c, d, e], "Record 3 is missing, or out of order"),
        ([b, c, d, e], "Record 1 is missing"),
        ([a, b, c, d], "was cut: it went up to record 5"),
        ([a, b, c, d, e[:-9]], "The last line is cut"),
        ([], "holds no whole record"),
    ]:
        file.write_bytes(b"".join(lines))
        assert finding in await operator.offline("trail", exits=1)
    file.write_text(whole.decode(), "utf-16")
    assert "UTF-16" in await operator.offline("trail", exits=2)


async def test_archives_and_the_database_verify_as_one_chain(office, operator):
    await operator.run("verify --save-checkpoint old")
    await operator.add(1)
    await asyncio.gather(
        operator.run(f"archive one --before {datetime.now(UTC).isoformat()}"),
        *(operator.add(1) for _ in range(3)),
    )
    assert (await office.sql("select min(seq) from audit_logs"))[0][0] == 7
    assert "Records before 7 have left" in await operator.run("reveals")
    await operator.run("archive two --days 0")
    whole = await operator.run("verify two one --with-database --checkpoint old")
    assert "intact: 15 records" in whole
    assert "It holds the checkpoint" in whole
    assert "7 to 12 are in none" in await operator.run("verify one --with-database", exits=1)
    assert "intact: 12 records" in await operator.offline("one two")
    assert "have since been archived" in await operator.run("export one", exits=2)
    with pytest.raises(DBAPIError, match="append-only"):
        await office.sql("delete from audit_logs where seq = 13")
    await tamper(office, "delete from audit_logs where seq = 13")
    assert "Record 13 is missing" in await operator.run("verify", exits=1)


@on_sqlite
async def test_a_checkpoint_that_was_not_compared_never_passes(office, operator, tmp_path):
    await operator.run("verify --save-checkpoint head")
    saved = (tmp_path / "head").read_text()
    await operator.add(1)
    await operator.run("archive one --days 0 --checkpoint head")
    await operator.run("export two")
    await operator.add(1)
    for line in (
        "verify --checkpoint head",
        "verify --save-checkpoint head",
        "verify --checkpoint head --save-checkpoint newer",
        "verify two --checkpoint head",
        "verify two --with-database --checkpoint head",
        "archive two --days 0 --checkpoint head",
    ):
        assert "was not compared" in await operator.run(line, exits=2)
    assert (tmp_path / "head").read_text() == saved
    assert not (tmp_path / "newer").exists()
    assert len(await office.audit("test")) == 1
    assert "It holds the checkpoint" in await operator.offline("one --checkpoint head")


@on_sqlite
async def test_a_cut_export_is_not_completed_from_another_chain(office, operator, tmp_path):
    file = tmp_path / "trail"
    await operator.run("export trail")
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:3]))
    await tamper(office, "delete from audit_logs where seq > 3")
    await operator.add(3)
    assert "rewritten at or before record 5" in await operator.run("export trail", exits=1)
    assert "was cut" in await operator.offline("trail", exits=1)


async def test_an_interrupted_archive_loses_nothing_and_goes_on(office, operator, monkeypatch):
    lift = archive._deleting_allowed
    batches = []

    @asynccontextmanager
    async def failing(connection):
        async with lift(connection):
            yield
            batches.append(connection)
            if len(batches) == 2:
                raise archive.SetupError("Interrupted.")

    monkeypatch.setattr(archive, "_deleting_allowed", failing)
    command = f"archive old --before {datetime.now(UTC).isoformat()}"
    await operator.run(command, exits=2)
    assert "Records 1 to 2 were archived" in await operator.run("verify")
    with pytest.raises(DBAPIError, match="append-only"):
        await office.sql("delete from audit_logs")
    assert "Moved records 3 to 5" in await operator.run(command)
    assert "intact: 8 records" in await operator.run("verify old --with-database")


@on_sqlite
async def test_nothing_leaves_for_a_damaged_file(office, operator, tmp_path):
    await operator.run("export old")
    file = tmp_path / "old"
    file.write_bytes(file.read_bytes().replace(b"allowed", b"denied", 1))
    assert "Record 1 was changed" in await operator.run("archive old --days 0", exits=1)
    assert len(await office.audit("test")) == 5


@on_sqlite
async def test_removal_passes_for_archiving_only_with_the_key_or_the_file(
    office, operator, tmp_path
):
    await operator.run("archive old --days 0")
    new_key = {"DOORWARD_SECRET_KEY": "n" * 40}
    for line in ("verify", "archive other --days 0"):
        assert "this key did not sign" in await operator.run(line, exits=1, **new_key)
    await operator.run("archive old --days 9", **new_key)
    await operator.run("verify --save-checkpoint head", **new_key)
    head = json.loads((tmp_path / "head").read_text())
    await Trail(operator.database).record(Record.of_gateway("audit.archive", ("audit", None), head))
    await tamper(office, f"delete from audit_logs where seq <= {head['seq']}")
    assert "this key did not sign" in await operator.run("verify", exits=1, **new_key)


@on_sqlite
async def test_reveals_marks_a_damaged_record_and_goes_on(office, operator):
    shown = [
        Record.of_gateway("value.reveal", ("Row", key), {"class": "ssn", "rule": "a:1"})
        for key in "1234"
    ]
    await Trail(operator.database).record(*shown)
    await tamper(office, "update audit_logs set new_value = '{' where resource_id = '1'")
    await office.sql("update audit_logs set at = 'noon' where resource_id = '2'")
    lines = (await operator.run("reveals")).splitlines()[1:]
    assert ["(damaged)" in line for line in lines] == [True, True, False, False]
