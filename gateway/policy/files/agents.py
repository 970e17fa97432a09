"""policies/agents.yaml: the agents and services, the tools of each, and plan templates."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from doorward.gateway.policy.catalog import builtin_tools
from doorward.gateway.policy.files.pages import page_faults
from doorward.gateway.policy.files.yaml_reader import (
    Fault,
    Strict,
    YamlDocument,
    parse_yaml,
    unknown_names,
)
from doorward.gateway.policy.problems import PolicyError, Problem, did_you_mean
from doorward.tools import Actor, Medium, Pack, Principal, Tool

SCOPES = {"user": ("shared", "assistant"), "agent": ("shared", "agent"), "service": ("shared",)}
DERIVED = ("autonomous", "learns")
"""The fields of an actor that follow from its name."""
INTAKE = "intake"
"""The service that stores what webhooks bring."""


class Service(Strict):
    identity: Literal["organisation", "member"]
    """`organisation` is one for each organisation, with its own `role`. `member` works for one
    member, with at most their rights."""
    role: str | None = None
    """The role whose grants it has. Only `identity: organisation` has one, and needs it."""
    tools: tuple[str, ...]
    """Its allowlist, which narrows its grants and never adds to them."""
    managers: tuple[str, ...] = ()
    """The roles whose holders give it work and approve its writes."""

    @model_validator(mode="after")
    def _has_a_role_of_its_own(self) -> "Service":
        if (self.role is None) != (self.identity == "member"):
            raise ValueError("an organisation's needs a `role`, and a member's has none")
        return self

    @cached_property
    def allowlist(self) -> frozenset[str]:
        return frozenset(self.tools)


class Agent(Service):
    instructions: str = Field(min_length=1, max_length=8000)
    """What the model is told about its job."""
    send: dict[Medium, Any] = Field(default_factory=dict)
    """`suggest` or `autonomous`, for `email` and for `sms`. Anything else is `suggest`."""
    learns: bool = Field(False, strict=True)
    """Whether it may keep notes in a contact's thread."""
    schedules: int = Field(0, strict=True, ge=0, le=10_000)
    """How many schedules it may have at once."""
    hands_to: tuple[str, ...] = ()
    """The agents to which it may hand work."""

    @cached_property
    def allowlist(self) -> frozenset[str]:
        if self.schedules:
            return frozenset(self.tools)
        return frozenset(self.tools) - {builtin_tools.SCHEDULE.name}

    @property
    def autonomous(self) -> frozenset[Medium]:
        return frozenset(medium for medium, mode in self.send.items() if mode == "autonomous")


class Agents(Strict):
    agents: dict[str, Agent] = Field(default_factory=dict)
    """The agents, by name."""
    services: dict[str, Service] = Field(default_factory=dict)
    """The identities that pipelines run as, by name."""
    replies: str | None = None
    """The agent that an inbound message wakes."""
    briefings: str | None = None
    """The agent that writes briefings."""
    after_a_call: tuple[str, ...] = ()
    """The pipelines that an ended call starts."""
    plans: dict[
        str,
        Annotated[
            list[builtin_tools.Step], Field(min_length=1, max_length=builtin_tools.MAX_STEPS)
        ],
    ] = Field(default_factory=dict)
    """Plan templates by name, each a list of steps."""
    pages: dict[str, frozenset[str]] = Field(default_factory=dict)
    """More pages, as in pages.yaml. A page belongs in only one of the two files."""

    @cached_property
    def all(self) -> Mapping[str, Service]:
        return {**self.agents, **self.services}

    @cached_property
    def roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.role for one in self.all.values() if one.role))

    def permits(self, agent: str | None, tool: str) -> bool:
        return agent is None or (agent in self.all and tool in self.all[agent].allowlist)

    def derived(self, agent: str | None) -> dict[str, Any]:
        """The values of the `DERIVED` fields."""
        found = self.agents.get(agent or "")
        if found is None:
            return {"autonomous": frozenset(), "learns": False}
        return {"autonomous": found.autonomous, "learns": found.learns}


def in_scope(kind: str, tool: Tool[Any, Any]) -> bool:
    return tool.scope in SCOPES[kind]


def name_of(principal: Principal) -> str | None:
    return principal.agent if isinstance(principal, Actor) else None


def parse_agents(name: str, text: str, pack: Pack) -> YamlDocument[Agents]:
    if pack.agency is None:
        raise PolicyError([Problem(name, 1, 1, f"the pack {pack.name} has nothing for agents")])
    document = parse_yaml(name, text, Agents)
    document.refuse(_role_faults(document.value, pack))
    return document


def check_names(document: YamlDocument[Agents], pack: Pack) -> None:
    """Refuses a name that nothing has. `pack` must have the outside tools by now."""
    document.refuse(_name_faults(document.value, pack))


def doubts(name: str, text: str) -> Iterator[Problem]:
    """Warnings about a file that loads."""
    document = parse_yaml(name, text, Agents)
    for agent_name, agent in document.value.agents.items():
        for medium in get_args(Medium):
            if agent.send.get(medium, "suggest") not in ("suggest", "autonomous"):
                message = 'warning: this is neither "suggest" nor "autonomous", so it is "suggest"'
                yield document.problem(("agents", agent_name, "send", medium), message)


def _each(file: Agents) -> Iterator[tuple[tuple[str, str], Service]]:
    yield from ((("agents", name), one) for name, one in file.agents.items())
    yield from ((("services", name), one) for name, one in file.services.items())


def _role_faults(file: Agents, pack: Pack) -> Iterator[Fault]:
    human_roles = {role.casefold() for role in pack.roles}
    for where, one in _each(file):
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", where[1]):
            yield where, "a name is up to 40 of a-z, 0-9 and _"
        if where[0] == "services" and where[1] in file.agents:
            yield where, "an agent has this name too"
        if one.role is not None and not re.fullmatch(r"[\w-]+", one.role, re.ASCII):
            yield (*where, "role"), "a role's name is made of letters, digits, _ and -"
        elif one.role and one.role.casefold() in human_roles:
            yield (*where, "role"), f'people hold "{one.role}": give it a role of its own'
        yield from unknown_names((*where, "managers"), "role of people", one.managers, pack.roles)


def _name_faults(file: Agents, pack: Pack) -> Iterator[Fault]:
    tools = pack.tools_by_name
    for where, one in _each(file):
        yield from unknown_names((*where, "tools"), "tool", one.tools, tools)
        kind = where[0].removesuffix("s")
        for index, name in enumerate(one.tools):
            if name in tools and not in_scope(kind, tools[name]):
                message = f"{name} has the scope {tools[name].scope}, which no {kind} gets"
                yield (*where, "tools", index), message
        if isinstance(one, Agent):
            yield from unknown_names((*where, "hands_to"), "agent", one.hands_to, file.agents)
    yield from page_faults(file.pages, tools)
    for key, agent in (("briefings", file.briefings), ("replies", file.replies)):
        if agent:
            yield from unknown_names((key,), "agent", [agent], file.agents)
    answering = file.agents.get(file.replies or "")
    if answering and answering.role is None:
        yield ("replies",), "only an organisation's agent answers its contacts"
    yield from _service_faults(file, pack)


def _service_faults(file: Agents, pack: Pack) -> Iterator[Fault]:
    pipelines = pack.agency.pipelines if pack.agency else ()
    of_member = {INTAKE: False} | {one.name: one.of_member for one in pipelines}
    for name, service in file.services.items():
        if name not in of_member:
            yield ("services", name), f'no service "{name}"{did_you_mean(name, of_member)}'
        elif of_member[name] != (service.role is None):
            whose = "member" if of_member[name] else "organisation"
            yield ("services", name, "identity"), f"{name} must have the identity `{whose}`"
    in_threads = [one.name for one in pipelines if one.name in file.services and not one.of_member]
    yield from unknown_names(
        ("after_a_call",), "declared pipeline of calls", file.after_a_call, in_threads
    )
