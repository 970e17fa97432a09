"""With no pack, the principal is what a verified token says."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from doorward.gateway.identity.tokens import unauthenticated
from doorward.gateway.policy import Policy
from doorward.gateway.policy.identity import Issuer
from doorward.gateway.policy.schema import Type, plain
from doorward.tools import Principal

ONLY_ORG = "default"
"""Everyone's organisation, if their issuer has no `org_claim`."""
_STANDARD = frozenset(field.name for field in fields(Principal))
_MAX_ID = 255


def declared(policy: Policy) -> dict[str, Type]:
    """The claims under `principal` in tools.yaml."""
    found = policy.schema.principal.fields if policy.pack.is_empty else {}
    return {name: of for name, of in found.items() if name not in _STANDARD}


def principal_from(
    policy: Policy, issuer: Issuer, subject: str, claims: Mapping[str, Any]
) -> Principal:
    """Only the claims that policy names are believed. Any user may have edited the others."""
    user, own = _id(issuer.claim, (issuer.id_prefix or "") + subject), issuer.id_prefix or ""
    for other in () if issuer.local else policy.identity.issuers:
        if other.id_prefix and len(other.id_prefix) > len(own) and user.startswith(other.id_prefix):
            raise unauthenticated("The token names a user of another issuer.")
    org = issuer.org_claim
    roles = _claim(claims, issuer.roles_claim, Type("list", items=Type("text")))
    more = {name: _claim(claims, name, of) for name, of in declared(policy).items()}
    return policy.pack.principal_type(
        id=user,
        org_id=_id(org, _look_up(claims, org)) if org else ONLY_ORG,
        name=user,
        email=user,
        assigned_roles=roles.intersection(policy.pack.roles),
        **more,
    )


def _look_up(claims: Mapping[str, Any], name: str) -> Any:
    """By its whole name, which may be a URL, or else by the keys between its dots."""
    found: Any = claims
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def _id(name: str, value: object) -> str:
    text = str(value) if type(value) in (str, int) else ""
    if not (0 < len(text) <= _MAX_ID and text.isprintable()):
        raise unauthenticated(f'The token needs the claim "{name}": 1 to {_MAX_ID} characters.')
    return text


def _claim(claims: Mapping[str, Any], name: str, of: Type) -> Any:
    value = _look_up(claims, name)
    try:
        if of.kind == "list":  # Some issuers write a list of one as its item.
            return frozenset(plain([value] if isinstance(value, str) else value, of))
        return plain(value, of)
    except (TypeError, OverflowError):
        kind = "a list of texts" if of.kind == "list" else f"of the type {of.kind}"
        raise unauthenticated(f'The token needs the claim "{name}", {kind}.') from None
