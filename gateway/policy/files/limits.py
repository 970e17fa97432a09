"""policies/limits.yaml: rates by role, tiers by organisation, and totals."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from doorward.gateway.policy.files.yaml_reader import Fault, Path, Strict, parse_yaml
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.policy.totals import Total
from doorward.tools import Principal

Rate = Literal["messages_per_minute", "messages_per_day", "calls_per_minute"]
Feature = Literal[
    "chat", "replies", "briefings", "tasks", "schedules", "plans", "pipelines", "documents", "voice"
]
_Count = Annotated[int, Field(strict=True, ge=1, le=1_000_000_000)]


class _Defaults(Strict):
    messages_per_minute: _Count
    """Chat messages in a minute."""
    messages_per_day: _Count
    """Chat messages in 24 hours."""
    calls_per_minute: _Count
    """Other requests in a minute, such as direct tool calls."""


class Tier(Strict):
    features: frozenset[Feature] = frozenset(get_args(Feature))
    """What its organisations may use. By default they may use everything."""
    tokens_per_day: int | None = Field(default=None, strict=True, ge=0)
    """The model tokens that one organisation may use in its day."""


class AgentLimits(Strict):
    model_calls_per_turn: int = Field(default=8, strict=True, ge=2, le=50)
    """An agent's turn ends after this many model calls."""
    turns_per_step: int = Field(default=5, strict=True, ge=1, le=50)
    """A run that needs more turns for a step fails."""
    replies_per_contact_per_day: _Count = 30
    """Later messages are stored, and wake no agent."""
    wait_for_a_person_seconds: int = Field(default=7 * 86_400, strict=True, ge=1, le=90 * 86_400)
    """How long a run waits for a person."""


class QueryLimits(Strict):
    """The limits of each query on a service's database."""

    seconds: int = Field(default=10, strict=True, ge=1, le=300)
    """A slower query is stopped."""
    rows: int = Field(default=1000, strict=True, ge=1, le=100_000)
    """Later rows are left out, and the result says so."""
    bytes: int = Field(default=1_000_000, strict=True, ge=1000, le=20_000_000)
    """Rows past this size are left out likewise."""


def _as_text(key: Any) -> Any:
    return str(key) if type(key) is int else key


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("give a time zone such as Europe/Berlin or UTC") from None
    return name


_OrgId = Annotated[str, BeforeValidator(_as_text)]
_TimeZone = Annotated[str, AfterValidator(_time_zone)]
_TotalName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
_EVERYTHING = Tier()


class Limits(Strict):
    default: _Defaults
    """The rates for each user."""
    roles: dict[str, dict[Rate, _Count]] = Field(default_factory=dict)
    """Other rates, by assigned role. A user gets the highest among their roles."""
    demo: dict[Rate, _Count] = Field(default_factory=dict)
    """Rates that replace everyone's under `doorward demo`. `doorward serve` ignores them."""
    model_calls_per_turn: int = Field(6, strict=True, ge=1, le=50)
    """A chat turn ends after this many model calls."""
    tool_tokens: int = Field(2500, strict=True, ge=200, le=1_000_000)
    """If a caller's tools take more tokens, the model gets the likeliest and can search for the
    rest."""
    client_prompt_characters: int = Field(0, strict=True, ge=0, le=1_000_000)
    """A client's system prompt is dropped if it is longer."""
    confirm_within_seconds: int = Field(600, strict=True, ge=1, le=7 * 86_400)
    """How long a proposal waits for its confirmation."""
    approve_within_seconds: int = Field(3 * 86_400, strict=True, ge=1, le=90 * 86_400)
    """How long a call waits for its approval."""
    agents: AgentLimits = AgentLimits()
    """Limits on agents."""
    queries: QueryLimits = QueryLimits()
    """Limits on each query of your database."""
    tiers: dict[str, Tier] = Field(default_factory=dict)
    """The tiers, by name."""
    default_tier: str | None = None
    """The tier of any organisation that is not listed."""
    organisations: dict[_OrgId, str] = Field(default_factory=dict)
    """The tier of each organisation, by its id."""
    totals: dict[_TotalName, Total] = Field(default_factory=dict)
    """Running totals, which rules read as `call.totals.NAME`."""
    timezone: _TimeZone = "UTC"
    """With no pack, the time zone of each organisation that `timezones` does not name."""
    timezones: dict[_OrgId, _TimeZone] = Field(default_factory=dict)
    """With no pack, the time zone of each organisation, by its id."""

    def timezone_of(self, org_id: object) -> str:
        return self.timezones.get(str(org_id), self.timezone)

    def tier_name(self, org_id: object) -> str | None:
        return self.organisations.get(str(org_id), self.default_tier)

    def tier(self, org_id: object) -> Tier:
        return self.tiers.get(self.tier_name(org_id) or "", _EVERYTHING)

    def rate(self, principal: Principal, rate: Rate) -> int:
        """Gives the highest rate among the principal's assigned roles."""
        default: int = getattr(self.default, rate)
        by_role = (self.roles.get(role, {}).get(rate, default) for role in principal.assigned_roles)
        return max(by_role, default=default)


def parse_limits(name: str, text: str, roles: Collection[str], has_pack: bool = False) -> Limits:
    document = parse_yaml(name, text, Limits)
    limits = document.value
    faults = [*_role_faults(limits, roles), *_tier_faults(limits)]
    if has_pack:
        for key in {"timezone", "timezones"} & limits.model_fields_set:
            message = f"{key} is for DOORWARD_PACK=none: a pack's organisations have their own"
            faults.append(((key,), message))
    document.refuse(faults)
    return limits


def _role_faults(limits: Limits, roles: Collection[str]) -> Iterator[Fault]:
    for role in limits.roles:
        if role not in roles:
            hint = did_you_mean(role, roles)
            yield ("roles", role), f'"{role}" is not a role that is assigned{hint}'


def _tier_faults(limits: Limits) -> Iterator[Fault]:
    named: dict[Path, str] = {}
    if limits.default_tier is not None:
        named["default_tier",] = limits.default_tier
    elif limits.tiers:
        yield ("tiers",), "say which of them is the `default_tier`"
    for org_id, tier in limits.organisations.items():
        named["organisations", org_id] = tier
    for where, tier in named.items():
        if tier not in limits.tiers:
            yield where, f'no tier "{tier}"{did_you_mean(tier, limits.tiers)}'
