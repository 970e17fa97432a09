"""An OIDC issuer on loopback. It signs in whoever `user` names, with no page.

async with issuing() as issuer:
    world = await new_world(policy=issuer.policy(client_id="chat"))
    issuer.user = "agent@lynkedup.example"  # For /authorize. None refuses the sign-in.
    token = issuer.mint("agent@lynkedup.example")
"""

import base64
import hashlib
import json
import secrets
import time
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route

from tests.support.world import serving

AUDIENCE = "doorward"


class Issuer:
    def __init__(self):
        self.url = None
        self.user = None
        self.keys = {}
        self.discovery = {}
        """Changes to the discovery document."""
        self.instead = None
        """An async function that gives the response for /jwks."""
        self.fetches = 0
        self.authorizations = []
        """The query of each request to /authorize."""
        self._codes = {}
        self.rotate()
        routes = [
            Route("/.well-known/openid-configuration", self._configuration),
            Route("/jwks", self._jwks),
            Route("/authorize", self._authorize),
            Route("/token", self._token, methods=["POST"]),
        ]
        self.app = CORSMiddleware(Starlette(routes=routes), ["*"], ["*"], ["*"])

    def rotate(self, key=None):
        """Sign with a new key. The old ones stay published until they are taken from `keys`."""
        self.key_id = secrets.token_hex(4)
        self.keys[self.key_id] = key or rsa.generate_private_key(65537, 2048)
        return self.key_id

    def entry(self, **changes):
        """For identity.yaml."""
        entry = {"issuer": self.url, "audience": AUDIENCE, "algorithms": ["RS256"]}
        return entry | {"claim": "email"} | changes

    def policy(self, **changes):
        """For `new_world(policy=...)`: the shipped issuers, and this one."""
        line = f"  - {json.dumps(self.entry(**changes))}\n"
        return {"policies/identity.yaml": lambda shipped: shipped + line}

    def mint(self, email, /, *, kid=None, **changes):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "u1", "exp": int(time.time()) + 3600}
        claims |= {"email": email, "email_verified": True} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        key = self.keys[self.key_id]
        return jwt.encode(claims, key, _algorithm(key), {"kid": kid or self.key_id})

    def key_set(self):
        return {
            "keys": [
                jwt.get_algorithm_by_name(_algorithm(key)).to_jwk(key.public_key(), as_dict=True)
                | {"kid": key_id, "use": "sig"}
                for key_id, key in self.keys.items()
            ]
        }

    async def _configuration(self, _request):
        document = {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/jwks",
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }
        return JSONResponse(document | self.discovery)

    async def _jwks(self, _request):
        self.fetches += 1
        return await self.instead() if self.instead else JSONResponse(self.key_set())

    async def _authorize(self, request):
        self.authorizations.append(asked := dict(request.query_params))
        answer = {"code": secrets.token_hex(8)}
        if (asked.get("response_type"), asked.get("code_challenge_method")) != ("code", "S256"):
            answer = {"error": "invalid_request"}
        elif self.user is None:
            answer = {"error": "access_denied"}
        else:
            self._codes[answer["code"]] = asked, self.user
        query = urlencode(answer | {"state": asked.get("state", ""), "iss": self.url})
        return RedirectResponse(f"{asked['redirect_uri']}?{query}", 302)

    async def _token(self, request):
        form = dict(parse_qsl((await request.body()).decode()))
        asked, user = self._codes.pop(form.get("code"), ({}, None))
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if (
            form.get("grant_type") != "authorization_code"
            or asked.get("code_challenge") != base64.urlsafe_b64encode(digest).decode().rstrip("=")
            or any(form.get(name) != asked.get(name) for name in ("client_id", "redirect_uri"))
        ):
            return JSONResponse({"error": "invalid_grant"}, 400)
        audience = asked.get("resource") or asked.get("audience") or AUDIENCE
        tokens = {
            "access_token": self.mint(user, aud=audience),
            "id_token": self.mint(user, aud=asked["client_id"], nonce=asked.get("nonce")),
        }
        return JSONResponse(tokens | {"token_type": "Bearer", "expires_in": 3600})


def _algorithm(key):
    return "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"


@asynccontextmanager
async def issuing():
    issuer = Issuer()
    async with serving(issuer.app) as issuer.url:
        yield issuer
