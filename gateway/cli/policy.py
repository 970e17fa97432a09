"""`doorward policy`: the reviewer's tools. They exit 1 on a finding and 2 on misuse."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

if TYPE_CHECKING:
    from doorward.gateway.policy import Policy
    from doorward.gateway.policy.replay import Result

_folder = click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@click.group()
def policy() -> None:
    """Check and test a policy folder."""


@policy.command()
@_folder
def check(folder: Path | None) -> None:
    """Say whether the gateway would accept the policy in FOLDER."""
    from doorward.gateway.policy.loading import failures

    loaded, results = _examine(folder)
    if problems := failures(results):
        _refuse(problems)
    rules = {rule.location for rules in loaded.rules.values() for rule in rules}
    click.echo(
        f"Revision {loaded.revision} is valid: {_count(len(rules), 'rule')}, "
        f"{_count(len(results), 'case')}. {_cross_check(loaded)}"
    )


@policy.command()
@_folder
def test(folder: Path | None) -> None:
    """Run the cases in FOLDER/policies/tests, and list those that fail."""
    loaded, results = _examine(folder)
    if not results:
        raise click.ClickException("There are no cases in policies/tests.")
    failed = [result for result in results if result.failure]
    for result in failed:
        click.echo(f"{result.case.location}: {result.case.name}\n    {result.failure}")
    click.echo(f"{len(results) - len(failed)} passed, {len(failed)} failed. {_cross_check(loaded)}")
    if failed:
        raise click.exceptions.Exit(1)


def _examine(folder: Path | None) -> tuple["Policy", Sequence["Result"]]:
    from doorward.gateway.policy import PolicyError
    from doorward.gateway.policy.folder import read_folder
    from doorward.gateway.policy.loading import examine
    from doorward.gateway.settings import load_settings

    if folder is not None and not (folder / "policies.polar").exists():
        raise click.BadParameter(f"there is no policies.polar in {folder}", param_hint="FOLDER")
    settings = load_settings()
    try:
        return examine(read_folder(folder or settings.policy_folder()), settings.load_pack())
    except PolicyError as error:
        _refuse(error.problems)


def _refuse(problems: Sequence[object]) -> NoReturn:
    for problem in problems:
        click.echo(problem)
    click.echo(f"{_count(len(problems), 'problem')}. The gateway would refuse this policy.")
    raise click.exceptions.Exit(1)


def _cross_check(loaded: "Policy") -> str:
    if loaded.cross_checked:
        return "Cross-checked with oso."
    return "Not cross-checked: oso is not installed."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
