"""Builds the principal from a verified token's claims, for a gateway with no pack."""

from dataclasses import fields
from typing import Any

from doorward.gateway.gate.identity.emails import claim_counts, look_up
from doorward.gateway.gate.identity.tokens import RefusedToken, Signed, unverified_email
from doorward.gateway.gate.identity.values import MAX_ID
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.identity import Issuer
from doorward.gateway.policy.language.types import Type, plain
from doorward.tools import Principal

ONLY_ORG = "default"
"""Everyone's organisation, if their issuer has neither `org_claim` nor `organisations`."""
_STANDARD = frozenset(field.name for field in fields(Principal))


def declared(policy: Policy) -> dict[str, Type]:
    """The claims under `principal` in tools.yaml."""
    found = policy.schema.principal.fields if policy.pack.is_empty else {}
    return {name: of for name, of in found.items() if name not in _STANDARD}


def implied_org(issuer: Issuer) -> str:
    """The organisation of all the users of an issuer that has no `org_claim`."""
    return issuer.bound_to[0] if issuer.bound_to else ONLY_ORG


def principal_from(policy: Policy, token: Signed) -> Principal:
    """The principal, from only the claims that policy names. A user may have edited the others."""
    user = _user_id(policy, token)
    roles = _claim(token, token.issuer.roles_claim, Type("list", items=Type("text")))
    attributes = {name: _claim(token, name, of) for name, of in declared(policy).items()}
    for name in filter(None, [token.issuer.org_claim, *attributes]):
        if not claim_counts(token.issuer, token.claims, name):
            raise unverified_email(token, name)
    org_id = _org_id(token)
    return policy.pack.principal_type(
        id=user,
        org_id=org_id,
        timezone=policy.limits.timezone_of(org_id),
        name=user,
        email=user,
        assigned_roles=roles.intersection(policy.pack.roles),
        **attributes,
    )


def named_by(policy: Policy, token: Signed) -> Principal | None:
    """Whom a refused token names, for its record. This principal has no roles."""
    try:
        user = _user_id(policy, token)
        org = _org_id(token)
    except RefusedToken:
        return None
    return Principal(id=user, org_id=org, name=user, email=user, assigned_roles=frozenset())


def _user_id(policy: Policy, token: Signed) -> str:
    issuer = token.issuer
    prefix = issuer.id_prefix or ""
    user = _id(token, issuer.claim, prefix + token.subject if token.subject else None)
    if issuer.local:
        return user
    for other in policy.identity.issuers:
        longer = other.id_prefix or ""
        if len(longer) > len(prefix) and user.startswith(longer):
            raise RefusedToken(token, "bad_claim", "The token names a user of another issuer.")
    return user


def _org_id(token: Signed) -> str:
    name = token.issuer.org_claim
    if not name:
        return implied_org(token.issuer)
    return _id(token, name, look_up(token.claims, name))


def _id(token: Signed, name: str, value: object) -> str:
    text = str(value) if type(value) in (str, int) else ""
    if not (0 < len(text) <= MAX_ID and text.isprintable()):
        message = f'The token needs the claim "{name}": 1 to {MAX_ID} characters.'
        raise RefusedToken(token, "bad_claim", message)
    return text


def _claim(token: Signed, name: str, of: Type) -> Any:
    value = look_up(token.claims, name)
    try:
        if of.kind == "list":  # Some issuers write a list of one as its item.
            return frozenset(plain([value] if isinstance(value, str) else value, of))
        return plain(value, of)
    except (TypeError, OverflowError):
        kind = "a list of texts" if of.kind == "list" else f"of the type {of.kind}"
        message = f'The token needs the claim "{name}", {kind}.'
        raise RefusedToken(token, "bad_claim", message) from None
