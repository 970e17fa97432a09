"""`doorward fuzz`. It exits 1 on a finding and 2 on misuse."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from doorward.gateway.cli.fuzz import runner
from doorward.gateway.cli.fuzz.examples import with_examples
from doorward.gateway.cli.fuzz.reach import describe_reach
from doorward.gateway.cli.fuzz.scratch import scratch_gateway
from doorward.gateway.cli.fuzz.scratch_policy import scratch_policy
from doorward.gateway.cli.options import folder_argument
from doorward.gateway.cli.output import counted
from doorward.gateway.infra.settings import SetupError, load_settings
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.tools import Pack

_CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "no_protected_value",
)
_TOOLS = "/api/v1/tools/"


@dataclass(frozen=True)
class _Options:
    seed: int
    examples: int
    only: Sequence[str]
    phases: Sequence[str]
    strict: bool
    skipped: Sequence[str]


@click.command()
@folder_argument
@click.option(
    "--role",
    "roles",
    multiple=True,
    help="A role to fuzz as. By default, each role. It can be repeated.",
)
@click.option("--seed", type=click.IntRange(0), help="Repeat a run. By default, a new seed.")
@click.option(
    "--examples",
    type=click.IntRange(1, 100_000),
    default=5,
    show_default=True,
    help="Random requests for each operation.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="TEXT",
    help="Fuzz only the operations whose method and path hold this, such as /tools/ or GET.",
)
@click.option(
    "--phase",
    "phases",
    type=click.Choice(["examples", "fuzzing", "coverage", "stateful"]),
    multiple=True,
    default=["examples", "fuzzing"],
    help="What to send. By default, the first two. The others are boundary values, and chains of "
    "requests. It can be repeated.",
)
@click.option(
    "--strict",
    is_flag=True,
    help="Make every check of schemathesis, such as that a request which fits the schema is taken.",
)
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave each role's report and scratch database in this new folder.",
)
def fuzz(
    folder: Path | None, roles: Sequence[str], seed: int | None, keep: Path | None, **rest: Any
) -> None:
    """Fuzz the policy in FOLDER as each of its roles, on scratch data.

    It fails on a 5xx, an answer outside /openapi.json, or a protected value that the role may not
    see. Stand-ins answer for your model, your services and your databases. A pack's handlers run as
    they are written.
    """
    if find_spec("schemathesis") is None:
        raise SetupError(
            "`doorward fuzz` needs schemathesis. In Doorward's checkout, run "
            "`pip install '.[fuzz]'`."
        )
    if keep is not None and keep.exists():
        raise click.BadParameter(f"{keep} exists already", param_hint="--keep")
    settings = load_settings()
    texts = read_folder(folder or settings.policy_folder())
    pack = settings.for_policy(texts).load_pack()
    policy = compile_policy(texts, pack)
    known = policy.pack.roles
    if not set(roles) <= set(known):
        raise click.BadParameter(f"the roles are {', '.join(known)}", param_hint="--role")
    if seed is None:
        seed = secrets.randbelow(10**6)
    options = _Options(seed=seed, skipped=_postgresql_queries(policy), **rest)

    click.echo(f"Fuzzing revision {policy.revision} with --seed {options.seed}.")
    policy = scratch_policy(policy, pack)
    if options.skipped:
        click.echo(f"Skipped, since their SQL needs PostgreSQL: {', '.join(options.skipped)}.")
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)  # Some requests are no valid HTTP.
    passed = {}
    with TemporaryDirectory(prefix="doorward-fuzz-") as temporary:
        for role in dict.fromkeys(roles or known):
            place = (keep or Path(temporary)) / role
            passed[role] = asyncio.run(_fuzz_as(role, policy, pack, place, options))
    if all(outcome is None for outcome in passed.values()):
        raise SetupError("Nothing was fuzzed. Give the pack `People`, or a `Demo` with users.")
    if failed := [role for role, outcome in passed.items() if outcome is False]:
        click.echo(f"Failed as {', '.join(failed)}. Repeat it with --seed {options.seed}.")
        raise click.exceptions.Exit(1)
    click.echo("No answer was a 5xx, was outside the schema or showed a protected value.")


def _postgresql_queries(policy: Policy) -> list[str]:
    """The named queries that are written for PostgreSQL, since a scratch database is SQLite."""
    tools = [tool for tool in policy.pack.tools if isinstance(tool, DatabaseTool)]
    return [tool.name for tool in tools if tool.sql and tool.database.dialect == "postgresql"]


def _operations(schema: dict[str, Any], skipped: Sequence[str], only: Sequence[str]) -> list[str]:
    names: list[str] = []
    for path, methods in schema["paths"].items():
        if path.removeprefix(_TOOLS) not in skipped:
            names += (f"{method.upper()} {path}" for method in methods)
    for text in only:
        if not any(text in name for name in names):
            message = f'no operation that can be fuzzed has "{text}" in its method and path'
            raise click.BadParameter(message, param_hint="--only")
    return [name for name in names if not only or any(text in name for text in only)]


async def _fuzz_as(
    role: str, policy: Policy, pack: Pack, folder: Path, options: _Options
) -> bool | None:
    """Prints one role's result, and returns whether it passed, or None if it was skipped."""
    try:
        folder.mkdir(parents=True)  # noqa: ASYNC240
    except OSError as error:
        raise SetupError(f"{folder}: {error.strerror}.") from None
    async with scratch_gateway(policy, pack, folder) as scratch:
        operations = _operations(scratch.schema, options.skipped, options.only)
        login = await scratch.log_in(role)
        if login is None:
            click.echo(f"{role}: skipped, since the pack has no `People`, and no such demo user.")
            return None
        count = counted(len(operations), "operation")
        click.echo(f"{role}: {count} as the user {login.user}... ", nl=False)
        checks = "all" if options.strict else ",".join(_CHECKS)
        outcome = await runner.run(
            folder,
            with_examples(scratch.schema, policy),
            [
                f"--url={scratch.url}",
                f"--seed={options.seed}",
                f"--max-examples={options.examples}",
                f"--phases={','.join(options.phases)}",
                f"--checks={checks}",
                *(f"--include-name={name}" for name in operations),
            ],
            config=f'headers.Authorization = "{login.bearer}"\n',
            hidden={runner.ANYONE_ELSE: login.hidden},
        )
        reach = await describe_reach(scratch.gateway.database)
    click.echo("passed." if outcome.passed else f"FAILED.\n{outcome.report}")
    for line in reach:
        click.echo(f"  {line}")
    return outcome.passed
