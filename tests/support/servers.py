"""Real PostgreSQL and Redis servers, started on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from sqlalchemy.ext.asyncio import create_async_engine

# The databases are small and short-lived. None of these changes what a query answers.
_POSTGRES_OPTIONS = (
    "--fsync=off",
    "--full_page_writes=off",
    "--wal_level=minimal",
    "--max_wal_senders=0",
    "--autovacuum=off",
    "--jit=off",
)


def missing(what):
    """Skip for want of a program, except where every test must run."""
    if os.environ.get("DOORWARD_TEST_NO_SKIPS"):
        pytest.fail(f"{what} is not installed, and DOORWARD_TEST_NO_SKIPS is set")
    pytest.skip(f"{what} is not installed")


def program(name):
    """Debian keeps PostgreSQL's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return shutil.which(name) or (str(debian[-1]) if debian else missing(name))


def with_pgvector():
    return find_pgvector() or missing("pgvector")


def find_pgvector():
    """The folder of the programs of a PostgreSQL that has pgvector. PGVECTOR_BIN can name one."""
    if named := os.environ.get("PGVECTOR_BIN"):
        return named
    found = sorted(Path("/usr/share/postgresql").glob("*/extension/vector.control"))
    return f"/usr/lib/postgresql/{found[-1].parts[-3]}/bin" if found else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, ready, stop=signal.SIGTERM, **options):
    """Run a server until the block ends. `ready` says when it can be used."""
    with tempfile.TemporaryFile() as log:
        options = {"stdout": log, "stderr": log} | options
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
        try:
            deadline = time.monotonic() + 90
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read().decode()}")
                time.sleep(0.05)
            yield process
        finally:
            process.send_signal(stop)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def postgres(programs=None):
    """Yields a URL that lacks only the database's name."""
    with postgres_folder(programs) as (url, start), start():
        yield url


@contextmanager
def postgres_folder(programs=None):
    """Yields that URL, and a function that runs the server on the same data each time."""
    names = "initdb", "postgres", "pg_isready"
    initdb, server, isready = (f"{programs}/{n}" if programs else program(n) for n in names)
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        create = [initdb, "-D", folder, "-U", "doorward", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, user=user, cwd=folder)
        address = ["-h", "127.0.0.1", "-p", port]
        start = partial(
            running,
            [server, "-D", folder, *address, "-k", "", *_POSTGRES_OPTIONS],
            lambda: subprocess.run([isready, "-q", *address, "-U", "doorward"]).returncode == 0,
            stop=signal.SIGINT,
            user=user,
            cwd=folder,
        )
        yield f"postgresql+asyncpg://doorward@127.0.0.1:{port}", start


async def administer(server, statement):
    """Run what PostgreSQL allows in no transaction, such as making or dropping a database."""
    engine = create_async_engine(f"{server}/postgres", isolation_level="AUTOCOMMIT")
    async with engine.connect() as connection:
        await connection.exec_driver_sql(statement)
    await engine.dispose()


@contextmanager
def redis():
    port = free_port()
    with redis_on(port):
        yield f"redis://127.0.0.1:{port}"


def redis_on(port):
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    return running(command, lambda: listening(port))


def self_signed(folder):
    """A file with a key and a certificate for 127.0.0.1."""
    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    now, own = datetime.now(UTC), x509.IPAddress(ip_address("127.0.0.1"))
    valid = now - timedelta(1), now + timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    certificate = builder.add_extension(x509.SubjectAlternativeName([own]), False).sign(key, None)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "test.pem").write_bytes(private + certificate.public_bytes(Encoding.PEM))
    return folder / "test.pem"
