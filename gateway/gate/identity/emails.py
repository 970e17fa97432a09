"""An email address in a token counts only when it is verified. Anyone can type another's.

A claim is checked if its name ends in `mail`, `mails`, `emailaddress` or `email_address`. For OIDC,
another claim with an `@`, such as `upn`, must equal the token's verified `email`. A `sub` is
accepted unless the token marks the same address as unverified.
"""

from collections.abc import Mapping
from typing import Any

from doorward.gateway.policy.files.identity import Issuer

_ADDRESS_CLAIMS = ("mail", "mails", "emailaddress", "email_address")
"""How the name of a claim that holds an address ends, as in `https://acme.com/email`."""
_STANDARD_FLAGS = ("email_verified", "xms_edov")
"""Each speaks of the `email` claim. Microsoft Entra sends only the second."""


def look_up(claims: Mapping[str, Any], name: str) -> Any:
    """Finds a claim by its whole name, which may be a URL, or else by the keys between its dots."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for key in name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def subject_counts(issuer: Issuer, claims: Mapping[str, Any]) -> bool:
    """Whether the claim that names the user can be believed.

    A username can be made to look like a colleague's address. A `sub` is the issuer's choice.
    """
    name = issuer.claim
    if _is_named_as_address(name):
        return _is_verified(claims, name, otherwise=issuer.vouches_for_emails)
    if "@" in str(claims[name]) and not issuer.vouches_for_emails:
        return _is_verified(claims, name, otherwise=name == "sub")
    return True


def claim_counts(issuer: Issuer, claims: Mapping[str, Any], name: str) -> bool:
    """Whether any other claim that rules read can be believed."""
    if not look_up(claims, name):
        return True
    if _is_named_as_address(name) or _is_the_email(claims, name):
        return _is_verified(claims, name, otherwise=issuer.vouches_for_emails)
    return True


def _is_verified(claims: Mapping[str, Any], name: str, *, otherwise: bool) -> bool:
    """Whether the token says that the address is verified, or `otherwise` if it says nothing."""
    flags = [f"{name}_verified"]
    only_address = "email" not in claims and _is_named_as_address(name)
    if only_address or _is_the_email(claims, name):
        flags += _STANDARD_FLAGS
    for flag in flags:
        value = look_up(claims, flag)
        if value is not None:
            return str(value).lower() in ("true", "1")  # Cognito and Entra may send a text.
    return otherwise


def _is_named_as_address(name: str) -> bool:
    return name.lower().endswith(_ADDRESS_CLAIMS)


def _is_the_email(claims: Mapping[str, Any], name: str) -> bool:
    value = look_up(claims, name)
    email = claims.get("email")
    if not (isinstance(value, str) and isinstance(email, str)):
        return False
    return fold_address(value) == fold_address(email)


def fold_address(address: str) -> str:
    """Lowers only ASCII letters: the Kelvin sign lowers to "k", and would name someone else."""
    return address.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
