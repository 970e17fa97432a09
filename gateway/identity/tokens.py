"""Checking and issuing JWTs."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from time import time
from typing import Any, NamedTuple

import jwt
from pydantic import BaseModel

from doorward.gateway.identity.published import Jwk, Published
from doorward.gateway.policy.identity import Identity, Issuer
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.settings import SetupError

_MAX_TOKEN = 8192
_MAX_REMEMBERED = 4096
_CLOCK_SKEW_SECONDS = 5
_MIN_RSA_BITS = 2048


class SignIn(BaseModel):
    """What a page needs for the code flow with PKCE. None of it is secret."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    client_id: str
    scope: str
    audience: str


class Verified(NamedTuple):
    subject: str
    claims: Mapping[str, Any]
    expires: float
    issuer: Issuer
    for_mcp: bool
    key_id: str | None
    key: str | Jwk


def unauthenticated(message: str = "The token is not valid.") -> Refusal:
    return Refusal(Reason.UNAUTHENTICATED, message, headers={"WWW-Authenticate": "Bearer"})


class Tokens:
    """Making one fetches nothing."""

    def __init__(self, identity: Identity, secret: Callable[[str], str]) -> None:
        issuers = identity.issuers
        self._issuers = {i.issuer: i for i in issuers}
        self._secrets = {i.issuer: secret(i.secret_env) for i in issuers if i.secret_env}
        self._published = {i.issuer: Published(i) for i in issuers if not i.secret_env}
        self._verified: OrderedDict[str, Verified] = OrderedDict()
        self.headers = [i.header.lower() for i in issuers if i.header]
        self.mcp_issuers = [i for i in issuers if i.mcp_audience and not i.secret_env]

    async def verify(self, token: str, *, header: str | None = None, mcp: bool = False) -> Verified:
        """`header` is the one of `headers` that it came in, if it is no bearer token."""
        known = self._verified.get(token)
        if not (known and time() < known.expires and await self._still_signs(known)):
            self._verified.pop(token, None)
            known = self._verified[token] = await self._verify(token)
            if len(self._verified) > _MAX_REMEMBERED:
                self._verified.popitem(last=False)
        if header != (known.issuer.header and known.issuer.header.lower()):
            raise unauthenticated("This issuer's tokens belong in another header.")
        if known.for_mcp and not mcp:
            raise unauthenticated("This is an MCP token, which works only on /mcp.")
        if mcp and not known.for_mcp:
            raise unauthenticated("/mcp needs an MCP token, as from `doorward token EMAIL --mcp`.")
        return known

    async def sign_in(self) -> SignIn | None:
        """None if no issuer has a `client_id`. It refuses with 503 if that issuer is down."""
        for name, issuer in self._issuers.items():
            if issuer.client_id and issuer.audience:
                endpoint = self._published[name].endpoint
                return SignIn(
                    issuer=name,
                    authorization_endpoint=await endpoint("authorization_endpoint"),
                    token_endpoint=await endpoint("token_endpoint"),
                    client_id=issuer.client_id,
                    scope=issuer.scope,
                    audience=issuer.audience,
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
        issuer, now = self.local, datetime.now(UTC)
        audience = issuer.audience_on_mcp if mcp else issuer.audience
        named = {**(claims or {}), "iss": issuer.issuer, "aud": audience, issuer.claim: subject}
        times = {"iat": now, "exp": now + lifetime}
        return jwt.encode(named | times, self._secrets[issuer.issuer], issuer.algorithms[0])

    async def _still_signs(self, known: Verified) -> bool:
        return await self._key(known.issuer, known.key_id) == known.key

    async def _key(self, issuer: Issuer, key_id: str | None) -> str | Jwk | None:
        return self._secrets.get(issuer.issuer) or await self._published[issuer.issuer].key(key_id)

    async def _verify(self, token: str) -> Verified:
        if len(token) > _MAX_TOKEN or not token.isascii():
            raise unauthenticated()
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
            issuer = self._issuers[unverified["payload"]["iss"]]
            algorithm, key_id = unverified["header"]["alg"], unverified["header"].get("kid")
            if algorithm not in issuer.algorithms or not (key := await self._key(issuer, key_id)):
                raise unauthenticated()
            claims = jwt.decode(
                token,
                key if isinstance(key, str) else _public(key, algorithm),
                algorithms=issuer.algorithms,
                audience=[a for a in (issuer.audience, issuer.audience_on_mcp) if a] or None,
                issuer=issuer.issuer,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp"]},
            )
            expires = float(claims["exp"])
        except jwt.ExpiredSignatureError:
            raise unauthenticated("The token has expired.") from None
        except jwt.InvalidAudienceError:
            raise unauthenticated("The token is meant for another audience.") from None
        except (jwt.PyJWTError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise unauthenticated() from None
        # With both audiences it is still an MCP token: a model's host holds it.
        audiences = named if isinstance(named := claims.get("aud"), list) else [named]
        for_mcp = issuer.audience_on_mcp is not None and issuer.audience_on_mcp in audiences
        return Verified(_named(issuer, claims), claims, expires, issuer, for_mcp, key_id, key)


def _public(jwk: Jwk, algorithm: str) -> jwt.PyJWK:
    key = jwt.PyJWK(jwk, algorithm)
    weak = key.key_type == "RSA" and key.key.key_size < _MIN_RSA_BITS
    if weak or "d" in jwk or jwk.get("alg", algorithm) != algorithm:  # "d" is the private half.
        raise jwt.InvalidKeyError
    return key


def _named(issuer: Issuer, claims: dict[str, Any]) -> str:
    subject = claims.get(issuer.claim)
    if type(subject) not in (str, int) or subject == "" or not str(subject).isprintable():
        raise unauthenticated(f'The token has no "{issuer.claim}" claim that names a user.')
    if issuer.claim.endswith("email") and claims.get("email_verified", True) not in (True, "true"):
        raise unauthenticated("The token's email address is not verified.")
    return str(subject)
