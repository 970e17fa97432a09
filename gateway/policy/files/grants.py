"""model.conf and grants.csv: which roles inherit from which, and which tools each is granted."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import casbin

from doorward.gateway.policy.language.tree import Rule
from doorward.gateway.policy.problems import PolicyError, Problem, did_you_mean
from doorward.gateway.policy.types import Location
from doorward.tools import Pack

_MODEL = {
    "[request_definition]": "r = sub, tool",
    "[policy_definition]": "p = sub, tool",
    "[role_definition]": "g = _, _",
    "[policy_effect]": "e = some(where (p.eft == allow))",
    "[matchers]": "m = g(r.sub, p.sub) && r.tool == p.tool",
}
CONSOLE = "@console"
LABELS = "@labels"
INBOX = "@inbox"
VOICE = "@voice"
ATTACHMENTS = "@attachments"
FOR_PEOPLE = (INBOX, VOICE, ATTACHMENTS)
FEATURES = (CONSOLE, LABELS, *FOR_PEOPLE)
"""Parts of the gateway that are granted as a tool is."""
_MAX_LINE = 1000
_MAX_LINKS = 9
"""Casbin silently stops following inheritance past this."""


@dataclass(frozen=True)
class Grants:
    implied: Mapping[str, frozenset[str]]
    """Maps each role that can be assigned to itself and all that it inherits."""
    table: Mapping[str, Mapping[str, Sequence[Rule]]]
    """Every line that grants a tool, inherited ones included, by role and then by tool."""

    def lines(self, roles: Collection[str], tool: str) -> list[Rule]:
        found = {line for role in roles for line in self.table.get(role, {}).get(tool, ())}
        return sorted(found, key=lambda line: line.location)


@dataclass(frozen=True)
class _Line:
    number: int
    cells: Sequence[str]
    raw: str
    comment: str


def check_model(name: str, text: str) -> None:
    """The table is only right for this model, so any other is refused rather than half obeyed."""
    problems = []
    section = ""
    missing = dict(_MODEL)
    for number, raw in enumerate(text.split("\n"), 1):
        line = "".join(raw.partition("#")[0].split())
        if line in _MODEL:
            section = line
        elif line and not line.startswith(";"):
            expected = missing.pop(section, None)
            if expected is None or line != expected.replace(" ", ""):
                hint = f'expected "{expected}"' if expected else "this line is not part of it"
                problems.append(Problem(name, number, 1, f"only one model is supported: {hint}"))
    problems += [Problem(name, 1, 1, f'{key} with "{v}" is missing') for key, v in missing.items()]
    if problems:
        raise PolicyError(problems)


class GrantsFile:
    """Reads grants.csv. Casbin's own reader silently drops or changes what it does not expect."""

    def __init__(self, name: str, text: str, pack: Pack) -> None:
        self._name = name
        self._pack = pack
        self._problems: list[Problem] = []
        lines = list(self._read(text))
        self.is_whole = not self._problems
        """If a line could not be read, some groups may be missing."""
        self._grants = [line for line in lines if line.cells[0] == "p"]
        self._links = [line for line in lines if line.cells[0] == "g"]
        self.groups = sorted({line.cells[2] for line in self._links} - set(pack.roles))

    def compile(self, rules: str) -> Grants:
        """`rules` is the Polar text, which may be the only thing that uses a group."""
        self._check_names(rules)
        self._check_inheritance()
        if self._problems:
            raise PolicyError(sorted(self._problems))
        written: dict[tuple[str, ...], list[Rule]] = {}
        for line in self._grants:
            text = f"{line.comment}{line.raw}\n{', '.join(line.cells)}"
            rule = Rule(Location(self._name, line.number), True, text)
            written.setdefault(tuple(line.cells[1:]), []).append(rule)

        model = casbin.Enforcer.new_model(text="\n".join(map("\n".join, _MODEL.items())))
        enforcer = casbin.Enforcer(model)
        for grant in written:
            enforcer.add_policy(*grant)
        for line in self._links:
            enforcer.add_grouping_policy(*line.cells[1:])
        table: dict[str, dict[str, list[Rule]]] = {}
        for role in (*self._pack.roles, *self.groups):
            for holder, tool in enforcer.get_implicit_permissions_for_user(role):
                table.setdefault(role, {}).setdefault(tool, []).extend(written[holder, tool])
        implied = {
            role: frozenset({role, *enforcer.get_implicit_roles_for_user(role)})
            for role in self._pack.roles
        }
        return Grants(implied=implied, table=table)

    def _report(self, line: _Line, cell: int, message: str) -> None:
        column = line.raw.find(line.cells[cell], cell) + 1 if cell else 1
        self._problems.append(Problem(self._name, line.number, max(column, 1), message))

    def _read(self, text: str) -> Iterator[_Line]:
        comment = ""
        for number, raw in enumerate(text.split("\n"), 1):
            content, marked, _ = raw.partition("#")
            if not content.strip(' \t\xa0,;"'):
                comment = f"{comment}{raw}\n" if marked else ""
                continue
            separator = next((mark for mark in ",;\t" if mark in content), ",")
            row = next(
                csv.reader([content[:_MAX_LINE]], delimiter=separator, skipinitialspace=True)
            )
            kind, *cells = (cell.strip() for cell in row)
            line = _Line(number, [kind.lower(), *cells[:2]], raw, comment)
            comment = ""
            has_two_names = len(cells) >= 2 and all(cells[:2]) and not any(cells[2:])
            if has_two_names and len(content) <= _MAX_LINE and line.cells[0] in ("p", "g"):
                yield line
            else:
                self._report(line, 0, 'a line is "p, ROLE, tool", "g, ROLE, PARENT" or "# comment"')

    def _check_names(self, rules: str) -> None:
        roles = [*self._pack.roles, *self.groups]
        tools = [*self._pack.tools_by_name, *FEATURES]
        for line in (*self._grants, *self._links):
            role = line.cells[1]
            if role not in roles:
                self._report(line, 1, f'no role "{role}"{did_you_mean(role, roles)}')
        for line in self._grants:
            tool = line.cells[2]
            if tool in self._pack.aliases:
                self._report(line, 2, f'"{tool}" is an alias: grant "{self._pack.aliases[tool]}"')
            elif tool not in tools:
                self._report(line, 2, f'no tool "{tool}"{did_you_mean(tool, tools)}')
        used = {line.cells[1] for line in (*self._grants, *self._links)}
        for line in self._links:
            group = line.cells[2]
            if group not in self.groups:
                continue
            hint = did_you_mean(group, set(roles) - {group})
            if not re.fullmatch(r"[\w-]+", group, re.ASCII):
                self._report(line, 2, "a group's name is made of letters, digits, _ and -")
            elif group.casefold() in (role.casefold() for role in roles if role != group):
                self._report(line, 2, f'"{group}" differs from another role only in case{hint}')
            elif group not in used and f'"{group}"' not in rules:
                self._report(line, 2, f'no grant or rule uses the group "{group}"{hint}')

    def _check_inheritance(self) -> None:
        parents: dict[str, dict[str, _Line]] = {}
        for line in self._links:
            parents.setdefault(line.cells[1], {})[line.cells[2]] = line
        try:
            order = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"roles inherit in a circle: {', '.join(cycle)}"
            self._report(parents[cycle[0]][cycle[1]], 0, message)
            return
        links = dict.fromkeys(order, 0)
        for role in order:
            for parent, line in parents.get(role, {}).items():
                links[role] = max(links[role], links[parent] + 1)
                if links[parent] == _MAX_LINKS:
                    self._report(line, 0, f"a role can inherit through {_MAX_LINKS} links at most")
