"""policies/identity.yaml: the issuers whose tokens are accepted."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictInt, WithJsonSchema

from doorward.gateway.policy.files.yaml_reader import Fault, Strict, parse_yaml

Algorithm = Literal[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512",
    "ES256", "ES384", "ES512", "EdDSA",
]  # fmt: skip

_PORT_AND_PATH = r"(:\d{1,5})?(/[!-\"$-\[\]-~]*)?"
"""The path has no fragment and no backslash."""
_HTTPS = re.compile(r"https://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])" + _PORT_AND_PATH)
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])" + _PORT_AND_PATH)


def is_loopback(url: str) -> bool:
    return bool(_LOOPBACK.fullmatch(url))


def is_secure(url: str) -> bool:
    """Whether the URL is https or loopback, so that nobody on the network can answer for it."""
    return bool(_HTTPS.fullmatch(url)) or is_loopback(url)


_Audiences = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}),
]


class Issuer(Strict):
    issuer: str = Field(min_length=1)
    """The token's `iss`, exactly, including any trailing slash."""
    audience: _Audiences | None = None
    """The audience that a token must name. Of a list, any will do, and the gateway asks for the
    first."""
    mcp_audience: str | None = Field(None, min_length=1)
    """A token with this audience works on `/mcp` and nowhere else."""
    audience_claim: Literal["aud", "client_id", "azp"] = "aud"
    """The claim that holds the audience."""
    clock_skew_seconds: StrictInt = Field(60, ge=0, le=300)
    """How far the issuer's clock may differ."""
    organisations: tuple[str | StrictInt, ...] | None = Field(None, min_length=1)
    """The ids of the only organisations whose users it may name."""
    algorithms: tuple[Algorithm, ...] = Field(min_length=1)
    """The accepted signatures: `HS` ones with a secret, and the others with public keys."""
    secret_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """The variable that holds the shared secret."""
    jwks_url: str | None = None
    """Where the public keys are. With neither this nor `secret_env`, discovery finds them."""
    claim: str = Field("sub", min_length=1)
    """The claim that names the user."""
    emails_verified: bool | None = None
    """Whether an address counts when the token does not say that it is verified."""
    roles_claim: str = Field("roles", min_length=1)
    """With no pack, the claim that holds the roles."""
    org_claim: str | None = Field(None, min_length=1)
    """With no pack, the claim that names the organisation."""
    id_prefix: str | None = Field(None, pattern=r"^([A-Za-z0-9_.-]{1,40}:)?$")
    """With no pack, a prefix such as `"partner:"` that keeps two issuers' ids apart."""
    header: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9-]*$")
    """The token comes in this header, and is not accepted as a bearer token."""
    client_id: str | None = Field(None, min_length=1)
    """The public client with which the chat page signs in."""
    scope: str = Field("openid email", min_length=1)
    """The scope that the chat page and MCP clients ask for."""
    local: bool = False
    """Whether `doorward token` issues tokens as this issuer."""

    @property
    def vouches_for_emails(self) -> bool:
        """Whether an address counts when the token does not say that it is verified.

        Unless the entry says, it does from your own backend or frontend, and not from a provider.
        """
        if self.emails_verified is not None:
            return self.emails_verified
        return bool(self.secret_env or (self.header and self.jwks_url))

    @property
    def audience_on_mcp(self) -> str | None:
        if self.local and self.audience and not self.mcp_audience:
            return f"{self.audience[0]}-mcp"
        return self.mcp_audience

    @property
    def bound_to(self) -> list[str] | None:
        """The ids of the organisations whose users it may name. None stands for all."""
        if self.organisations is None:
            return None
        return sorted({str(org) for org in self.organisations})


class Identity(Strict):
    issuers: tuple[Issuer, ...] = Field(min_length=1)
    """The issuers whose tokens are accepted."""


def parse_identity(name: str, text: str, has_pack: bool = True) -> Identity:
    document = parse_yaml(name, text, Identity)
    issuers = document.value.issuers
    faults: list[Fault] = []
    for index, issuer in enumerate(issuers):
        found = [*_key_faults(issuer), *_audience_faults(issuer)]
        if has_pack:
            found += _packless_only_faults(issuer)
        else:
            found += _id_prefix_faults(issuer, issuers)
        found += _organisation_faults(issuer, has_pack)
        found += _duplicate_faults(issuer, issuers[:index])
        faults += [(("issuers", index, key), message) for key, message in found]
    document.refuse(faults)
    return document.value


def _key_faults(issuer: Issuer) -> Iterator[tuple[str, str]]:
    shared = [algorithm.startswith("HS") for algorithm in issuer.algorithms]
    if issuer.secret_env:
        if not all(shared):
            yield "algorithms", "a shared secret signs with HS256, HS384 or HS512"
        if issuer.jwks_url is not None:
            yield "jwks_url", "give secret_env or jwks_url, not both"
    elif any(shared) or issuer.local:
        yield "algorithms", "an HS algorithm, or a local issuer, needs secret_env"
    elif issuer.jwks_url is not None and not is_secure(issuer.jwks_url):
        yield "jwks_url", "jwks_url must be an https URL (or http on loopback)"
    elif issuer.jwks_url is None and not is_secure(issuer.issuer):
        yield "issuer", "for discovery, issuer must be an https URL (or http on loopback)"
    if issuer.client_id and (issuer.secret_env or issuer.jwks_url):
        yield "client_id", "signing in needs discovery: leave out secret_env and jwks_url"


def _audience_faults(issuer: Issuer) -> Iterator[tuple[str, str]]:
    if issuer.header and (issuer.local or issuer.client_id or issuer.mcp_audience):
        yield "header", "a header's issuer cannot have local, client_id or mcp_audience"
    if issuer.header and issuer.header.lower() == "authorization":
        yield "header", "leave out header for a bearer token"
    mcp_alone = issuer.mcp_audience and not (issuer.local or issuer.client_id)
    is_optional = mcp_alone or (issuer.header and issuer.secret_env)
    if issuer.audience == () or not (issuer.audience or is_optional):
        yield "audience", "audience is required, or tokens meant for others would be believed"
    if issuer.audience_claim != "aud" and not (issuer.audience or issuer.mcp_audience):
        yield "audience_claim", "audience_claim needs an audience to compare the claim with"
    if issuer.audience and issuer.audience_on_mcp in issuer.audience:
        yield "mcp_audience", "mcp_audience must differ from audience, or a model could confirm"


def _packless_only_faults(issuer: Issuer) -> Iterator[tuple[str, str]]:
    for key in sorted({"roles_claim", "org_claim", "id_prefix"} & issuer.model_fields_set):
        yield key, f"{key} is for DOORWARD_PACK=none: a pack looks its users up"


def _id_prefix_faults(issuer: Issuer, issuers: tuple[Issuer, ...]) -> Iterator[tuple[str, str]]:
    """The local issuer needs no prefix: it is the operator, who may name anyone."""
    if issuer.id_prefix is None and not issuer.local and sum(not i.local for i in issuers) > 1:
        yield (
            "issuer",
            (
                "two issuers could give one id to two people: give each an id_prefix, such as "
                '"staff:" or "", and the same one only if their ids name the same people'
            ),
        )


def _organisation_faults(issuer: Issuer, has_pack: bool) -> Iterator[tuple[str, str]]:
    if issuer.organisations is None and "organisations" in issuer.model_fields_set:
        yield "organisations", "list the organisations' ids, or leave the key out to allow all"
    if len(issuer.bound_to or ()) > 1 and not (has_pack or issuer.org_claim):
        yield "organisations", "several organisations need an org_claim, to say which is a user's"


def _duplicate_faults(issuer: Issuer, earlier: tuple[Issuer, ...]) -> Iterator[tuple[str, str]]:
    if any(issuer.issuer == other.issuer for other in earlier):
        yield "issuer", "this issuer is listed twice"
    if issuer.local and any(other.local for other in earlier):
        yield "local", "only one issuer can be local"
    if issuer.client_id and any(other.client_id for other in earlier):
        yield "client_id", "only one issuer can have a client_id"
