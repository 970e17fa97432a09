"""Verifies and issues JWTs."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from time import time
from typing import Any, NamedTuple

import jwt
from pydantic import BaseModel

from doorward.gateway.gate.identity import emails
from doorward.gateway.gate.identity.jwks import Jwk, JwksCache
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.files.identity import Identity, Issuer

UNVERIFIED_EMAIL = "unverified_email"
_MAX_TOKEN = 8192
_MAX_REMEMBERED = 4096
_MAX_QUOTED = 200
_MIN_RSA_BITS = 2048
_NOT_VALID = "The token is not valid."
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_MALFORMED = jwt.PyJWTError, KeyError, TypeError, ValueError, OverflowError, RecursionError


class SignIn(BaseModel):
    """What a page needs for the code flow with PKCE. None of it is secret."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    client_id: str
    scope: str
    audience: str


class Signed(NamedTuple):
    """A token whose signature holds. It may still be refused."""

    issuer: Issuer
    claims: Mapping[str, Any]

    @property
    def subject(self) -> str | None:
        value = self.claims.get(self.issuer.claim)
        if type(value) in (str, int) and str(value).isprintable():
            return str(value) or None
        return None


class Verified(NamedTuple):
    """A token that passed every check, with the key that signed it."""

    signed: Signed
    subject: str
    expires: float
    """When it stops being accepted: its `exp`, and then the clock skew."""
    for_mcp: bool
    key_id: str | None
    key: str | Jwk


class InvalidToken(Refusal):
    """A token that is refused. `why` is the reason in a word, and `cause` explains it.

    Both are for the operator. A caller whose token has no valid signature learns neither.
    """

    def __init__(self, why: str, cause: str, message: str = _NOT_VALID) -> None:
        super().__init__(Reason.UNAUTHENTICATED, message, headers=_CHALLENGE, cause=cause)
        self.why = why


class RefusedToken(InvalidToken):
    """A token that a listed issuer did sign. The audit trail records it."""

    def __init__(self, token: Signed, why: str, message: str, detail: str = "") -> None:
        cause = f"{message} {detail}".rstrip()
        super().__init__(why, f"{cause} Its issuer is {token.issuer.issuer}.", message)
        self.token = token


def quoted(value: object) -> str:
    """A value from a token, as short ASCII text on one line."""
    return json.dumps(value)[:_MAX_QUOTED]


def unauthenticated(message: str) -> Refusal:
    return Refusal(Reason.UNAUTHENTICATED, message, headers=_CHALLENGE)


def unverified_email(token: Signed, claim: str) -> RefusedToken:
    message = f'The token\'s email address is not verified (the claim "{claim}").'
    if not token.issuer.vouches_for_emails:
        message += " An issuer that verifies all and does not say so needs emails_verified: true."
    return RefusedToken(token, UNVERIFIED_EMAIL, message)


class Tokens:
    """Verifies the tokens of a policy's issuers. Keys are fetched only when a token needs them."""

    def __init__(self, identity: Identity, secret: Callable[[str], str]) -> None:
        issuers = identity.issuers
        self._issuers = {i.issuer: i for i in issuers}
        self._secrets = {i.issuer: secret(i.secret_env) for i in issuers if i.secret_env}
        self._jwks = {i.issuer: JwksCache(i) for i in issuers if not i.secret_env}
        self._verified = BoundedCache[str, Verified](_MAX_REMEMBERED)
        self.headers = [i.header.lower() for i in issuers if i.header]
        self.mcp_issuers = [i for i in issuers if i.mcp_audience and not i.secret_env]

    async def verify(self, token: str, *, header: str | None = None, mcp: bool = False) -> Verified:
        """Verifies a token. `header` is the one of `headers` that carried it, if any."""
        known = self._verified.get(token)
        if not (known and time() < known.expires and await self._still_signs(known)):
            self._verified.pop(token, None)
            known = await self.check(token)
            self._verified[token] = known
        signed = known.signed
        expected_header = signed.issuer.header.lower() if signed.issuer.header else None
        if header != expected_header:
            message = "This issuer's tokens belong in another header."
            detail = f"Send it in {signed.issuer.header or 'Authorization'}."
            raise RefusedToken(signed, "wrong_header", message, detail)
        if known.for_mcp and not mcp:
            message = "This is an MCP token, which works only on /mcp."
            raise RefusedToken(signed, "wrong_audience", message)
        if mcp and not known.for_mcp:
            message = "/mcp needs an MCP token, as from `doorward token EMAIL --mcp`."
            raise RefusedToken(signed, "wrong_audience", message)
        return known

    async def sign_in(self) -> SignIn | None:
        """How to sign in at the issuer that has a `client_id`, if any. Refuses while it is down."""
        for name, issuer in self._issuers.items():
            if issuer.client_id and issuer.audience:
                endpoint = self._jwks[name].endpoint
                return SignIn(
                    issuer=name,
                    authorization_endpoint=await endpoint("authorization_endpoint"),
                    token_endpoint=await endpoint("token_endpoint"),
                    client_id=issuer.client_id,
                    scope=issuer.scope,
                    audience=issuer.audience[0],
                )
        return None

    @property
    def local(self) -> Issuer:
        for issuer in self._issuers.values():
            if issuer.local:
                return issuer
        raise SetupError("policies/identity.yaml has no issuer with `local: true`.")

    def issue(
        self,
        subject: str,
        lifetime: timedelta,
        *,
        mcp: bool = False,
        claims: Mapping[str, Any] | None = None,
    ) -> str:
        issuer = self.local
        now = datetime.now(UTC)
        assert issuer.audience  # noqa: S101 - a local issuer must have one
        audience = issuer.audience_on_mcp if mcp else issuer.audience[0]
        named = {**(claims or {}), "iss": issuer.issuer, "aud": audience, issuer.claim: subject}
        times = {"iat": now, "exp": now + lifetime}
        return jwt.encode(named | times, self._secrets[issuer.issuer], issuer.algorithms[0])

    async def _still_signs(self, known: Verified) -> bool:
        return await self._key(known.signed.issuer, known.key_id) == known.key

    async def _key(self, issuer: Issuer, key_id: str | None) -> str | Jwk | None:
        return self._secrets.get(issuer.issuer) or await self._jwks[issuer.issuer].key(key_id)

    async def check(self, token: str) -> Verified:
        """Makes every check that does not depend on where the token was sent."""
        header, claims = _decode(token)
        issuer = self._issuer_of(claims)
        key = await self._check_signature(token, header, issuer)
        signed = Signed(issuer, claims)
        expires = _check_times(token, signed)
        audiences = _check_audience(signed)
        return Verified(
            signed=signed,
            subject=_subject(signed),
            expires=expires,
            # With both audiences it is still an MCP token: a model's host holds it.
            for_mcp=issuer.audience_on_mcp in audiences,
            key_id=header.get("kid"),
            key=key,
        )

    def _issuer_of(self, claims: Mapping[str, Any]) -> Issuer:
        name = claims.get("iss")
        if isinstance(name, str) and name in self._issuers:
            return self._issuers[name]
        cause = (
            f'Its "iss" is {_quoted_text(name)}, and policies/identity.yaml lists only the issuers '
            f"{quoted(list(self._issuers))}. They must match exactly."
        )
        raise InvalidToken("unknown_issuer", cause)

    async def _check_signature(
        self, token: str, header: Mapping[str, Any], issuer: Issuer
    ) -> str | Jwk:
        """Returns the key that signed the token."""
        algorithm: Any = header.get("alg")
        if algorithm not in issuer.algorithms:
            listed = ", ".join(issuer.algorithms)
            cause = f"Its algorithm is {_quoted_text(algorithm)}. {issuer.issuer} has {listed}."
            raise InvalidToken("wrong_algorithm", cause)
        key_id = header.get("kid")
        key = await self._key(issuer, key_id)
        if not key:
            cause = f'{issuer.issuer} publishes no key whose "kid" is {_quoted_text(key_id)}.'
            raise InvalidToken("unknown_key", cause)
        try:
            signing_key = key if isinstance(key, str) else _public(key, algorithm)
        except _MALFORMED:
            cause = (
                f"The key {quoted(key_id)} of {issuer.issuer} is not a public key for {algorithm}, "
                f"or is an RSA key of under {_MIN_RSA_BITS} bits."
            )
            raise InvalidToken("unusable_key", cause) from None
        try:
            jwt.PyJWS().decode(token, signing_key, algorithms=issuer.algorithms)
        except _MALFORMED:
            source = issuer.secret_env or "the published key"
            cause = f"Its signature does not match {source} of {issuer.issuer}."
            raise InvalidToken("bad_signature", cause) from None
        return key


def _quoted_text(value: object) -> str:
    """An unsigned value may be nested too deeply to write out."""
    return quoted(value) if isinstance(value, str) else "missing or not a text"


def _decode(token: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The token's header and claims, neither of them verified."""
    if len(token) > _MAX_TOKEN:
        raise InvalidToken("too_long", f"It is longer than {_MAX_TOKEN:,} characters.")
    try:
        parts = jwt.decode_complete(token.encode("ascii"), options={"verify_signature": False})
    except _MALFORMED:
        cause = "It is not a signed JWT. It may be cut short, encrypted, or an opaque access token."
        raise InvalidToken("malformed", cause) from None
    return parts["header"], parts["payload"]


def _check_times(token: str, signed: Signed) -> float:
    """Returns when the token stops being accepted. Its signature must have been checked already."""
    skew = signed.issuer.clock_skew_seconds
    try:
        jwt.decode(
            token,
            leeway=skew,
            options={
                "verify_signature": False,
                "require": ["exp"],
                "verify_exp": True,
                "verify_nbf": True,
                "verify_iat": True,
            },
        )
        return int(signed.claims["exp"]) + skew
    except jwt.ExpiredSignatureError:
        why = "expired"
        message = "The token has expired."
    except jwt.ImmatureSignatureError:
        why = "not_yet_valid"
        message = "The token is not valid yet."
    except _MALFORMED:
        why = "bad_claim"
        message = 'The token needs an "exp", and its times must be numbers of seconds.'
    times = {name: signed.claims[name] for name in ("iat", "nbf", "exp") if name in signed.claims}
    detail = f"It has {quoted(times)}, the clock here {time():.0f}. clock_skew_seconds is {skew}."
    raise RefusedToken(signed, why, message, detail)


def _check_audience(signed: Signed) -> set[str]:
    """Returns the audiences of the gateway that the token names.

    A token that has an `aud` is always held to it, whichever claim the issuer's entry declares.
    """
    issuer = signed.issuer
    claims = signed.claims
    ours = [name for name in (*(issuer.audience or ()), issuer.audience_on_mcp) if name]
    present = [claims[name] for name in ("aud", issuer.audience_claim) if claims.get(name)]
    matches = [{name for name in ours if name in _as_list(value)} for value in present]
    if all(matches) and (matches or not ours):
        return set().union(*matches)
    named = {name: claims[name] for name in ("aud", "client_id", "azp") if name in claims}
    detail = f'It has {quoted(named)}. Its "{issuer.audience_claim}" must be in {quoted(ours)}'
    detail += "." if issuer.audience_claim == "aud" else ', and so must any "aud".'
    if not present:
        for name in sorted(named.keys() - {"aud"}):
            detail += f" To read the audience from {name}, set audience_claim: {name}."
    raise RefusedToken(signed, "wrong_audience", "The token is meant for another audience.", detail)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _public(jwk: Jwk, algorithm: str) -> jwt.PyJWK:
    key = jwt.PyJWK(jwk, algorithm)
    weak = key.key_type == "RSA" and key.key.key_size < _MIN_RSA_BITS
    if weak or "d" in jwk or jwk.get("alg", algorithm) != algorithm:  # "d" is the private half.
        raise jwt.InvalidKeyError
    return key


def _subject(signed: Signed) -> str:
    claim = signed.issuer.claim
    subject = signed.subject
    if subject is None:
        message = f'The token has no "{claim}" claim that names a user.'
        detail = f"Its claims are {quoted(list(signed.claims))}."
        raise RefusedToken(signed, "bad_claim", message, detail)
    if not emails.subject_counts(signed.issuer, signed.claims):
        raise unverified_email(signed, claim)
    return subject
