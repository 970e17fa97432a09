"""The `doorward` command. Each subcommand's module is imported only when it is used."""

import atexit
import gc
import pkgutil
from typing import Any, NamedTuple

import click

_OBJECTS_PER_COLLECTION = 500_000


class _Entry(NamedTuple):
    place: str
    summary: str
    """It is kept here so that `doorward --help` imports no command."""


_SECTIONS = {
    "Start": {
        "demo": _Entry("serving:demo", "Run the gateway on demo data."),
        "init": _Entry("init:init", "Start a policy folder."),
        "serve": _Entry("serving:serve", "Run the gateway."),
        "token": _Entry("token:token", "Print a token for a user."),
        "doctor": _Entry("doctor.command:doctor", "Check that everything is set up."),
    },
    "Write and review a policy": {
        "tools": _Entry("tools:tools", "Add, remove, review and pin outside tools."),
        "policy": _Entry("policy:policy", "Check, test, explain, compare and prove a policy."),
        "fuzz": _Entry("fuzz.command:fuzz", "Fuzz a policy as each of its roles."),
    },
    "Manage users and their data": {
        "org": _Entry("directory:org", "Add and list organisations."),
        "user": _Entry("directory:user", "Add, change, suspend and list users."),
        "import": _Entry("csv_import.command:import_", "Add or update rows from CSV files."),
    },
    "Operate": {
        "audit": _Entry("audit:audit", "Check, export, archive and read the audit trail."),
        "backup": _Entry("backups:backup", "Write all stored data to a file."),
        "restore": _Entry("backups:restore", "Replace all stored data with a backup."),
        "prune": _Entry("prune:prune", "Delete old conversations, proposals and ended work."),
        "redact": _Entry("redact:redact", "Mask protected values in a stream of text."),
    },
}
_COMMANDS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}


def _load(place: str) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{place}")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = _load(_COMMANDS[cmd_name].place)
        if not isinstance(command, click.Group):
            return command
        if cmd_name == "policy":
            for name in ("explain", "matrix", "replay", "status"):
                command.add_command(_load(f"review.{name}:{name}"))
        for inner in command.commands.values():  # Click would cut each at the line's end.
            inner.short_help = inner.get_short_help_str(limit=200)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, section in _SECTIONS.items():
            rows = [(name.ljust(width), entry.summary) for name, entry in section.items()]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise  # Help and usage errors need none of the imports below.
        except Exception as error:
            from doorward.gateway.infra.errors import Refusal
            from doorward.gateway.infra.settings import SetupError
            from doorward.gateway.infra.storage.preflight import as_setup_error
            from doorward.gateway.policy import PolicyError

            error = as_setup_error(error) or error
            if not isinstance(error, SetupError | PolicyError | Refusal):
                raise
            click.echo(error, err=True)
            ctx.exit(1 if isinstance(error, PolicyError) else 2)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`doorward COMMAND --help` says more of each.",
)
@click.version_option(package_name="doorward")
def main() -> None:
    """A policy-as-code authorization gateway for the tool calls of a language model."""


def start_worker(vetted: str, *, demo: bool) -> Any:
    """Builds a worker's app. It is here so that the worker's imports cause no collections."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    return _load("serving:worker_app")(vetted, demo=demo)


def _as_a_program() -> None:
    """Runs `main` with few garbage collections, since nearly all its objects live to the end."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    main()
