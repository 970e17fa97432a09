"""Reads a service for `init` and `tools add`: its tools, and the variables that reach it."""

import os
import re
import secrets
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

import click
from sqlalchemy import URL

from doorward.gateway.backends.database.connections import ServiceDatabase
from doorward.gateway.backends.external.pinning.discovered import Offer, Offers
from doorward.gateway.backends.external.pinning.lock import visible
from doorward.gateway.backends.external.pinning.selection import Selection
from doorward.gateway.backends.external.pinning.sources import is_url, offered
from doorward.gateway.backends.external.settings import ENDINGS, read_endpoint, variable
from doorward.gateway.cli.source_options import SourceOptions
from doorward.gateway.infra.settings import Settings, SetupError, load_settings
from doorward.gateway.infra.storage.postgres_url import PostgresUrl


@dataclass(frozen=True)
class FoundService:
    name: str
    via: str
    offers: Offers
    others: Mapping[str, Offer] = field(default_factory=dict)
    """Tools that were not chosen, but may show whose a row is."""
    exclude: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """What .env should set. An empty value is one that the user may need to give."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Source:
    """One kind of place that tools come from."""

    locate: Callable[[str], dict[str, str]]
    """Gives the variables, by their endings, for the value of the kind's option."""
    evidence: tuple[str, ...] = ()
    """The patterns of the tools that may show whose a row is. With none, any tool may."""


def _document(location: str) -> dict[str, str]:
    return {"SPEC": location if is_url(location) else str(Path(location).absolute())}


def _server(location: str) -> dict[str, str]:
    return {"URL": location} if is_url(location) else {"COMMAND": _with_absolute_paths(location)}


def _database(location: str) -> dict[str, str]:
    """A SQLite file gets its absolute path, since the gateway will run in another folder."""
    file = Path(os.path.expanduser(location))  # noqa: PTH111 - `Path` raises for an unknown user
    if re.search("[:=@]", location) and not os.path.exists(file):  # noqa: PTH110
        # It is no path, and may hold a password, so no message may quote it.
        database = ServiceDatabase(location, "--database")
        if database.file is None:
            return {"URL": location.strip()}
        file = database.file
    return {"URL": URL.create("sqlite", database=str(file.absolute())).render_as_string()}


_SOURCES = {
    "openapi": _Source(locate=_document, evidence=("method:GET",)),
    "mcp": _Source(locate=_server),
    "client": _Source(locate=_document),
    "database": _Source(locate=_database),
}


def located(options: SourceOptions) -> dict[str, str]:
    """The variables that the options give, by their endings."""
    given = {}
    if options.via and options.location:
        given = _SOURCES[options.via].locate(options.location)
    if options.url:
        if options.via != "openapi":
            raise click.UsageError("--url is for an OpenAPI service. Give --mcp a server's URL.")
        given["URL"] = options.url.rstrip("/")
    return given


def database_name(url: str) -> str:
    if file := ServiceDatabase(url, "--database").file:
        return file.stem
    return PostgresUrl.parse(url, "--database").parameters.get("dbname", "")


def check_service_name(service: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", service):
        raise click.UsageError("Give --service a name of up to 40 of a-z, 0-9 and _.")


def read_service(
    settings: Settings, service: str, options: SourceOptions, home: Path, *, is_new: bool = True
) -> FoundService:
    """`home` is the folder in which the gateway will run."""
    via = options.via
    assert via  # noqa: S101
    check_service_name(service)
    present = {ending: settings.variables.get(variable(service, ending), "") for ending in ENDINGS}
    given = located(options)
    if not is_new:
        refuse_another_address(service, present, given)
    elif via == "mcp":
        present |= {"URL": "", "COMMAND": ""}
    values = present | given
    if via == "client" and not values["SPEC"]:
        advice = (
            "No tool is pinned yet. Once your agent has sent a request, "
            "`doorward tools accept --grant MEMBER` pins and grants its tools."
        )
        return FoundService(name=service, via=via, offers=Offers(), notes=(advice,))
    if is_new and values["COMMAND"] and not values["FOLDER"]:
        values["FOLDER"] = str(_working_folder(service, home, values["COMMAND"]))

    reading = _settings_for_reading(service, values)
    if options.url:
        read_endpoint(reading, service, via)
    offers = offered(reading, service, via, None, Selection(options.include, options.exclude))
    others = {}
    if offers.not_selected:
        evidence = Selection(include=_SOURCES[via].evidence, strict=False)
        others = offered(reading, service, via, None, evidence).tools

    notes = []
    if is_new and values["FOLDER"] and Path(values["FOLDER"]) in home.resolve().parents:
        notes.append(
            f"The server will run in {values['FOLDER']}, which holds this folder and its .env. "
            f"To keep it out, give it absolute paths and change {variable(service, 'FOLDER')}."
        )
    if is_new and via == "openapi":
        notes.append(_settle_url(service, values, offers))
    if is_new:
        values = _for_a_new_service(via, values)
    else:
        values = {ending: value for ending, value in given.items() if value != present[ending]}
    return FoundService(
        name=service,
        via=via,
        offers=offers,
        others=others,
        exclude=options.exclude,
        variables={variable(service, ending): value for ending, value in values.items()},
        notes=tuple(notes),
    )


def refuse_another_address(
    service: str, present: Mapping[str, str], given: Mapping[str, str]
) -> None:
    """The service's other tools, and its credential, would go to the new address too."""
    old = present["URL"] or present.get("COMMAND")
    new = given.get("URL") or given.get("COMMAND")
    if old and new and old.rstrip("/") != new.rstrip("/"):
        raise SetupError(
            f"{service} already has another address. Give --service a new name for a new service, "
            "or change the address in .env. Nothing was written."
        )


def _working_folder(service: str, home: Path, command: str) -> Path:
    """A server gets an empty folder, if the current one would put the gateway's .env in its reach.

    A command that names something in a folder above the gateway's can only run there.
    """
    home = home.resolve()
    if home != Path.cwd() and (Path.cwd() not in home.parents or _needs_this_folder(command)):
        return Path.cwd()
    own = home / ".doorward" / "servers" / service
    try:
        own.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}.") from None
    return own


def _needs_this_folder(command: str) -> bool:
    """Whether an argument is a relative path, or names a file or a Python module that is here."""
    here = {path.name.partition(".")[0] for path in Path.cwd().iterdir()} - {""}
    values = [word.rpartition("=")[2] for word in shlex.split(command)[1:]]
    starts = {re.split("[./:]", value)[0] for value in values}
    return bool(starts & here) or any(value.startswith(("./", "../")) for value in values)


def _settings_for_reading(service: str, values: Mapping[str, str]) -> Settings:
    environment = {variable(service, ending): value for ending, value in values.items()}
    # Until the document says where the service is, the credential goes with the request for it.
    if is_url(values["SPEC"]) and not values["URL"]:
        environment[variable(service, "URL")] = urljoin(values["SPEC"], "/")
    return load_settings(environment)


def _settle_url(service: str, values: dict[str, str], offers: Offers) -> str:
    """Takes the URL that the document states, unless one was given, and says where calls go."""
    stated = urljoin(values["SPEC"] if is_url(values["SPEC"]) else "", offers.url or "/")
    if is_url(stated) and not values["URL"]:
        values["URL"] = stated.rstrip("/")
    advice = "Set"
    if values["URL"]:
        advice = f"Calls will go to {values['URL']}. To change that, set"
    return visible(f"{advice} {variable(service, 'URL')} in .env.")


def _for_a_new_service(via: str, values: dict[str, str]) -> dict[str, str]:
    """The variables that are set, a fresh signing key, and those that the user may need."""
    suggested: tuple[str, ...] = ()
    if via != "client":
        suggested = ("ENV",) if values["COMMAND"] else ("URL", "CREDENTIAL", "HEADERS")
        values = values | {"SIGNING_KEY": values["SIGNING_KEY"] or secrets.token_urlsafe(36)}
    return {ending: value for ending, value in values.items() if value or ending in suggested}


def _with_absolute_paths(command: str) -> str:
    """The gateway will run in another folder, so the paths in a command are made absolute."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--mcp") from None
    paths = {word for word in words if re.search("[./]", word) and os.path.exists(word)}  # noqa: PTH110
    return shlex.join(str(Path(word).absolute()) if word in paths else word for word in words)
