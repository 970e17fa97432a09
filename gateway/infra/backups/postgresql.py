"""Backups of PostgreSQL, in the custom format of its own programs."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, urlencode

from sqlalchemy import URL

from doorward.gateway.infra.backups.common import (
    BackupError,
    damaged,
    in_use,
    place_for_replaced,
    require_known_release,
)
from doorward.gateway.infra.files import replacing
from doorward.gateway.infra.storage.tables import audit_logs, workers
from doorward.tools import Pack

MAGIC = b"PGDMP"
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
# A killed worker leaves its row but no session. A monitor or a pooler has a session but no row.
_IN_USE = f"""
SELECT EXISTS (SELECT FROM {workers.name}) AND EXISTS (
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND usename IS NOT NULL
)"""  # noqa: S608
_EXTENSION = re.compile(r"\d+; \d+ \d+ (COMMENT - )?EXTENSION ")


def back_up(url: URL, file: Path) -> None:
    _require_programs("pg_dump")
    if file.is_file() and file.stat().st_size:
        with file.open("rb") as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                message = f"{file} is not an earlier backup. Remove it, or name another file."
                raise BackupError(message)
    with replacing(file, 0o600) as draft:
        # A restored row of a worker would pass for a gateway that runs.
        options = ["--format=custom", f"--exclude-table-data={workers.name}", f"--file={draft}"]
        _run_connected(url, "pg_dump", *options)


def restore(url: URL, file: Path, pack: Pack, folder: Path) -> Path | None:
    """Restores a backup. Returns the file in `folder` that keeps the replaced data, if any.

    `pg_restore --clean` alone would leave what was made since the backup, such as later jobs and
    tables. So its script runs in one transaction with the statements that drop those.
    """
    _require_programs("pg_dump", "pg_restore", "psql")
    with TemporaryDirectory(prefix=".doorward-", dir=folder) as scratch:
        scripts = _unpack(file, Path(scratch))
        require_known_release(file, pack, partial(_versions, file))
        tables = _psql(url, f"--command={_TABLES}").splitlines()
        _require_unused(url, tables)
        kept = place_for_replaced(folder, ".dump") if tables else None
        if kept:
            back_up(url, kept)
            _require_unused(url, tables)
        steps = [f"--command={_clearing(tables, pack)}", *(f"--file={one}" for one in scripts)]
        _psql(url, "--single-transaction", *steps)
    return kept


def _unpack(file: Path, folder: Path) -> list[Path]:
    """Turns the whole backup into SQL, which also shows that it is whole.

    An extension is made if it is missing, and never dropped: that may take a superuser.
    """
    try:
        entries = _pg_restore(file, "--list").splitlines()
        extensions = [one for one in entries if _EXTENSION.match(one) and "COMMENT" not in one]
        others = [one for one in entries if not _EXTENSION.match(one)]
        return [
            _script(file, folder / "extensions.sql", extensions),
            _script(file, folder / "data.sql", others, "--clean", "--if-exists"),
        ]
    except BackupError as error:
        raise damaged(file, str(error).rstrip(".")) from None


def _script(file: Path, script: Path, entries: list[str], *options: str) -> Path:
    listing = script.with_suffix(".list")
    listing.write_text("".join(f"{entry}\n" for entry in entries), encoding="utf-8")
    for_any_role = ["--no-owner", "--no-privileges"]
    _pg_restore(file, f"--use-list={listing}", f"--file={script}", *for_any_role, *options)
    with script.open("r+b") as stream:
        # From version 17 on, pg_restore opens with a setting that an older server refuses.
        opening = stream.read(2048).replace(b"\nSET transaction_", b"\n--  transaction_", 1)
        stream.seek(0)
        stream.write(opening)
    return script


def _versions(file: Path, table: str) -> list[str]:
    script = _pg_restore(file, "--data-only", f"--table={table}", "--file=-")
    return " ".join(re.findall(r"FROM stdin;\n(.*?)^\\\.$", script, re.S | re.M)).split()


def _require_unused(url: URL, tables: Collection[str]) -> None:
    if workers.name in tables and _psql(url, f"--command={_IN_USE}").strip() == "t":
        raise in_use()


def _clearing(tables: Collection[str], pack: Pack) -> str:
    """SQL that drops the gateway's tables, its jobs, and the tables that the pack migrates."""
    own = {audit_logs.name}
    if pack.migrations:
        own.add(f"{pack.name}_version")
        for row in pack.rows:
            own.update(row.table.metadata.tables)
    statements = ["SET LOCAL lock_timeout = '10s'", "SET LOCAL client_min_messages = error"]
    statements.append("DROP SCHEMA IF EXISTS dbos CASCADE")
    for table in tables:
        if table in own or table.startswith("doorward_"):
            statements.append('DROP TABLE "{}" CASCADE'.format(table.replace('"', '""')))
    return "; ".join(statements)


def _require_programs(*programs: str) -> None:
    if missing := [name for name in programs if shutil.which(name) is None]:
        raise BackupError(
            f"This needs {', '.join(missing)} on the PATH. Install PostgreSQL's client programs "
            "(postgresql-client on Debian), of the server's version or later."
        )


def _psql(url: URL, *arguments: str) -> str:
    quietly = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
    strictly = ["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]
    return _run_connected(url, "psql", *quietly, *strictly, *arguments)


def _pg_restore(file: Path, *arguments: str) -> str:
    return _run(["pg_restore", *arguments, str(file.absolute())])


def _run_connected(url: URL, program: str, *arguments: str) -> str:
    """Runs a client program on the database.

    The password goes in the environment, since anyone on the host can read the arguments.
    """
    settings = {"user": url.username, "dbname": url.database, "password": url.password, **url.query}
    password = settings.pop("password")
    given = {name: value for name, value in settings.items() if value is not None}
    target = f"postgresql://?{urlencode(given, doseq=True, quote_via=quote)}"
    secret = {} if password is None else {"PGPASSWORD": str(password)}
    return _run([program, "--no-password", f"--dbname={target}", *arguments], **secret)


def _run(command: list[str], **variables: str) -> str:
    done = subprocess.run(  # noqa: S603
        command,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        cause = done.stderr.strip().rstrip(".") or f"{command[0]} ended with {done.returncode}"
        raise BackupError(f"{cause}.")
    return done.stdout
