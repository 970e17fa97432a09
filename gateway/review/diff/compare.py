"""Finds who gained or lost what between two revisions."""

from collections.abc import Iterator
from dataclasses import replace

from doorward.gateway.policy import Policy
from doorward.gateway.policy.files import folder
from doorward.gateway.policy.proofs.solver import SECONDS, Solver
from doorward.gateway.review.diff import (
    agents,
    databases,
    external_tools,
    fields,
    identity,
    limits,
    organisations,
    renames,
    totals,
)
from doorward.gateway.review.diff.access import AccessComparison
from doorward.gateway.review.diff.changes import PolicyChange, membership_changes

_COMPARED_FILES = {
    folder.POLAR,
    folder.MODEL,
    folder.GRANTS,
    folder.IDENTITY,
    folder.LIMITS,
    folder.FIELDS,
    folder.INVARIANTS,
    folder.TOOLS,
    folder.PINS,
    folder.AGENTS,
    folder.ORGANISATIONS,
    folder.PAGES,
}


def diff(old: Policy, new: Policy, seconds: float = SECONDS) -> list[PolicyChange]:
    """Compares rules and grants with the solver, for up to `seconds`, and the rest key by key."""
    new_names = renames.renamed_tools(old, new)
    renamed = renames.with_new_names(old, new_names)
    aligned = totals.aligned(replace(old, limits=renamed.limits), new)
    access = AccessComparison(aligned, new, Solver(seconds), new_names)
    return [
        *access.changes(),
        *_approvers(old, new),
        *fields.changes(renamed, new),
        *limits.changes(renamed, new),
        *totals.changes(renamed, new),
        *agents.changes(old.agents, new.agents),
        *_pages(renamed, new),
        *identity.changes(old.identity, new.identity, has_pack=not new.pack.is_empty),
        *_other_files(old, new),
        *external_tools.changes(old, new, new_names),
        *databases.changes(old, new),
        *organisations.changes(renamed, new),
        *access.weakened_invariants(),
    ]


def _approvers(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    """Whoever comes to inherit a role that rules name can approve, even if it has no grant."""
    named = set().union(*old.approvers.values()) & set().union(*new.approvers.values())
    for role in sorted({*old.pack.roles, *new.pack.roles}):
        before = named.intersection(old.grants.implied.get(role, ()))
        after = named.intersection(new.grants.implied.get(role, ()))
        yield from membership_changes("approval", role, "the right to approve as", before, after)


def _pages(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    """These are neutral, since a user has every granted tool in a chat that names no page."""
    for page in sorted(old.pages.keys() | new.pages.keys()):
        if page not in new.pages:
            yield PolicyChange("neutral", "pages", f"the page {page} is removed")
            continue
        if page not in old.pages:
            yield PolicyChange("neutral", "pages", f"the page {page} is added")
        before = old.pages.get(page, frozenset())
        after = new.pages[page]
        for verb, tools in (("gains", after - before), ("loses", before - after)):
            if tools:
                names = ", ".join(sorted(tools))
                yield PolicyChange("neutral", "pages", f"the page {page} {verb} {names}")


def _other_files(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    """A file that nothing here compares could widen access."""
    cases = {*old.texts.tests, *new.texts.tests}
    for name in sorted({*old.texts, *new.texts} - _COMPARED_FILES - cases):
        if old.texts.get(name) != new.texts.get(name):
            yield PolicyChange("unknown", "files", f"{name} differs")
