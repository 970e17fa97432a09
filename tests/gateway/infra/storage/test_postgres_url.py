"""URLs as providers hand them out, also on a real server with TLS and SCRAM."""

import asyncio
import os
import random
import shutil
import ssl
import string
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import Text, bindparam, func, select

from doorward.gateway.agents import jobs
from doorward.gateway.infra.backups import postgresql
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.postgres_url import PostgresUrl
from tests.support import servers

PASSWORD = "p@ss/w:o?r#d+é"
BOUND = "sslmode=require&channel_binding=require"
SETTING = select(func.current_setting(bindparam("name", type_=Text), type_=Text))
HBA = """hostssl all trusted 127.0.0.1/32 trust
hostssl all localhost 127.0.0.1/32 cert
hostssl all app 127.0.0.1/32 scram-sha-256
"""


def parts(url):
    return PostgresUrl.parse(url, "URL").parameters


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me@srv:pw@h:6/d?ssl=true", {"user": "me@srv", "sslmode": "require"}),
        ("postgresql://h/d?user=me@srv&supa=base-pooler.x", {"host": "h", "user": "me@srv"}),
        ("postgresql://u:p%40%25@/d?host=/cloudsql/a:b:c", {"host": "/cloudsql/a:b:c"}),
        ("postgresql://u:p%40%25@%2Frun%2Fpg/d", {"host": "/run/pg", "password": "p@%"}),
        ("postgresql://[::1]:6,b/d", {"host": "::1,b", "port": "6,5432"}),
        ("postgresql://h/d?sslrootcert=system", {"sslmode": "verify-full"}),
    ],
)
def test_a_url_is_split_as_its_writer_meant(url, expected):
    assert expected.items() <= parts(url).items()


def test_a_password_needs_no_escapes():
    rng = random.Random(1)
    for _ in range(500):
        password = "x" + "".join(rng.choices(string.punctuation.replace("%", "") + "a1 ", k=12))
        found = parts(f"postgres://u:{password}@h:1/d?application_name=a@b")
        assert (found["password"], found["host"], found["dbname"]) == (password, "h", "d")


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("sslmod=require", 'did you mean "sslmode"'),
        ("sslmode=requires", "sslmode must be"),
        ("sslmode=require&ssl=false", "sslmode twice"),
        ("require_auth=scram-sha-256", "require_auth is not supported"),
        ("gssencmode=require", "gssencmode must be"),
        ("connect_timeout=soon", "connect_timeout must be a number"),
        ("sslrootcert=/none", "sslrootcert names cannot be read"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("channel_binding=require&sslmode=disable", "channel_binding=require needs TLS"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(query, problem):
    with pytest.raises(SetupError, match=problem):
        parts(f"postgresql://u:p@h/d?{query}")


def certificate(file):
    """Write a self-signed certificate for localhost, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    start = datetime.now(UTC) - timedelta(days=1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, start, start + timedelta(9))
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    file.chmod(0o600)
    return file


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The port, and a file with the certificate of both the server and its client."""
    own = certificate(tmp_path_factory.mktemp("tls") / "own.pem")
    with servers.postgres_folder() as (url, start):
        with start(), psycopg.connect(url.replace("+asyncpg", "") + "/postgres") as db:
            db.execute(f"CREATE USER app SUPERUSER PASSWORD '{PASSWORD}'")
            db.execute("CREATE USER trusted; CREATE USER localhost")
            folder = Path(db.execute("SHOW data_directory").fetchone()[0])
        os.chown(shutil.copy(own, folder), folder.stat().st_uid, -1)
        (folder / "pg_hba.conf").write_text(HBA)
        files = "".join(f"ssl_{kind}_file = 'own.pem'\n" for kind in ("cert", "key", "ca"))
        (folder / "postgresql.auto.conf").write_text(f"ssl = on\n{files}")
        with start():
            yield int(url.rpartition(":")[2]), own


def url_of(port, query, user="app", password=PASSWORD):
    return f"postgres://{user}:{password}@localhost:{port}/postgres?{query}"


@pytest.mark.parametrize(
    ("user", "query"),
    [
        ("app", BOUND),
        ("app", "sslmode=verify-full&sslrootcert={0}&channel_binding=require"),
        ("localhost", "sslmode=verify-ca&sslrootcert={0}&sslcert={0}&sslkey={0}"),
    ],
)
async def test_every_path_to_postgresql_takes_the_url(server, tmp_path, user, query):
    port, own = server
    more = "&application_name=my%20app&connect_timeout=15&options=-c%20work_mem%3D7MB"
    database = Database(url_of(port, query.format(own) + more, user))
    engine = jobs._engine(database)
    for name, value in (("application_name", "my app"), ("work_mem", "7MB")):
        assert (await database.execute(SETTING, {"name": name})).scalar() == value
        async with database.read() as db:
            assert await db.scalar(SETTING, {"name": name}) == value
        with engine.connect() as db:
            assert db.scalar(SETTING, {"name": name}) == value
    postgresql.back_up(database.libpq_url, tmp_path / "backup")
    assert (tmp_path / "backup").read_bytes().startswith(postgresql.MAGIC)
    engine.dispose()
    await database.close()


@pytest.mark.parametrize(
    ("how", "problem"),
    [
        ({"query": BOUND, "password": "wrong"}, "refuses the user or the password"),
        ({"query": "", "password": "wrong"}, "refuses the user or the password"),
        ({"query": BOUND, "user": "trusted"}, "channel_binding=require needs"),
        ({"query": "sslrootcert=system"}, "certificate fails"),
        ({"query": "sslrootcert=system&channel_binding=require"}, "certificate fails"),
        ({"query": "options=-cnothing%3D1"}, "a setting in `options`"),
    ],
)
async def test_a_url_that_postgresql_refuses_is_no_outage(server, caplog, how, problem):
    database = Database(url_of(server[0], **how))
    with pytest.raises(SetupError, match=problem):
        await database.check_settings()
    await database.close()
    assert "unavailable" not in caplog.text


async def test_a_bound_channel_to_postgresql_refuses_another_certificate(server, tmp_path):
    """A relay first shows the server's own certificate, and then one of its own."""
    port, own = server
    shown = [own]
    upstream = ssl.create_default_context(cafile=own)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(4096):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        onward_reader, onward = await asyncio.open_connection("127.0.0.1", port)
        onward.write(await reader.readexactly(8))
        await onward_reader.readexactly(1)
        await onward.start_tls(upstream, server_hostname="localhost")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(shown[-1])
        writer.write(b"S")
        with suppress(OSError):
            await writer.start_tls(context)
            await asyncio.gather(pipe(reader, onward), pipe(onward_reader, writer))
        onward.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as listening:
        database = Database(url_of(listening.sockets[0].getsockname()[1], BOUND))
        await database.check_settings()
        await database.engine.dispose()
        shown.append(certificate(tmp_path / "other.pem"))
        with pytest.raises(SetupError, match="TLS all the way"):
            await database.check_settings()
        await database.close()
