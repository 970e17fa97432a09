"""The options with which `init` and `tools add` say where tools come from, and which to take."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import click

_SOURCES = {
    "openapi": click.option(
        "--openapi", metavar="SPEC", help="Guard the service of this OpenAPI file or URL."
    ),
    "mcp": click.option("--mcp", metavar="COMMAND_OR_URL", help="Guard this MCP server."),
    "client": click.option(
        "--client",
        metavar="[TOOLS.json]",
        is_flag=False,
        flag_value="",
        help="Guard tools that the client runs: those that it attaches, or those of this file.",
    ),
    "database": click.option(
        "--database", metavar="URL", help="Guard this PostgreSQL database, or this SQLite file."
    ),
}
ONE_SOURCE = "one of --openapi, --mcp, --client and --database"
_OTHERS = (
    click.option(
        "--service",
        metavar="NAME",
        help="What to call the service. By default, `init` uses the folder's name.",
    ),
    click.option(
        "--url", metavar="URL", help="Where an OpenAPI service is, if not where its document says."
    ),
    click.option(
        "--include",
        metavar="PATTERN",
        multiple=True,
        help="Take only these tools: a name, tag:NAME or method:GET, with * for any text. "
        "Of a database, these tables: TABLE, SCHEMA.TABLE or schema:SCHEMA. It can be repeated.",
    ),
    click.option(
        "--exclude",
        metavar="PATTERN",
        multiple=True,
        help="Leave out what matches. It wins over --include.",
    ),
    click.option(
        "--prefix",
        metavar="TEXT",
        help="Call each tool TEXT_name. Without it, a name that is taken gets the service's name "
        "as its prefix.",
    ),
)


@dataclass(frozen=True)
class SourceOptions:
    via: str | None = None
    location: str = field(default="", repr=False)
    """The file, URL or command that was given for `via`."""
    service: str | None = None
    url: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    prefix: str | None = None


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which gets them as one `options`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        sources = {via: location for via in _SOURCES if (location := given.pop(via)) is not None}
        if len(sources) > 1:
            raise click.UsageError(f"Give {ONE_SOURCE}.")
        via = next(iter(sources), None)
        options = SourceOptions(
            via=via,
            location=sources[via] if via else "",
            service=given.pop("service"),
            url=given.pop("url"),
            include=given.pop("include"),
            exclude=given.pop("exclude"),
            prefix=_prefix(given.pop("prefix")),
        )
        command(options=options, **given)

    for option in reversed((*_SOURCES.values(), *_OTHERS)):
        option(with_options)
    return with_options


def as_service_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def _prefix(given: str | None) -> str | None:
    if not given:
        return given
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", given):
        raise click.BadParameter("use up to 32 letters, digits, _ and -", param_hint="--prefix")
    return given if given.endswith(("_", "-")) else f"{given}_"
