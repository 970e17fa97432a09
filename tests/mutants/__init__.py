"""Mutants of the shipped policy, and what oso and Casbin, `diff` and the gateway make of each.

A mutant has one small mistake. oso and Casbin judge its effect independently, in a world of two ids
and lists of at most one row. A run tries one seeded role at each place. The widening mutants
that the gateway accepts grant `@voice` or `@attachments`, which by design need only one line.
"""

from dataclasses import dataclass

from doorward.gateway.infra.settings import packaged_policy
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.vetting import examine, failures, unproved
from doorward.gateway.review.diff.compare import diff
from tests.mutants.judge import Judge
from tests.mutants.operators import Mutant, mutants


@dataclass(frozen=True)
class Trial:
    mutant: Mutant
    judged: frozenset[str]
    """Whether it "widens" and whether it "tightens", according to oso and Casbin."""
    reported: frozenset[str]
    """The same according to `diff`, which may also say "unknown"."""
    caught_by: frozenset[str]
    """Of "cases" and "invariants". They are only run on a mutant that widens."""

    @property
    def fault(self):
        if self.judged != self.reported:
            return f"diff says {sorted(self.reported)}, but the judge says {sorted(self.judged)}"
        # These two are meant to take just that line.
        opt_in = self.mutant.new.endswith(("@voice\n", "@attachments\n"))
        if "widens" in self.judged and not (self.caught_by or opt_in):
            return "it widens access, and no case or invariant catches it"
        return None


class Bench:
    def __init__(self, pack):
        self.pack, self.texts = pack, read_folder(packaged_policy())
        self.policy = compile_policy(self.texts, pack)
        self.judge = Judge(self.texts, self.policy.schema)
        self.mutants = list(mutants(self.texts, self.policy))

    def run(self, mutant):
        """None for a mutant that the checker refuses, which says nothing about the rest."""
        texts = mutant.applied(self.texts)
        try:
            policy = compile_policy(texts, self.pack)
        except PolicyError:
            return None
        judged = self.judge.effects(texts, mutant)
        reported = frozenset(change.effect for change in diff(self.policy, policy))
        caught = {}
        if "widens" in judged:
            _, results = examine(texts, self.pack)
            caught = {"cases": failures(results), "invariants": unproved(policy)}
        return Trial(mutant, judged, reported, frozenset(k for k, v in caught.items() if v))
