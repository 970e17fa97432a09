"""Compiles the files of a policy folder, for a pack, into a `Policy`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from doorward.gateway.policy.cases.reader import Case, parse_cases
from doorward.gateway.policy.catalog.builtin_tools import BUILTIN_TOOLS
from doorward.gateway.policy.catalog.database_rows import Database
from doorward.gateway.policy.catalog.external_tool import fixed_of
from doorward.gateway.policy.declared_tools import extend
from doorward.gateway.policy.engine import Policy
from doorward.gateway.policy.files.agents import Agents, check_names, parse_agents
from doorward.gateway.policy.files.fields import parse_fields
from doorward.gateway.policy.files.folder import (
    AGENTS,
    FIELDS,
    GRANTS,
    IDENTITY,
    LIMITS,
    MODEL,
    ORGANISATIONS,
    PAGES,
    PINS,
    POLAR,
    TOOLS,
    Texts,
)
from doorward.gateway.policy.files.grants import FEATURES, GrantsFile, check_model
from doorward.gateway.policy.files.identity import parse_identity
from doorward.gateway.policy.files.limits import parse_limits
from doorward.gateway.policy.files.organisations import parse_organisations
from doorward.gateway.policy.files.pages import parse_pages
from doorward.gateway.policy.language import oso_reference
from doorward.gateway.policy.language.checker import compile_rules
from doorward.gateway.policy.language.pruning import blanked
from doorward.gateway.policy.language.tree import Rules
from doorward.gateway.policy.language.types import Schema
from doorward.gateway.policy.organisation_rules import organisation_rules
from doorward.gateway.policy.problems import PolicyError, Problem
from doorward.gateway.policy.stale_names import gather_stale_names
from doorward.gateway.policy.total_rules import compile_totals
from doorward.gateway.policy.undeclared import undeclared
from doorward.tools import Pack

T = TypeVar("T")


def compile_policy(texts: Texts, pack: Pack) -> Policy:
    """Checks the files, but runs no case or proof. Serve it only if `vet` accepted these texts."""
    policy, _cases = compile_with_cases(texts, pack, ())
    return policy


def compile_with_cases(texts: Texts, pack: Pack, tests: Sequence[str]) -> tuple[Policy, list[Case]]:
    """Also reads the case files named in `tests`. One `PolicyError` lists every problem."""
    try:
        return _compile(texts, pack, tests)
    except PolicyError as error:
        raise PolicyError(gather_stale_names(texts, error.problems)) from None


def _compile(texts: Texts, pack: Pack, tests: Sequence[str]) -> tuple[Policy, list[Case]]:
    problems = list(texts.unread)
    pack, agents, databases = _declarations(texts, pack)
    off = undeclared(texts, pack)

    def parse(name: str, parser: Callable[..., T], *arguments: Any) -> T | None:
        """Gives None for a file that is absent or has problems."""
        if name not in texts:
            return None
        try:
            return parser(name, texts[name], *arguments)
        except PolicyError as error:
            problems.extend(error.problems)
            return None

    identity = parse(IDENTITY, parse_identity, not pack.is_empty)
    limits = parse(LIMITS, parse_limits, pack.roles, not pack.is_empty)
    pages = parse(PAGES, parse_pages, pack.tools_by_name, agents.pages) or {}
    fields = parse(FIELDS, parse_fields, pack)
    organisations = parse(ORGANISATIONS, parse_organisations, pack, off.tools)
    parse(MODEL, check_model)
    grants_file = GrantsFile(GRANTS, texts.get(GRANTS, ""), pack)
    grants = parse(GRANTS, lambda *_: grants_file.compile(texts.get(POLAR, "")))
    groups = grants_file.groups if GRANTS in texts and grants_file.is_whole else None
    classes = fields.classes if fields else None
    if limits is None and ".totals" in texts.get(POLAR, ""):
        raise PolicyError(sorted(problems))  # Each total that a rule reads would seem misspelt.
    totals = limits.totals if limits else {}
    schema = Schema(
        pack, groups=groups, classes=classes, agents=agents.all, features=FEATURES, totals=totals
    )
    rules = parse(POLAR, lambda name, text: compile_rules(name, blanked(text, off), schema))
    if totals and (derived := parse(LIMITS, compile_totals, schema)) and rules is not None:
        rules = _joined(derived, rules)
    if organisations and rules is not None:
        rules = _joined(organisation_rules(organisations, databases, schema), rules)
    cases: list[Case] = []
    for name in tests:
        cases += parse(name, parse_cases, schema) or ()
    if problems or not (identity and limits and fields and grants) or rules is None:
        raise PolicyError(sorted(problems))
    policy = Policy(
        revision=texts.revision,
        texts=texts,
        pack=pack,
        databases=databases,
        agents=agents,
        identity=identity,
        limits=limits,
        pages={**agents.pages, **pages},
        fields=fields,
        organisations=organisations,
        cross_checked=oso_reference.is_installed(),
        schema=schema,
        grants=grants,
        rules=rules,
        fixed={tool.name: fixed_of(tool) for tool in pack.tools if fixed_of(tool)},
    )
    return policy, cases


def _joined(derived: Rules, written: Rules) -> Rules:
    return {**written, **{key: [*derived[key], *written.get(key, ())] for key in derived}}


def with_agency(pack: Pack, agents: Agents) -> Pack:
    """Adds the agency's rows and tools, the built-in tools, and the roles of agents."""
    if pack.agency is None:
        return pack
    return replace(
        pack,
        roles=(*pack.roles, *agents.roles),
        rows=(*pack.rows, *pack.agency.rows),
        tools=(*pack.tools, *pack.agency.tools, *BUILTIN_TOOLS),
        library=pack.library or pack.agency.library,
    )


def _declarations(texts: Texts, pack: Pack) -> tuple[Pack, Agents, Mapping[str, Database]]:
    """The pack with all that the folder adds to it, and the folder's agents and databases.

    Every other file names what these declare, so their problems are reported alone.
    """
    if any(name in str(problem) for problem in texts.unread for name in (TOOLS, PINS, AGENTS)):
        raise PolicyError(texts.unread)
    if TOOLS not in texts and pack.is_empty:
        message = "it is missing: with no pack, it declares the roles and the tools"
        raise PolicyError([*texts.unread, Problem(TOOLS, 1, 1, message)])
    agents_file = parse_agents(AGENTS, texts[AGENTS], pack) if AGENTS in texts else None
    agents = agents_file.value if agents_file else Agents()
    pack = with_agency(pack, agents)
    databases: Mapping[str, Database] = {}
    if TOOLS in texts:
        pack, databases = extend(pack, texts)
    if agents_file:
        check_names(agents_file, pack)
    return pack, agents, databases
