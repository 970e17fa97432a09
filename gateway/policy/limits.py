"""policies/limits.yaml: how much each role may ask."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from doorward.gateway.policy.documents import PolicyError, Strict, did_you_mean, parse_yaml
from doorward.tools import Principal

Rate = Literal["messages_per_minute", "messages_per_day", "calls_per_minute"]
_Count = Annotated[int, Field(strict=True, ge=1, le=1_000_000_000)]


class _Defaults(Strict):
    messages_per_minute: _Count
    messages_per_day: _Count
    calls_per_minute: _Count


class Limits(Strict):
    default: _Defaults
    roles: dict[str, dict[Rate, _Count]] = Field(default_factory=dict)
    model_calls_per_turn: int = Field(6, strict=True, ge=1, le=50)
    client_prompt_characters: int = Field(0, strict=True, ge=0, le=16_000)
    confirm_within_seconds: int = Field(600, strict=True, ge=1, le=7 * 86_400)

    def rate(self, principal: Principal, rate: Rate) -> int:
        """The most generous among the principal's assigned roles."""
        default: int = getattr(self.default, rate)
        by_role = (self.roles.get(role, {}).get(rate, default) for role in principal.assigned_roles)
        return max(by_role, default=default)


def parse_limits(name: str, text: str, roles: Collection[str]) -> Limits:
    document = parse_yaml(name, text, Limits)
    problems = [
        document.problem(
            ("roles", role), f'"{role}" is not a role that is assigned{did_you_mean(role, roles)}'
        )
        for role in document.value.roles
        if role not in roles
    ]
    if problems:
        raise PolicyError(problems)
    return document.value
