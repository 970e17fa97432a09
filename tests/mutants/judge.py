"""Whether a mutant's meaning changed, by asking oso and Casbin. It uses neither our tree nor Z3.

A principal, row or call starts blank. When oso reads a field that has no value yet, the question is
asked again for each value that the field could have. So it tries every case that the rules can
tell apart, in a world of two ids and lists of at most one row.
"""

import re
from functools import cache, partial
from itertools import combinations, product

import casbin
import yaml
from casbin.persist.adapters import StringAdapter

from doorward.gateway.policy.files.folder import AGENTS, GRANTS, MODEL, POLAR
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.language.checker import ENTRIES
from doorward.gateway.policy.language.oso_reference import Reference

_KINDS = {"shared": (), "@console": (), "@labels": (), "agent": ["agent"]}
_KINDS |= dict.fromkeys(["assistant", "@inbox", "@voice", "@attachments"], ("user",))
_CAP = 100_000_000
"""The only constant with which the shipped rules compare a total."""


class _Unset(BaseException):
    """It must pass through oso, which would turn an `Exception` into an error of its own."""


class _Blank:
    def __init__(self, path, of, chosen):
        self.__parts = path, of, chosen

    def __getattr__(self, name):
        owner, of, chosen = self.__parts
        path, field = f"{owner}.{name}", of.fields[name]
        if field.kind == "record":
            absent = field.nullable and getattr(self, f"{name}_id") is None
            return None if absent else _Blank(path, field, chosen)
        if path == "call.unsourced":  # A list of the call's own argument names.
            names = sorted(of.fields["args"].fields)
            if path not in chosen:
                raise _Unset(path, [[], *([name] for name in names)])
        if path not in chosen:
            raise _Unset(path, _values(field))
        if field.item.kind == "record":
            return [_Blank(path, field.item, chosen)] * chosen[path]
        return chosen[path]


def _values(of):
    plain = {"list": (0, 1), "boolean": (False, True), "integer": (1, 2), "text": ("a",)}
    plain["number"] = (_CAP - 1, _CAP, _CAP + 1)
    return [*(of.values or plain[of.kind]), *[None] * of.nullable]


def _explore(ask, chosen):
    """Each way to fill in what `ask` reads, with its answer."""
    try:
        answer = ask(chosen)
    except _Unset as unset:
        path, values = unset.args
        for value in values:
            yield from _explore(ask, chosen | {path: value})
    else:
        yield chosen, answer


class _Engines:
    def __init__(self, texts, schema):
        file = yaml.safe_load(texts[AGENTS])
        self._agents = file["agents"] | file["services"]
        # The judge knows no opt-ins, and no shipped agent has one.
        assert not any(a.get("learns") or a.get("schedules") for a in self._agents.values())
        assert "autonomous" not in str([a.get("send") for a in self._agents.values()])
        self._schema, self._oso = schema, Reference(texts[POLAR], schema)
        lines = [line for line in texts[GRANTS].splitlines() if line[:2] in ("p,", "g,")]
        model = casbin.Enforcer.new_model(text=texts[MODEL])
        enforcer = casbin.Enforcer(model, StringAdapter("\n".join(lines)))
        self.granted = cache(enforcer.enforce)
        self.inherited = cache(enforcer.get_implicit_roles_for_user)

    def roles(self, assigned):
        return sorted({*assigned, *(role for each in assigned for role in self.inherited(each))})

    def _may_have(self, actor, name):
        """By scope and allowlist."""
        tool = self._schema.pack.tools_by_name.get(name)
        kinds = _KINDS[tool.scope if tool else name]
        if kinds and actor.kind not in kinds:
            return False
        listed = actor.agent and self._agents[actor.agent]["tools"]
        return not actor.agent or (name in listed and name != "create_schedule")

    def answer(self, assigned, entry, about, chosen):
        """Of one entry rule, or of Casbin for the entry "grant"."""
        actor, name = self._actor(assigned, chosen), about[0]
        if entry == "reveal":
            return self._oso.holds((entry, *about), actor, None)
        if entry in ("allow", "forbid"):
            row = _Blank("row", self._schema.rows[name], chosen)
            return self._oso.holds((entry, *about), actor, row)
        granted = any(self.granted(role, name) for role in assigned)
        if entry == "grant" or name in FEATURES or not granted:
            return entry == "grant" and granted
        tool = self._schema.pack.tools_by_name[name]
        fixed = {"call.tool": name, "call.kind": tool.kind, "call.writes": tool.writes}
        call = _Blank("call", self._schema.calls[name], chosen | fixed)
        return self._oso.holds((entry, *about), actor, call)

    def level(self, assigned, entry, about, chosen):
        """All that such an entry is a part of.

        0 for a denial. For a call, 1 if it is only offered, 2 if it waits and 3 if it runs.
        """

        def holds(part):
            return self.answer(assigned, part, about, chosen)

        if entry == "reveal":
            return holds("reveal")
        if entry in ("allow", "forbid"):
            return holds("allow") and not holds("forbid")
        if not (holds("grant") and self._may_have(self._actor(assigned, chosen), about[0])):
            return 0
        return 1 if holds("forbid_call") else 2 if holds("needs_confirmation") else 3

    def _actor(self, assigned, chosen):
        fixed = {"id": 1, "org_id": 1, "roles": self.roles(assigned)}
        fixed |= {"assigned_roles": list(assigned), "autonomous": [], "learns": False}
        given = {f"actor.{name}": value for name, value in fixed.items()}
        return _Blank("actor", self._schema.principal, chosen | given)


def _differences(old, new):
    """`old` has each case with its answer. This gives those that `new` answers otherwise."""
    for chosen, before in old:
        for case, after in _explore(new, chosen):
            if after != before:
                yield case, "widens" if after > before else "tightens"


class Judge:
    def __init__(self, texts, schema):
        self._schema, self._old = schema, _Engines(texts, schema)
        self._clauses = re.findall(r"^(\w+\([^)]*)\)([^;]*);", texts[POLAR], re.MULTILINE)
        self._before = cache(lambda *asked: list(_explore(partial(self._old.answer, *asked), {})))

    def effects(self, texts, mutant):
        """An outcome can change only where one of its parts does, so those are compared first."""
        new, found = _Engines(texts, self._schema), set()
        for asked in self._questions(mutant, new):
            for case, _ in _differences(self._before(*asked), partial(new.answer, *asked)):
                old = _explore(partial(self._old.level, *asked), case)
                found |= {effect for _, effect in _differences(old, partial(new.level, *asked))}
            if len(found) == 2:
                break
        return frozenset(found)

    def _heads(self, head):
        """Those of the entry rules that a clause is, or is used by."""
        name = head.partition("(")[0]
        if name in ENTRIES:
            return {head}
        users = (other for other, body in self._clauses if re.search(rf"\b{name}\(", body))
        return set().union(*map(self._heads, users))

    def _about(self, head):
        schema, entry, named = self._schema, head.partition("(")[0], head.rpartition(": ")[2]
        if entry in ("allow", "forbid"):
            types = [named] if named in schema.rows else schema.rows
            return [(entry, (name, action)) for name in types for action in schema.action.values]
        names = schema.field_class.values if entry == "reveal" else (*schema.calls, *FEATURES)
        return [(entry, (name,)) for name in names]

    def _questions(self, mutant, new):
        """Those that the changed text can bear on. New inheritance can bear on any."""
        roles = self._schema.pack.roles
        # A role in a rule is met by whoever inherits it, so a mix of two that it names may matter.
        # So may any mix with a role that one of its helpers names.
        named = [role for role in roles if f'"{role}"' in mutant.old + mutant.new]
        used = " ".join(
            body for head, body in self._clauses if f" {head.partition('(')[0]}(" in mutant.old
        )
        in_helpers = [role for role in roles if f'"{role}"' in used]
        mixes = {tuple(sorted(pair)) for pair in product(in_helpers, roles) if len({*pair}) == 2}
        for assigned in ((), *combinations(roles, 1), *sorted({*combinations(named, 2), *mixes})):
            if mutant.file == POLAR:
                heads = sorted(self._heads(mutant.old.partition(")")[0]))
            else:
                heads = (
                    ["grant", *ENTRIES]
                    if new.roles(assigned) != self._old.roles(assigned)
                    else ["grant"]
                )
            for question in dict.fromkeys(q for head in heads for q in self._about(head)):
                yield assigned, *question
