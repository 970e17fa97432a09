"""policies/identity.yaml: whose tokens are believed."""

from typing import Literal

from pydantic import Field

from doorward.gateway.policy.documents import PolicyError, Strict, parse_yaml


class Issuer(Strict):
    issuer: str = Field(min_length=1)
    audience: str = Field(min_length=1)
    algorithms: tuple[Literal["HS256", "HS384", "HS512"], ...] = Field(min_length=1)
    secret_env: str = Field(pattern=r"^[A-Z][A-Z0-9_]*$")
    claim: str = Field("sub", min_length=1)
    local: bool = False


class Identity(Strict):
    issuers: tuple[Issuer, ...] = Field(min_length=1)


def parse_identity(name: str, text: str) -> Identity:
    document = parse_yaml(name, text, Identity)
    issuers, problems = document.value.issuers, []
    for index, issuer in enumerate(issuers):
        if any(issuer.issuer == earlier.issuer for earlier in issuers[:index]):
            problems.append(document.problem(("issuers", index), "this issuer is listed twice"))
        if issuer.local and any(earlier.local for earlier in issuers[:index]):
            problems.append(document.problem(("issuers", index), "only one issuer can be local"))
    if problems:
        raise PolicyError(problems)
    return document.value
