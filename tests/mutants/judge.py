"""Whether a mutant's meaning changed, by asking oso and Casbin. It uses neither our tree nor Z3.

A principal, row or call starts blank. When oso reads a field that has no value yet, the question is
asked again for each value that the field could have. So it tries every case that the rules can
tell apart, in a world of two ids and lists of at most one row.
"""

import re
from functools import cache, partial
from itertools import combinations

import casbin
import yaml
from casbin.persist.adapters import StringAdapter

from doorward.gateway.policy.checker import ENTRIES
from doorward.gateway.policy.folder import AGENTS, GRANTS, MODEL, POLAR
from doorward.gateway.policy.grants import FEATURES
from doorward.gateway.policy.reference import Reference

_KINDS = {"shared": (), "@console": (), "agent": ["agent"]}
_KINDS |= dict.fromkeys(["assistant", "@inbox", "@voice"], ("user",))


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

    def _may_have(self, actor, name, tool):
        """By scope and allowlist."""
        kinds = _KINDS[tool.scope if tool else name]
        if kinds and actor.kind not in kinds:
            return False
        listed = actor.agent and self._agents[actor.agent]["tools"]
        return not actor.agent or (name in listed and name != "create_schedule")

    def level(self, assigned, kind, about, chosen):
        """0 for a denial. For a call, 1 if it is only offered, 2 if it waits and 3 if it runs."""
        fixed = {"actor.id": 1, "actor.org_id": 1, "actor.roles": self.roles(assigned)}
        fixed |= {"actor.autonomous": [], "actor.learns": False}  # No shipped agent has an opt-in.
        chosen = chosen | fixed | {"actor.assigned_roles": list(assigned)}
        actor, name = _Blank("actor", self._schema.principal, chosen), about[0]

        def holds(entry, target=None):
            return self._oso.holds((entry, *about), actor, target)

        if kind == "reveal":
            return holds("reveal")
        if kind in ("row", "allow", "forbid"):
            row = _Blank("row", self._schema.rows[name], chosen)
            if kind != "row":
                return holds(kind, row)
            return holds("allow", row) and not holds("forbid", row)
        granted = any(self.granted(role, name) for role in assigned)
        tool = self._schema.pack.tools_by_name.get(name)
        granted = granted and self._may_have(actor, name, tool)
        if name in FEATURES or not granted:
            return granted
        chosen |= {"call.tool": name, "call.kind": tool.kind, "call.writes": tool.writes}
        call = _Blank("call", self._schema.calls[name], chosen)
        return 1 if holds("forbid_call", call) else 2 if holds("needs_confirmation", call) else 3


class Judge:
    def __init__(self, texts, schema):
        self._schema, self._old = schema, _Engines(texts, schema)
        self._clauses = re.findall(r"^(\w+\([^)]*)\)([^;]*);", texts[POLAR], re.MULTILINE)
        self._before = cache(
            lambda *question: list(_explore(lambda c: self._old.level(*question, c), {}))
        )

    def effects(self, texts, mutant):
        new, found = _Engines(texts, self._schema), set()
        for question in self._questions(mutant, new):
            for chosen, before in self._before(*question):
                for case, after in _explore(partial(new.level, *question), chosen):
                    if after != before and self._counts(*question, case):
                        found.add("widens" if after > before else "tightens")
            if len(found) == 2:
                break
        return frozenset(found)

    def _counts(self, assigned, kind, about, case):
        """A change to what is allowed counts unless a forbid, which has not changed, hides it."""
        forbidden = _explore(partial(self._old.level, assigned, "forbid", about), case)
        return kind != "allow" or not all(holds for _, holds in forbidden)

    def _heads(self, head):
        """Those of the entry rules that a clause is, or is used by."""
        name = head.partition("(")[0]
        if name in ENTRIES:
            return {head}
        users = (other for other, body in self._clauses if re.search(rf"\b{name}\(", body))
        return set().union(*map(self._heads, users))

    def _asked(self, mutant):
        """What the changed text can bear on: an entry rule only bears on its own kind."""
        schema = self._schema
        calls = [("call", (name,)) for name in (*schema.calls, *FEATURES)]
        reveals = [("reveal", (name,)) for name in schema.field_class.values]
        heads = self._heads(mutant.old.partition(")")[0]) if mutant.file == POLAR else ()
        entries = {head.partition("(")[0] for head in heads} or set(ENTRIES)
        of_rows = [head for head in heads if head.startswith(("allow(", "forbid("))]
        types = {head.rpartition(": ")[2] for head in of_rows} if heads else {"Row"}
        types = sorted(types) if types <= schema.rows.keys() else schema.rows
        kind = "row" if "forbid" in entries else "allow"
        rows = [(kind, (name, action)) for name in types for action in schema.action.values]
        on_calls = not entries.isdisjoint(["forbid_call", "needs_confirmation"])
        return calls, calls * on_calls + reveals * ("reveal" in entries) + rows

    def _questions(self, mutant, new):
        roles, (calls, asked) = self._schema.pack.roles, self._asked(mutant)
        # A role in a rule is met by whoever inherits it, so a mix of two that it names may matter.
        named = [role for role in roles if f'"{role}"' in mutant.old + mutant.new]
        for assigned in ((), *combinations(roles, 1), *combinations(named, 2)):
            same = mutant.file == GRANTS and new.roles(assigned) == self._old.roles(assigned)
            for question in calls if same else asked:
                if not same or any(
                    new.granted(role, *question[1]) != self._old.granted(role, *question[1])
                    for role in assigned
                ):
                    yield assigned, *question
