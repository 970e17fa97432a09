"""Reads each service's address and credentials from the DOORWARD_SERVICE_* variables."""

import os
import re
import secrets
import shlex
import shutil
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import jwt
from yarl import URL

from doorward.gateway.infra.settings import Settings, SetupError
from doorward.tools import Principal

PRINCIPAL_HEADER = "Doorward-Principal"
KEY_HEADER = "Idempotency-Key"
_PREFIX = "DOORWARD_SERVICE_"
ENDINGS = {
    "URL": "The base of an OpenAPI service, an MCP server's endpoint, or a database's URL.",
    "SERVERS": "Other servers that OpenAPI operations name, each as `URL` or `named=URL`, "
    "separated by spaces. They get the credential too. A call to any other is refused.",
    "COMMAND": "An MCP server to run, in place of a URL. It gets none of the gateway's secrets.",
    "ENV": "That command's variables, as `NAME=value OTHER='a b'`.",
    "FOLDER": "Where that command runs. `init` usually sets an empty folder. If it is unset, the "
    "command runs in the gateway's folder, which holds `.env`.",
    "CREDENTIAL": "A key, which is sent as `Authorization: Bearer`.",
    "CREDENTIAL_HEADER": "A header that carries the bare credential instead.",
    "CREDENTIAL_QUERY": "For OpenAPI, a query parameter that carries the credential instead.",
    "USERNAME": "The user for Basic authentication.",
    "PASSWORD": "The password for Basic authentication.",
    "HEADERS": "Headers for every call, as `Api-Version=2 Other='a b'`.",
    "SIGNING_KEY": "A secret that signs a JWT naming the caller. Without it, none is sent.",
    "TIMEOUT": "The seconds that a call may take: 30 by default, and at most 300.",
    "SPEC": "The file or URL that `doorward tools` compares with the pins.",
}
"""How a service's variables end, each with its line in the reference."""
_RESERVED = (
    rf"(?i){PRINCIPAL_HEADER}|{KEY_HEADER}|host|connection|accept-encoding"
    r"|(content|transfer|mcp)-.*"
)
_HEADER_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"  # A token, in RFC 9110.
_FIXED_HEADER = re.compile(rf"({_HEADER_NAME})[=:] *([!-~][ -~]*)")
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret|password|cookie|session")
_FOR_A_URL = ("CREDENTIAL", "USERNAME", "PASSWORD", "HEADERS")
_CLAIM_SECONDS = 60

_Require = Callable[[object, str, str], None]
"""Takes a condition, a variable's ending, and the problem to report if the condition fails."""


@dataclass(frozen=True)
class Endpoint:
    """How to reach one service: by URL, or by a command that starts an MCP server."""

    service: str
    url: str = ""
    servers: Mapping[str, str] = field(default_factory=dict)
    """The URL of each other server that operations name, by its name in their pins."""
    command: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    folder: str | None = None
    """The working folder of the command."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: Mapping[str, str] = field(default_factory=dict, repr=False)
    """A credential that goes in the query of each request."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Each text that is sent as a credential, which an answer must not pass on."""
    signing_key: str | None = field(default=None, repr=False)
    timeout: float = 30

    def claim(self, principal: Principal, tool: str) -> str | None:
        """A short-lived JWT that names the caller to this service. None without a signing key."""
        if self.signing_key is None:
            return None
        now = int(time.time())
        acts_for = principal.on_behalf_of
        claims = {
            "iss": "doorward",
            "aud": self.service,
            "iat": now,
            "exp": now + _CLAIM_SECONDS,
            "jti": secrets.token_hex(12),
            "tool": tool,
            "sub": str(principal.id),
            "org_id": str(principal.org_id),
            "roles": sorted(principal.roles | principal.assigned_roles),
            "kind": principal.kind,
            "on_behalf_of": None if acts_for is None else str(acts_for),
        }
        return jwt.encode(claims, self.signing_key, "HS256")


def variable(service: str, ending: str) -> str:
    """The name of one of a service's environment variables."""
    return f"{_PREFIX}{re.sub(r'[^A-Z0-9]', '_', service.upper())}_{ending}"


def misspelt(settings: Settings) -> list[str]:
    """Reports unknown variables. Most are optional, so a wrong name would go unnoticed."""
    return [
        f"{name} is not a setting. A service's end in {', '.join(ENDINGS)}."
        for name in settings.variables
        if name.startswith(_PREFIX) and not name.endswith(tuple(f"_{e}" for e in ENDINGS))
    ]


def read_endpoint(settings: Settings, service: str, via: str) -> Endpoint:
    """Reads a service's variables. An error names each one that is wrong, and quotes no value."""
    found = {ending: settings.variables.get(variable(service, ending), "") for ending in ENDINGS}
    problems: list[str] = []

    def require(condition: object, ending: str, problem: str) -> None:
        if not condition:
            problems.append(f"{variable(service, ending)} {problem}.")

    url = found["URL"]
    folder = found["FOLDER"]
    command = _shell_words(found["COMMAND"])
    pairs = _shell_words(found["ENV"])
    if found["COMMAND"]:
        require(via == "mcp", "COMMAND", "is only for an MCP server")
        require(not url, "COMMAND", "is set, and so is the URL. Keep one")
        require(command and shutil.which(command[0]), "COMMAND", "names no program that can be run")
        for ending in _FOR_A_URL:
            require(not found[ending], ending, f"needs a URL. Use {variable(service, 'ENV')}")
        require(not folder or Path(folder).is_dir(), "FOLDER", "names no folder")
        well_formed = pairs and all(re.match(r"[A-Za-z_]\w*=", pair) for pair in pairs)
        require(well_formed or not found["ENV"], "ENV", "must be like: NAME=value OTHER='a b'")
    else:
        other = f", nor is {variable(service, 'COMMAND')}" if via == "mcp" else ""
        require(url, "URL", f"is not set{other}")
        require(not url or _is_url(url), "URL", "must be http(s), with no user, query or fragment")
        require(not found["ENV"], "ENV", "is only for a command")
        require(not folder, "FOLDER", "is only for a command")
    parameter = found["CREDENTIAL_QUERY"]
    require(via != "mcp" or not parameter, "CREDENTIAL_QUERY", "is only for an OpenAPI service")
    require(via != "mcp" or not found["SERVERS"], "SERVERS", "is only for an OpenAPI service")
    servers = _servers(found["SERVERS"], require)
    headers = _credential_headers(found, require)
    headers |= _fixed_headers(found["HEADERS"], headers, require)
    seconds = found["TIMEOUT"] or "30"
    in_range = re.fullmatch(r"[0-9]+(\.[0-9]+)?", seconds) and 0 < float(seconds) <= 300
    require(in_range, "TIMEOUT", "must be a number of seconds, over 0 and at most 300")
    if found["SIGNING_KEY"]:
        try:
            settings.secret(variable(service, "SIGNING_KEY"), demo=False)
            jwt.encode({}, found["SIGNING_KEY"], "HS256")
        except SetupError as error:
            problems.append(str(error))
        except jwt.InvalidKeyError:
            require(False, "SIGNING_KEY", "must be a shared secret, not one of a key pair")
    if problems:
        raise SetupError("\n".join(problems))
    return Endpoint(
        service=service,
        url=url,
        servers=servers,
        command=tuple(command),
        env=dict(pair.split("=", 1) for pair in pairs),
        folder=folder or None,
        headers=headers,
        query={parameter: found["CREDENTIAL"]} if parameter else {},
        secrets=_secrets(found, headers),
        signing_key=found["SIGNING_KEY"] or None,
        timeout=float(seconds),
    )


def _servers(text: str, require: _Require) -> dict[str, str]:
    """Reads each word as `named=URL`. A URL alone stands for itself."""
    servers = {}
    for word in text.split():
        named, _, url = word.partition("=")
        servers[named.rstrip("/") or "/"] = url or named
    example = "https://files.example.com /v1=https://example.com/v1"
    require(all(map(_is_url, servers.values())), "SERVERS", f"must be like: {example}")
    return servers


def _credential_headers(found: Mapping[str, str], require: _Require) -> dict[str, str]:
    credential = found["CREDENTIAL"]
    header = found["CREDENTIAL_HEADER"]
    parameter = found["CREDENTIAL_QUERY"]
    require(re.fullmatch(r"[ -~]*", credential), "CREDENTIAL", "must be one line of ASCII")
    if header:
        usable = re.fullmatch(_HEADER_NAME, header) and not re.fullmatch(_RESERVED, header)
        require(usable, "CREDENTIAL_HEADER", "must be the name of a header, such as X-Api-Key")
    require(credential or not header, "CREDENTIAL", "is not set, though its header is")
    require(credential or not parameter, "CREDENTIAL", "is not set, though its query parameter is")
    require(not (header and parameter), "CREDENTIAL_QUERY", "is set, and so is a header. Keep one")
    is_name = re.fullmatch(r"[\w.$-]*", parameter)
    require(is_name, "CREDENTIAL_QUERY", "must be the name of a parameter, such as api_key")
    headers = {}
    if header:
        headers[header] = credential
    elif credential and not parameter:
        headers["Authorization"] = f"Bearer {credential}"
    if found["USERNAME"] or found["PASSWORD"]:
        is_free = "authorization" not in map(str.lower, headers)
        require(is_free, "CREDENTIAL", "is set, and so is a username or password. Keep one")
        require(":" not in found["USERNAME"], "USERNAME", "cannot hold a colon")
        pair = f"{found['USERNAME']}:{found['PASSWORD']}"
        headers["Authorization"] = f"Basic {b64encode(os.fsencode(pair)).decode()}"
    return headers


def _fixed_headers(text: str, credentials: Mapping[str, str], require: _Require) -> dict[str, str]:
    matches = [_FIXED_HEADER.fullmatch(word) for word in _shell_words(text)]
    well_formed = matches and all(matches)
    require(well_formed or not text, "HEADERS", "must be like: Api-Version=2 Other='a b'")
    headers: dict[str, str] = {}
    for name, value in (match.groups() for match in matches if match):
        require(not re.fullmatch(_RESERVED, name), "HEADERS", f"cannot set {name}")
        is_new = name.lower() not in map(str.lower, (*credentials, *headers))
        require(is_new, "HEADERS", f"sets {name}, which is set already")
        headers[name] = value.rstrip()
    return headers


def _secrets(found: Mapping[str, str], headers: Mapping[str, str]) -> tuple[str, ...]:
    """A username with no password is a key. A header's last word leaves out its scheme."""
    texts = [found["CREDENTIAL"], found["PASSWORD"] or found["USERNAME"]]
    for name, value in headers.items():
        if _SECRET_HEADER.search(name):
            texts.append(value.rpartition(" ")[2])
    return tuple(dict.fromkeys(filter(None, texts)))


def _shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _is_url(text: str) -> bool:
    try:
        return bool(re.fullmatch(r"https?://[^\s/@?#\\]+(/[^\s?#\\]*)?", text) and URL(text).host)
    except ValueError:
        return False
