"""The `doorward` command. Each subcommand's module is imported only when it is used."""

import atexit
import gc
import pkgutil
from typing import Any

import click

_OBJECTS_PER_COLLECTION = 500_000
_COMMANDS = {
    "audit": "audit:audit",
    "backup": "backups:backup",
    "demo": "serving:demo",
    "doctor": "doctor.command:doctor",
    "fuzz": "fuzz.command:fuzz",
    "import": "csv_import.command:import_",
    "init": "init:init",
    "org": "directory:org",
    "policy": "policy:policy",
    "prune": "prune:prune",
    "redact": "redact:redact",
    "restore": "backups:restore",
    "serve": "serving:serve",
    "token": "token:token",
    "tools": "tools:tools",
    "user": "directory:user",
}


def _load(place: str) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{place}")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Group = _load(_COMMANDS[cmd_name])
        if cmd_name == "policy":
            for name in ("explain", "matrix", "replay", "status"):
                command.add_command(_load(f"review:{name}"))
        return command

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


@click.group(cls=_Commands)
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
