"""Every way to make one small mistake in policies.polar or grants.csv."""

import json
import re
from dataclasses import dataclass, replace

from doorward.gateway.policy.files.folder import GRANTS, POLAR, Texts
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.language import parser, syntax
from doorward.gateway.policy.language.addresses import ADDRESS_TESTS
from doorward.gateway.policy.language.checker import ENTRIES
from doorward.gateway.policy.language.syntax import (
    Arithmetic,
    Items,
    Literal,
    Logic,
    Test,
    Use,
    Variable,
)

_OTHER_END = {"startswith": "endswith", "endswith": "startswith"}


@dataclass(frozen=True)
class Mutant:
    operator: str
    file: str
    at: int
    old: str
    new: str
    site: str
    """Mutants of one site differ only in the role that they bring in."""

    def applied(self, texts):
        text = texts[self.file]
        text = text[: self.at] + self.new + text[self.at + len(self.old) :]
        return Texts(
            texts | {self.file: _without_unused_helpers(text) if self.file == POLAR else text}
        )

    def __str__(self):
        old, new = (" ".join(text.split()) or "nothing" for text in (self.old, self.new))
        return f"{self.operator} in {self.file}\n    was: {old}\n    now: {new}"


def mutants(texts, policy):
    roles = list(policy.grants.table)
    for clause, old in _clauses(texts[POLAR]):
        for operator, site, body in _bodies(clause.body, roles):
            new = written(replace(clause, body=body))
            yield Mutant(operator, POLAR, clause.at, old, new, f"{clause.at} {site}")
        if clause.name in ("forbid", "forbid_call", "needs_confirmation"):
            yield Mutant("remove a forbid", POLAR, clause.at, old, "", str(clause.at))

    text = texts[GRANTS]
    for line in re.finditer(r"^([pg]), (\w+), (\S+)$", text, re.MULTILINE):
        for role in (role for role in roles if role != line[2]):
            new = f"{line[1]}, {role}, {line[3]}"
            yield Mutant("change a role", GRANTS, line.start(), line[0], new, line[0])
    for role in roles:
        lines = [f"p, {role}, {name}" for name in (*policy.schema.calls, *FEATURES)]
        lines += [f"g, {role}, {parent}" for parent in roles if parent != role]
        for line in lines:
            if line not in text.splitlines():
                site = line.replace(f" {role},", "", 1)
                yield Mutant("add a grant", GRANTS, len(text), "", f"{line}\n", site)


def _clauses(text):
    for clause in parser.parse(syntax.Source(POLAR, text))[0]:
        yield clause, text[clause.at : text.index(";", clause.at) + 1]


def _bodies(goal, roles):
    """The operator, the site and the new goal, for each mutation within a goal."""
    if isinstance(goal, Use) and goal.name == "has_role":
        actor, named = goal.arguments
        for role in (role for role in roles if role != named.value):
            yield "change a role", goal.at, replace(goal, arguments=(actor, Literal(0, role)))
    if not isinstance(goal, Logic):
        for index, (operator, new) in enumerate(_conditions(goal)):
            yield operator, f"{goal.at} {index}", new
        return
    if goal.operator == "forall":
        chosen, claim = goal.parts
        yield "some for all", f"some {id(goal)}", Logic("and", goal.parts)
        for operator, site, new in _bodies(claim, roles):
            yield operator, site, replace(goal, parts=(chosen, new))
        return
    parts, other = goal.parts, "or" if goal.operator == "and" else "and"
    for i, part in enumerate(parts):
        before, after = parts[:i], parts[i + 1 :]
        if len(parts) > 1:
            yield "drop a condition", f"drop {id(part)}", replace(goal, parts=before + after)
        if after:
            pair = Logic(other, (part, after[0]))
            swapped = replace(goal, parts=(*before, pair, *after[1:]))
            yield "swap and/or", f"swap {id(part)}", swapped
        for operator, site, new in _bodies(part, roles):
            yield operator, site, replace(goal, parts=(*before, new, *after))


def _conditions(goal):
    """The mutations of a test of text, of an address or of a sum."""
    if isinstance(goal, Use) and goal.name in ADDRESS_TESTS:
        text, place, *segments = goal.arguments
        method = "endswith" if goal.name == "mail_domain" else "startswith"
        affix = {"mail_domain": "@", "url_host": "https://"}.get(goal.name, "") + place.value
        yield "an affix for an address", Test(0, text, method, Literal(0, affix))
        shorter = Literal(0, place.value[:-1])
        yield "change a place", replace(goal, arguments=(text, shorter, *segments))
        if segments:
            yield "drop a segment", replace(goal, arguments=goal.arguments[:-1])
    elif isinstance(goal, Test) and goal.operator in _OTHER_END:
        yield "swap the ends", replace(goal, operator=_OTHER_END[goal.operator])
        if isinstance(goal.right, Literal):
            affix = goal.right.value
            shorter = affix[:-1] if goal.operator == "startswith" else affix[1:]
            yield "shorten an affix", replace(goal, right=Literal(0, shorter))
            yield "change letter case", replace(goal, right=Literal(0, affix.swapcase()))
    elif isinstance(goal, Test):
        for side in ("left", "right"):
            for operator, new in _sums(getattr(goal, side)):
                yield operator, replace(goal, **{side: new})


def _sums(term):
    if isinstance(term, Arithmetic):
        yield "change arithmetic", replace(term, operator="-" if term.operator == "+" else "+")
        yield "drop an operand", term.left
        for side in ("left", "right"):
            for operator, new in _sums(getattr(term, side)):
                yield operator, replace(term, **{side: new})


def written(clause):
    """A parameter that is no longer used gets its underscore, as the checker would ask."""
    body = _goal(clause.body)
    used = set(re.findall(r"(?<![.\w])\w+", re.sub(r'"[^"]*"', "", body)))

    def parameter(p):
        name = _term(p.term)
        unused = isinstance(p.term, Variable) and name not in used and name[0] != "_"
        return "_" * unused + name + (f": {p.type.name}" if p.type else "")

    head = f"{clause.name}({', '.join(map(parameter, clause.parameters))})"
    return f"{head} if {body};" if body else f"{head};"


def _goal(goal):
    match goal:
        case Logic("not", (part,)):
            return f"not ({_goal(part)})"
        case Logic("forall", (chosen, claim)):
            return f"forall({_goal(chosen)}, {_goal(claim)})"
        case Test(_, left, "startswith" | "endswith" as method, right):
            return f"{_term(left)}.{method}({_term(right)})"
        case Logic(operator, parts):
            texts = (f"({_goal(p)})" if isinstance(p, Logic) else _goal(p) for p in parts)
            return f" {operator} ".join(texts)
        case Use(_, name, arguments):
            return f"{name}({', '.join(map(_term, arguments))})"
        case Test(_, left, operator, right):
            return f"{_term(left)} {operator} {_term(right)}" if operator else _term(left)


def _term(term):
    match term:
        case Literal(_, value):
            return "nil" if value is None else json.dumps(value, ensure_ascii=False)
        case Variable(_, name, steps):
            return ".".join([name, *(step for _, step in steps)])
        case Arithmetic(_, left, operator, right):
            return f"({_term(left)} {operator} {_term(right)})"
        case Items(_, items):
            return f"[{', '.join(map(_term, items))}]"


def _without_unused_helpers(text):
    for name in set(re.findall(r"^(\w+)\(", text, re.MULTILINE)) - set(ENTRIES):
        if not re.search(rf"[ (]{name}\(", text):
            text = re.sub(rf"^{name}\([^;]*;", "", text, flags=re.MULTILINE)
    return text
