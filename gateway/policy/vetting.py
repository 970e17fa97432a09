"""Accepts a policy folder whole or not at all: it must compile, pass its cases, and be proved.

Vetting loads oso and Z3, so a worker has another process do it (`server/reload/validate.py`).
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from doorward.gateway.policy.cases.reader import Case
from doorward.gateway.policy.cases.runner import Result, SqlCheck, replay
from doorward.gateway.policy.engine import Policy
from doorward.gateway.policy.files.folder import INVARIANTS, POLAR, Texts
from doorward.gateway.policy.forks import forked
from doorward.gateway.policy.language import oso_reference
from doorward.gateway.policy.loading import compile_with_cases
from doorward.gateway.policy.problems import PolicyError, Problem
from doorward.gateway.policy.proofs.prove import prove
from doorward.tools import Pack


def vet(
    texts: Texts,
    pack: Pack,
    *checks: Callable[[Policy], Sequence[Problem]],
    sql_check: SqlCheck | None = None,
) -> Policy:
    """Raises `PolicyError` unless the files validate, the cases pass and the invariants hold.

    `checks` are those of higher layers, such as the check of a named query's SQL.
    """
    policy, cases = compile_with_cases(texts, pack, texts.tests)
    with proving(policy) as wait_for_proofs:
        results = run_cases(policy, cases, sql_check)
        for check in checks:
            if problems := check(policy):
                raise PolicyError(problems)
        if problems := failures(results):
            raise PolicyError(problems)
        if problems := wait_for_proofs():
            raise PolicyError(problems)
    return policy


def examine(
    texts: Texts, pack: Pack, sql_check: SqlCheck | None = None
) -> tuple[Policy, Sequence[Result]]:
    """Compiles the policy and runs its cases. A case may have failed, so never serve this one."""
    policy, cases = compile_with_cases(texts, pack, texts.tests)
    return policy, run_cases(policy, cases, sql_check)


def run_cases(
    policy: Policy, cases: Sequence[Case], sql_check: SqlCheck | None
) -> Sequence[Result]:
    text = policy.texts[POLAR]
    try:
        oso = oso_reference.Reference(text, policy.schema) if policy.cross_checked else None
    except oso_reference.Rejected as error:
        raise PolicyError([Problem(POLAR, 1, 1, f"oso refuses this file: {error}")]) from None
    return [replay(policy, case, oso, sql_check) for case in cases]


def failures(results: Sequence[Result]) -> Sequence[Problem]:
    problems = []
    for result in results:
        if result.failure:
            place = result.case.location
            message = f"{result.case.name}: {result.failure}"
            problems.append(Problem(place.file, place.line, 1, message))
    return problems


def proving(policy: Policy) -> AbstractContextManager[Callable[[], Sequence[Problem]]]:
    """Starts `unproved` on another core. The context gives a function that waits for it."""
    if not _has_invariants(policy):
        return nullcontext(list)
    import z3  # noqa: F401 - The record of vetting lists the modules of this process.

    return forked(partial(unproved, policy))


def _has_invariants(policy: Policy) -> bool:
    return INVARIANTS in policy.texts or bool(policy.agents.all)


def unproved(policy: Policy) -> Sequence[Problem]:
    """Gives a problem for each invariant that is not proved. With none, Z3 is not loaded."""
    if not _has_invariants(policy):
        return []
    try:
        return [proof.problem for proof in prove(policy) if proof.status != "proved"]
    except PolicyError as error:
        return error.problems
