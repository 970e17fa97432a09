"""Checking and issuing JWTs."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import jwt

from doorward.gateway.policy.identity import Identity
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.settings import SetupError

_MAX_TOKEN = 8192
_CLOCK_SKEW_SECONDS = 5


def unauthenticated(message: str) -> Refusal:
    return Refusal(Reason.UNAUTHENTICATED, message, headers={"WWW-Authenticate": "Bearer"})


class Tokens:
    def __init__(self, identity: Identity, secret: Callable[[str], str]) -> None:
        self._issuers = {i.issuer: (i, secret(i.secret_env)) for i in identity.issuers}

    def subject(self, token: str) -> str:
        """Whom a valid token names. No other claim is believed."""
        if len(token) > _MAX_TOKEN or not token.isascii():
            raise unauthenticated("The token is not valid.")
        try:
            named = jwt.decode(token, options={"verify_signature": False}).get("iss")
            if not isinstance(named, str) or named not in self._issuers:
                raise jwt.InvalidIssuerError
            issuer, key = self._issuers[named]
            claims = jwt.decode(
                token,
                key,
                algorithms=issuer.algorithms,
                audience=issuer.audience,
                issuer=issuer.issuer,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", issuer.claim]},
            )
        except jwt.ExpiredSignatureError:
            raise unauthenticated("The token has expired.") from None
        except (jwt.PyJWTError, RecursionError):
            raise unauthenticated("The token is not valid.") from None
        subject = str(claims[issuer.claim])
        if not subject.isprintable():
            raise unauthenticated("The token is not valid.")
        return subject

    def issue(self, subject: str, lifetime: timedelta) -> str:
        for issuer, key in self._issuers.values():
            if issuer.local:
                now = datetime.now(UTC)
                claims = {"iss": issuer.issuer, "aud": issuer.audience, issuer.claim: subject}
                times = {"iat": now, "exp": now + lifetime}
                return jwt.encode(claims | times, key, issuer.algorithms[0])
        raise SetupError("policies/identity.yaml has no issuer with `local: true`.")
