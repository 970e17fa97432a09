"""Reads a PostgreSQL URL once, so that asyncpg, psycopg and `pg_dump` all connect alike.

A parameter is honoured or refused by name. No message quotes a value, which may be a password.
"""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import certifi
from sqlalchemy import URL

from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.problems import did_you_mean

# A password may hold any character unescaped, so it ends at the first "@" that an address follows.
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:/]*)(?::(?P<password>.*?))?@)??"
    r"(?P<hosts>(?:(?:[\w.%-]++|\[[\w:.%]++\])?+(?::\d++)?+,?)*+)"
    r"(?:/(?P<dbname>[^?@]*))?"
    r"(?:\?(?P<query>(?:[\w.-]+=.*)?))?",
    re.IGNORECASE,
)
_NUMBER = r"\d{1,9}"
_TLS_VERSION = "TLSv1|TLSv1.1|TLSv1.2|TLSv1.3"
_ANY = "(?s).*"
_FOR_EVERY_DRIVER = {
    "application_name": _ANY,
    "options": _ANY,
    "passfile": _ANY,
    "sslmode": "disable|allow|prefer|require|verify-ca|verify-full",
    "sslrootcert": _ANY,
    "sslcert": _ANY,
    "sslkey": _ANY,
    "sslcrl": _ANY,
    "ssl_min_protocol_version": _TLS_VERSION,
    "ssl_max_protocol_version": _TLS_VERSION,
    "target_session_attrs": "any|read-write|read-only|primary|standby|prefer-standby",
}
_VALUES = {
    **_FOR_EVERY_DRIVER,
    **dict.fromkeys(("host", "user", "password", "dbname"), _ANY),
    "port": r"\d{1,5}(,\d{1,5})*",
    "channel_binding": "disable|prefer|require",
    "connect_timeout": _NUMBER,
    "prepared_statement_cache_size": _NUMBER,
    # Only libpq reads these. On asyncpg's connections the liveness probe does their job.
    **dict.fromkeys(("keepalives", "keepalives_idle", "keepalives_interval"), _NUMBER),
    **dict.fromkeys(("keepalives_count", "tcp_user_timeout"), _NUMBER),
}
_CHANGES_NOTHING = {
    "client_encoding": "utf8|UTF8|utf-8|UTF-8",
    "gssencmode": "disable|prefer",
    "sslnegotiation": "postgres",
    "sslsni": "1",
    "sslcompression": "0",
    "supa": _ANY,  # A label that Supabase adds.
}
_ADVICE = {
    "pgbouncer": ". Use the direct URL, or that of a pooler in session mode.",
    "schema": ". Write options=-csearch_path%3DNAME instead.",
    "sslpassword": ". Give sslkey a key that is not encrypted.",
}
_VARIABLES = {
    "password": "PGPASSWORD",
    "channel_binding": "PGCHANNELBINDING",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "sslcrl": "PGSSLCRL",
}
_DEFAULT_FILES = {
    "sslrootcert": "~/.postgresql/root.crt",
    "sslcert": "~/.postgresql/postgresql.crt",
    "sslkey": "~/.postgresql/postgresql.key",
    "sslcrl": "~/.postgresql/root.crl",
}
_DEFAULT_PORT = "5432"
_DEFAULT_SECONDS = 10


@dataclass(frozen=True)
class PostgresUrl:
    parameters: Mapping[str, str] = field(repr=False)
    """Every part of the URL, under its libpq keyword."""

    @classmethod
    def parse(cls, text: str, setting: str) -> "PostgresUrl":
        """`setting` is the variable that holds the URL, for the message of a `SetupError`."""
        try:
            parameters = _split(text.strip())
            names_files = bool(parameters.keys() & _DEFAULT_FILES.keys())
            for name, variable in _VARIABLES.items():
                if os.environ.get(variable):
                    parameters.setdefault(name, os.environ[variable])
            for name, value in parameters.items():
                _check(name, value)
            _settle_tls(parameters, names_files)
            _check_channel_binding(parameters)
        except SetupError as error:
            raise SetupError(f"Check {setting}: {error}") from None
        return cls({name: value for name, value in parameters.items() if name in _VALUES})

    @property
    def connect_timeout(self) -> int | None:
        return int(self.parameters.get("connect_timeout", 0)) or None

    @property
    def binds_channel(self) -> bool:
        return self.parameters.get("channel_binding") == "require"

    def for_libpq(self) -> URL:
        """The URL as psycopg and PostgreSQL's own programs take it."""
        query = dict(self.parameters)
        query.pop("prepared_statement_cache_size", None)
        query["connect_timeout"] = str(self.connect_timeout or _DEFAULT_SECONDS)
        return URL.create(
            "postgresql",
            username=query.pop("user", None),
            password=query.pop("password", None),
            database=query.pop("dbname", None),
            query=query,
        )

    def for_asyncpg(self) -> dict[str, Any]:
        """The arguments of `asyncpg.connect`. It cannot bind a channel: see `channel_binding`."""
        given = self.parameters
        query = {name: value for name, value in given.items() if name in _FOR_EVERY_DRIVER}
        return {
            "dsn": f"postgresql://?{urlencode(query)}",
            "host": given["host"].split(",") if "host" in given else None,
            "port": [int(port) for port in given["port"].split(",")] if "port" in given else None,
            "user": given.get("user"),
            "password": given.get("password"),
            "database": given.get("dbname"),
            "timeout": self.connect_timeout or _DEFAULT_SECONDS,
        }


def _split(text: str) -> dict[str, str]:
    parts = _URL.fullmatch(text)
    if parts is None:
        raise SetupError("write it as postgresql://user:password@host:port/name?parameter=value.")
    try:
        found = {
            n: unquote(parts[n] or "", errors="strict") for n in ("user", "password", "dbname")
        }
        pairs = parse_qsl(parts["query"] or "", keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise SetupError('write a "%" in it as %25.') from None
    query: dict[str, str] = {}
    for name, value in pairs:
        if name == "ssl":  # As JDBC and asyncpg spell it.
            name = "sslmode"
            value = {"true": "require", "false": "disable"}.get(value, value)
        if name == "host" and name in query:
            value = f"{query[name]},{value}"
        elif query.get(name, value) != value:
            raise SetupError(f"it gives {_shown(name)} twice.")
        query[name] = value
    found |= _addresses(unquote(parts["hosts"])) | _addresses(query.pop("host", "")) | query
    return {name: value for name, value in found.items() if value or name not in _VALUES}


def _addresses(text: str) -> dict[str, str]:
    """Splits `a:1,b:2` into libpq's `host` and `port`. Either is left out if the text has none."""
    hosts = []
    ports = []
    for address in text.split(","):
        host, colon, port = address.rpartition(":")
        is_bare_ipv6 = ":" in host and not host.startswith(("[", "/"))
        if not (colon and port.isdecimal()) or is_bare_ipv6:
            host = address
            port = ""
        hosts.append(host.strip("[]"))
        ports.append(port)
    found = {"host": ",".join(hosts)} if any(hosts) else {}
    if any(ports):
        found["port"] = ",".join(port or _DEFAULT_PORT for port in ports)
    return found


def _check(name: str, value: str) -> None:
    allowed = _VALUES.get(name) or _CHANGES_NOTHING.get(name)
    if allowed is None:
        hint = _ADVICE.get(name) or did_you_mean(name, _VALUES) or ". Remove it."
        raise SetupError(f"{_shown(name)} is not supported{hint}")
    if not re.fullmatch(allowed, value):
        choices = "a number" if allowed.startswith(r"\d") else allowed.replace("|", " or ")
        raise SetupError(f"{name} must be {choices}.")


def _shown(name: str) -> str:
    return f"the parameter {name}" if re.fullmatch(r"[\w.-]{1,40}", name) else "a parameter"


def _settle_tls(parameters: dict[str, str], names_files: bool) -> None:
    """Names every file outright, since each driver and version has its own idea of `system`."""
    if parameters.get("sslrootcert") == "system":
        if parameters.setdefault("sslmode", "verify-full") != "verify-full":
            raise SetupError("sslrootcert=system needs sslmode=verify-full.")
        parameters["sslrootcert"] = _system_roots()
    mode = parameters.get("sslmode", "prefer")
    if mode == "disable":
        return
    if mode in ("allow", "prefer"):
        if not names_files and parameters.get("channel_binding") != "require":
            return
        mode = "require"  # Or asyncpg would not read the files, and might go without TLS.
        parameters["sslmode"] = mode
    for name, default in _DEFAULT_FILES.items():
        file = Path(os.path.expanduser(parameters.get(name, default)))  # noqa: PTH111
        if os.access(file, os.R_OK) and file.is_file():
            parameters[name] = str(file.absolute())
        elif name in parameters:
            raise SetupError(f"the file that {name} names cannot be read.")
    if mode == "verify-full":
        parameters.setdefault("sslrootcert", _system_roots())
    if "sslrootcert" not in parameters and (mode == "verify-ca" or "sslcrl" in parameters):
        raise SetupError("sslmode=verify-ca and sslcrl each need sslrootcert.")


def _system_roots() -> str:
    return ssl.get_default_verify_paths().cafile or certifi.where()


def _check_channel_binding(parameters: Mapping[str, str]) -> None:
    if parameters.get("channel_binding") != "require":
        return
    host = parameters.get("host", "/")
    has_tls = parameters["sslmode"] != "disable" and not host.startswith("/")
    if not has_tls or "," in host or not parameters.keys() >= {"user", "password"}:
        raise SetupError("channel_binding=require needs TLS to one host, a user and a password.")
