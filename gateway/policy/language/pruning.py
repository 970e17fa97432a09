"""Takes the names of removed tools out of the text of a Polar file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from doorward.gateway.policy.language import parser, syntax
from doorward.gateway.policy.language.syntax import Clause, Goal, Items, Literal, Logic, Test
from doorward.gateway.policy.spans import Span, item_removals, replaced

_OR_AFTER = re.compile(r"\s+or\s+")
_OR_BEFORE = re.compile(r"\s+or\s+\Z")


@dataclass(frozen=True)
class Gone:
    """The names that a folder no longer has."""

    tools: Collection[str] = ()
    actions: Collection[str] = ()
    arguments: Collection[str] = ()


def without_names(text: str, gone: Gone) -> str:
    """Removes each rule that can no longer hold, and each gone name from a list or an `or`.

    Neither changes what a rule means for the tools that stay. Any other use of a name is left.
    """
    return replaced(text, ((span, "") for span in _all_cuts(text, gone)))


def blanked(text: str, gone: Gone) -> str:
    """Like `without_names`, but what stays keeps its line and column."""
    if not gone.tools:
        return text
    cuts = _all_cuts(text, gone)
    return replaced(text, ((span, re.sub(r".", " ", text[slice(*span)])) for span in cuts))


def _all_cuts(text: str, gone: Gone) -> list[Span]:
    clauses, _ = parser.parse(syntax.Source("", text))
    cuts: list[Span] = []
    for clause in clauses:
        if _is_for_a_gone_action(clause, gone) or _never_holds(clause.body, clause, gone):
            cuts.append(_whole(text, clause))
        else:
            cuts += _cuts(text, clause.body, clause, gone)
    return cuts


def _is_for_a_gone_action(clause: Clause, gone: Gone) -> bool:
    if clause.name not in ("allow", "forbid") or len(clause.parameters) != 3:
        return False
    action = clause.parameters[1].term
    return isinstance(action, Literal) and action.value in gone.actions


def _named(test: Test, clause: Clause, gone: Gone) -> tuple[list[Literal], list[Literal]]:
    """The texts that a test compares a tool or an argument's name with, and those that are gone."""
    if not isinstance(test.left, syntax.Variable):
        return [], []
    steps = [step for _, step in test.left.steps]
    if steps == ["tool"] and test.left.name in _call_variables(clause):
        names = gone.tools
    elif not test.left.steps and test.left.name in _argument_variables(clause):
        names = gone.arguments
    else:
        return [], []
    terms = test.right.items if isinstance(test.right, Items) else (test.right,)
    texts = [term for term in terms if isinstance(term, Literal) and isinstance(term.value, str)]
    if test.operator not in ("=", "==", "in") or len(texts) != len(terms):
        return [], []
    return texts, [one for one in texts if one.value in names]


def _call_variables(clause: Clause) -> set[str]:
    """The parameters that are calls. A row may have a field called `tool` too."""
    return {
        one.term.name
        for one in clause.parameters
        if isinstance(one.term, syntax.Variable)
        if (one.type.name == "Call" if one.type else one.term.name == "call")
    }


def _argument_variables(clause: Clause) -> set[str]:
    """The variables that go through `call.unsourced`."""
    return {
        leaf.left.name
        for leaf in syntax.leaves(clause.body)
        if isinstance(leaf, Test) and isinstance(leaf.left, syntax.Variable)
        if _last_step(leaf.right) == "unsourced"
    }


def _last_step(term: syntax.Term | None) -> str:
    return term.steps[-1][1] if isinstance(term, syntax.Variable) and term.steps else ""


def _never_holds(goal: Goal, clause: Clause, gone: Gone) -> bool:
    if isinstance(goal, Test):
        texts, unwanted = _named(goal, clause, gone)
        return bool(texts) and texts == unwanted
    if isinstance(goal, Logic) and goal.operator in ("and", "or"):
        combine = any if goal.operator == "and" else all
        return combine(_never_holds(part, clause, gone) for part in goal.parts)
    return False


def _cuts(text: str, goal: Goal, clause: Clause, gone: Gone) -> Iterator[Span]:
    if isinstance(goal, Test) and isinstance(goal.right, Items):
        texts, unwanted = _named(goal, clause, gone)
        yield from item_removals(text, list(map(_span, texts)), list(map(_span, unwanted)))
    elif isinstance(goal, Logic):
        follows_a_kept_part = False
        for part in goal.parts:
            is_dead = goal.operator == "or" and _never_holds(part, clause, gone)
            if is_dead and isinstance(part, Test) and isinstance(part.right, Literal):
                end = _span(part.right)[1]
                if follows_a_kept_part and (before := _OR_BEFORE.search(text, clause.at, part.at)):
                    yield before.start(), end
                elif not follows_a_kept_part and (after := _OR_AFTER.match(text, end)):
                    yield part.at, after.end()
            else:
                follows_a_kept_part = True
                yield from _cuts(text, part, clause, gone)


def _span(literal: Literal) -> Span:
    return literal.at, literal.at + len(f'"{literal.value}"')


def _whole(text: str, clause: Clause) -> Span:
    """A rule with the comment just above it, and the blank line that set it apart."""
    start = text.index(clause.text, max(0, clause.at - len(clause.text)))
    end = start + len(clause.text)
    if text.startswith("\n", end):
        end += 1
    if text.endswith("\n\n", 0, start):
        start -= 1
    return start, end
