"""`doorward policy`: the reviewer's tools. They exit 1 on a finding and 2 on misuse."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from doorward.gateway.cli.options import folder_argument
from doorward.gateway.cli.output import counted

if TYPE_CHECKING:
    from doorward.gateway.policy import Policy
    from doorward.gateway.policy.files.folder import Texts
    from doorward.tools import Pack

_LISTED = 10
_timeout = click.option(
    "--timeout",
    "seconds",
    type=click.IntRange(1, 86_400),
    default=30,
    show_default=True,
    help="Seconds for the solver, in all.",
)


@click.group()
def policy() -> None:
    """Check, test, explain, compare and prove a policy."""


@policy.command()
@folder_argument
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
def check(folder: Path | None, strict: bool) -> None:
    """Say whether the gateway would accept the policy in FOLDER, and warn of likely mistakes.

    It warns of rules that never match or are redundant, grants that reach no row, addresses tested
    with startswith or endswith, and writes with no confirmation.
    """
    from doorward.gateway.backends.database import case_queries, named_queries
    from doorward.gateway.policy import PolicyError
    from doorward.gateway.policy.forks import forked
    from doorward.gateway.policy.loading import compile_with_cases
    from doorward.gateway.policy.vetting import failures, proving, run_cases
    from doorward.gateway.review.lint import warnings

    try:
        texts, pack = _read(folder)
        loaded, cases = compile_with_cases(texts, pack, texts.tests)
        with proving(loaded) as unproved, forked(lambda: warnings(loaded)) as warned:
            results = run_cases(loaded, cases, case_queries.refusal)
            problems = [*failures(results), *named_queries.problems(loaded), *unproved()]
            likely_mistakes = warned()
    except PolicyError as error:
        _refuse(error.problems)
    if problems:
        _refuse(problems, likely_mistakes)
    rules = {rule.location for rules in loaded.rules.values() for rule in rules}
    click.echo(
        f"Revision {loaded.revision} is valid: {counted(len(rules), 'rule')}, "
        f"{counted(len(results), 'case')}. {_cross_check(loaded)}"
    )
    for mistake in likely_mistakes:
        click.echo(mistake)
    if strict and likely_mistakes:
        raise click.exceptions.Exit(1)


@policy.command()
@folder_argument
@click.option(
    "--junit",
    "report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the results here, as JUnit XML.",
)
@click.option(
    "--strict", is_flag=True, help="List each rule and grant that no case exercises, and exit 1."
)
def test(folder: Path | None, report: Path | None, strict: bool) -> None:
    """Run the cases in FOLDER/policies/tests. List those that fail, and the rules left untested."""
    from doorward.gateway.backends.database import case_queries
    from doorward.gateway.policy import PolicyError
    from doorward.gateway.policy.cases.reports import coverage, junit
    from doorward.gateway.policy.files.folder import GRANTS
    from doorward.gateway.policy.problems import Problem
    from doorward.gateway.policy.vetting import examine

    try:
        loaded, results = examine(*_read(folder), case_queries.refusal)
    except PolicyError as error:
        _write(report, junit([], error.problems))
        _refuse(error.problems)
    if not results:
        _write(report, junit([], [Problem("policies/tests", 1, 1, "there are no cases")]))
        raise click.ClickException("There are no cases in policies/tests.")
    failed = [result for result in results if result.failure]
    for result in failed:
        click.echo(f"{result.case.location}: {result.case.name}\n    {result.failure}")
    click.echo(f"{len(results) - len(failed)} passed, {len(failed)} failed. {_cross_check(loaded)}")
    total, untested = coverage(loaded, results)
    click.echo(f"Passing cases exercise {total - len(untested)} of {total} rules and grants.")
    if not failed:  # A long list would push a failure out of sight.
        listed = untested
        if not strict:
            listed = [rule for rule in untested if rule.location.file != GRANTS][:_LISTED]
        for rule in listed:
            click.echo(f"{rule.location}: not exercised: {rule.title}")
        if len(listed) < len(untested):
            click.echo(f"--strict lists all {len(untested)} that are not exercised.")
    _write(report, junit(results))
    if failed or (strict and untested):
        raise click.exceptions.Exit(1)


@policy.command()
@click.argument("old")
@click.argument("new")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown"]),
    default="text",
    show_default=True,
    help="How to print the report.",
)
@_timeout
def diff(old: str, new: str, form: str, seconds: int) -> None:
    """Say who gains or loses what from OLD to NEW, each a policy folder or a git revision.

    Exits 1 if access widens, or if a change that could widen it cannot be judged.

    In the report, `A, B` means either role alone, and `A + B` someone who holds both.
    """
    from doorward.gateway.review.diff import report
    from doorward.gateway.review.diff.compare import diff as compare

    found = compare(_revision(old, "OLD"), _revision(new, "NEW"), seconds)
    click.echo(report.as_markdown(found) if form == "markdown" else report.as_text(found))
    if any(change.needs_review for change in found):
        raise click.exceptions.Exit(1)


@policy.command()
@folder_argument
@_timeout
def prove(folder: Path | None, seconds: int) -> None:
    """Show that nothing which the policy allows violates FOLDER/policies/invariants.polar."""
    from doorward.gateway.policy import PolicyError
    from doorward.gateway.policy.loading import compile_policy
    from doorward.gateway.policy.proofs.prove import prove as prove_all

    try:
        proofs = prove_all(compile_policy(*_read(folder)), seconds)
    except PolicyError as error:
        _refuse(error.problems)
    if not proofs:
        raise click.ClickException("There are no invariants in policies/invariants.polar.")
    for proof in proofs:
        status = proof.status if proof.status == "proved" else proof.status.upper()
        click.echo(f"{status:<9}{proof.invariant.name}  ({proof.invariant.location})")
        for line in proof.detail:
            click.echo(f"{'':<9}{line}")
    proved = sum(proof.status == "proved" for proof in proofs)
    click.echo(f"{proved} of {counted(len(proofs), 'invariant')} proved.")
    if proved < len(proofs):
        raise click.exceptions.Exit(1)


def _read(folder: Path | None) -> tuple["Texts", "Pack"]:
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.policy.files.folder import read_folder

    settings = load_settings()
    texts = read_folder(folder or settings.policy_folder())
    return texts, settings.for_policy(texts).load_pack()


def _revision(name: str, side: str) -> "Policy":
    """Compiles one side of a diff. Its cases and invariants need not pass: a diff may show why."""
    from doorward.gateway.infra.settings import load_settings
    from doorward.gateway.policy import PolicyError
    from doorward.gateway.policy.files.folder import POLAR, read_folder
    from doorward.gateway.policy.loading import compile_policy
    from doorward.gateway.review.diff.git import NoRevision, read_revision

    settings = load_settings()
    try:
        if name and Path(name, POLAR).exists():
            texts = read_folder(Path(name))
        else:
            texts = read_revision(settings.policy_dir or Path.cwd(), name)
        return compile_policy(texts, settings.for_policy(texts).load_pack())
    except (NoRevision, OSError) as error:
        message = f'"{name}" is not a folder with a {POLAR}, nor a git revision of one ({error})'
        raise click.BadParameter(message, param_hint=side) from None
    except PolicyError as error:
        click.echo(f"{side} ({name}) cannot be compared:")
        _refuse(error.problems)


def _write(path: Path | None, content: bytes) -> None:
    try:
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise click.BadParameter(f"{path}: {error.strerror}", param_hint="--junit") from None


def _refuse(problems: Sequence[object], likely_mistakes: Sequence[object] = ()) -> NoReturn:
    for problem in (*problems, *likely_mistakes):
        click.echo(problem)
    click.echo(f"{counted(len(problems), 'problem')}. The gateway would refuse this policy.")
    raise click.exceptions.Exit(1)


def _cross_check(loaded: "Policy") -> str:
    if loaded.cross_checked:
        return "Cross-checked with oso."
    return "Not cross-checked: oso is not installed."
