"""`doorward doctor`."""

import asyncio
import logging
import sys
from collections import Counter

import click

from doorward.gateway.cli.doctor.checks import Checkup
from doorward.gateway.cli.doctor.token import diagnose
from doorward.gateway.infra.settings import SetupError, load_settings


@click.command()
@click.option(
    "--examples",
    is_flag=True,
    help="Also put the pack's example sentences to the model, on demo data, and report a MISS for "
    "each wrong call. Each example costs a turn, and nothing is confirmed.",
)
@click.option(
    "--token",
    metavar="JWT",
    help="Only say whom this token names, or why it is refused. With -, it is read from stdin.",
)
@click.pass_context
def doctor(ctx: click.Context, examples: bool, token: str | None) -> None:
    """Check the database, Redis, secrets, policy, issuers and model. Exits 1 if any fails.

    It changes nothing. To check the first model's context, it sends up to 12,000 tokens, and
    48,000 more to an http:// URL or Ollama. Groq is sent neither.
    """
    logging.getLogger("doorward").addHandler(logging.NullHandler())  # The findings say it better.
    if token == "-":  # noqa: S105
        token = sys.stdin.read()
    if not asyncio.run(_examine(examples, token)):
        ctx.exit(1)


async def _examine(examples: bool, token: str | None) -> bool:
    try:
        settings = load_settings()
        pack = settings.load_pack()
    except SetupError as error:
        _echo_result("FAIL", "settings", str(error))
        return False
    if token is not None:
        found = await diagnose(settings, pack, token)
        _echo_result(found.state, found.subject, found.text)
        return found.state == "ok"
    checkup = Checkup(settings, pack)
    states = []
    async for result in checkup.results():
        _echo_result(result.state, result.subject, result.text)
        states.append((result.subject, result.state))
    healthy = all(state != "FAIL" for _, state in states)
    if not examples:
        return healthy
    if not (pack.demo and pack.demo.examples):
        _echo_result("FAIL", "examples", f"The pack {pack.name} has none. Leave out --examples.")
        return False
    if checkup.policy is None or ("model", "ok") not in states:
        _echo_result("FAIL", "examples", "They need the policy and a model. See above.")
        return False

    from doorward.gateway.cli.doctor.examples import try_examples

    counts: Counter[str] = Counter()
    click.echo()
    async for trial in try_examples(settings, pack, pack.demo, checkup.policy):
        counts[trial.state] += 1
        _echo_result(
            trial.state, trial.example.role, f"{trial.example.sentence}\n{trial.text}", width=14
        )
    tried = counts["right"] + counts["MISS"]
    skipped = f" Skipped: {counts['skip']}." if counts["skip"] else ""
    click.echo(f"\n{counts['right']} of {tried} reached the right call.{skipped}")
    return healthy and tried > 0 and not counts["MISS"]


def _echo_result(state: str, subject: str, text: str, width: int = 9) -> None:
    lead = f"{state:<6}{subject:<{width}} "
    click.echo(lead + text.replace("\n", "\n" + " " * len(lead)))
