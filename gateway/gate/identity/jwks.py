"""Fetches and caches an issuer's discovery document and its keys, which it may rotate.

A fetch uses https, or http on loopback, follows no redirect, and may take 5 seconds and 256 KB. RSA
keys need 2,048 bits. A new key id causes a fresh fetch: three in a row, and then one in 10 seconds.
While the issuer is down, a token that needs an unknown key gets 503.
"""

import asyncio
import json
import logging
from contextlib import aclosing
from math import inf
from time import monotonic
from typing import Any

from doorward.gateway.infra.bounded_body import BodyTooLargeError, read_bounded
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.files.identity import Issuer, is_loopback, is_secure

Jwk = dict[str, Any]

_FRESH_SECONDS = 300
_USABLE_SECONDS = 3600  # While the issuer is down.
_GAP_SECONDS = 10
_BURST = 3
_FETCH_SECONDS = 5
_MAX_BYTES = 256 * 1024


class _Unusable(Exception):
    """The issuer's answer cannot be used. The text is the gateway's own, and safe to log."""


class JwksCache:
    """One issuer's keys. They are fetched only when needed, and by one fetch at a time."""

    def __init__(self, issuer: Issuer) -> None:
        self._issuer = issuer
        self._keys: dict[str | None, Jwk] = {}
        self._document: dict[str, Any] = {}
        self._fetched_at = -inf
        self._next_fetch = -inf
        self._failing = False
        self._fetching: asyncio.Task[None] | None = None

    async def key(self, key_id: str | None) -> Jwk | None:
        await self._refresh(missing=key_id not in self._keys)
        if self._failing and key_id not in self._keys:
            raise _unavailable()
        return self._keys.get(key_id)

    async def endpoint(self, name: str) -> str:
        await self._refresh(missing=False)
        try:
            return self._url(self._document, name)
        except _Unusable as error:
            self._log(str(error))
            raise _unavailable() from None

    async def _refresh(self, *, missing: bool) -> None:
        now = monotonic()
        age = now - self._fetched_at
        if age < _FRESH_SECONDS and not missing:
            return
        if self._fetching is None and now >= self._next_fetch:
            # A small burst, so that a key that rotates just after a fetch is still found at once.
            spare = (_BURST - 1) * _GAP_SECONDS
            self._next_fetch = max(self._next_fetch, now - spare) + _GAP_SECONDS
            self._fetching = asyncio.create_task(self._fetch())
        # An issuer that is known to be down does not hold up those whose key we have.
        if self._fetching and (missing or not self._failing or age >= _USABLE_SECONDS):
            await asyncio.shield(self._fetching)
        if monotonic() - self._fetched_at >= _USABLE_SECONDS:
            raise _unavailable()

    async def _fetch(self) -> None:
        issuer = self._issuer
        document = {}
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                if issuer.jwks_url is None:
                    url = f"{issuer.issuer.removesuffix('/')}/.well-known/openid-configuration"
                    document = await _get(url)
                    if document.get("issuer") != issuer.issuer:
                        raise _Unusable("its discovery document spells the issuer differently")
                keys = _signing_keys(await _get(issuer.jwks_url or self._url(document, "jwks_uri")))
        except Exception as error:  # noqa: BLE001 - whatever it sent, we have no new keys
            self._failing = True
            self._log(str(error) if isinstance(error, _Unusable) else type(error).__name__)
        else:
            self._keys = keys
            self._document = document
            self._fetched_at = monotonic()
            self._failing = False
        finally:
            self._fetching = None

    def _url(self, document: dict[str, Any], name: str) -> str:
        url = str(document.get(name))
        if not is_secure(url) or (is_loopback(url) and not is_loopback(self._issuer.issuer)):
            raise _Unusable(f"its discovery document has no https {name}")
        return url

    def _log(self, cause: str) -> None:
        logging.getLogger("doorward").error("The issuer %s failed: %s", self._issuer.issuer, cause)


async def _get(url: str) -> dict[str, Any]:
    from doorward.gateway.infra.http_client import HttpClient

    async with (
        aclosing(HttpClient(url)) as client,
        await client.send("GET", url, {}, None) as response,
    ):
        if response.status != 200:
            raise _Unusable(f"{url} answered {response.status}")
        try:
            body = await read_bounded(response.content.iter_any(), _MAX_BYTES)
        except BodyTooLargeError:
            raise _Unusable(f"{url} is over {_MAX_BYTES} bytes") from None
    return dict(json.loads(body))


def _signing_keys(key_set: dict[str, Any]) -> dict[str | None, Jwk]:
    """The signing keys, by id. A token may leave the id out only if there is a single key."""
    if not isinstance(key_set.get("keys"), list):
        raise _Unusable("its key set has no list of keys")
    keys = [key for key in key_set["keys"] if key.get("use", "sig") == "sig"]
    by_id = {key["kid"]: key for key in keys if key.get("kid") is not None}
    if len(keys) == 1:
        by_id[None] = keys[0]
    return by_id


def _unavailable() -> Refusal:
    message = "The identity provider's keys cannot be fetched. The gateway's log has the cause."
    return Refusal(Reason.UNAVAILABLE, message, headers={"Retry-After": str(_GAP_SECONDS)})
