import asyncio
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from starlette.responses import JSONResponse, RedirectResponse, Response

from doorward.gateway.gate.identity import jwks, tokens
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy.files.identity import parse_identity
from doorward.gateway.policy.problems import PolicyError
from tests.support.issuer import issuing

sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
SECRET = "w" * 40
WEBUI = {
    "issuer": "open-webui",
    "header": "X-OpenWebUI-User-Jwt",
    "algorithms": ["HS256"],
    "secret_env": "WEBUI_SECRET",
    "claim": "email",
}


@pytest.fixture
async def issuer():
    async with issuing() as running:
        yield running


@pytest.fixture
def wait(monkeypatch):
    now = [0]
    monkeypatch.setattr(jwks, "monotonic", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


def believing(*entries):
    return tokens.Tokens(parse_identity("f", json.dumps({"issuers": entries})), lambda _: SECRET)


async def who(verifier, token, **where):
    try:
        return (await verifier.verify(token, **where)).subject
    except Refusal as refusal:
        return refusal.status


async def test_only_a_token_that_the_issuer_signed_for_us_is_believed(issuer):
    verifier = believing(issuer.entry(algorithms=["RS256", "ES256"]))
    claims = jwt.decode(good := issuer.mint("ann"), options={"verify_signature": False})
    named, first = {"kid": issuer.key_id}, issuer.key_id
    bad = {
        "wrong audience": issuer.mint("ann", aud="other"),
        "no audience": issuer.mint("ann", aud=None),
        "alg none": jwt.encode(claims, None, "none", named),
        "a secret's algorithm": jwt.encode(claims, SECRET, "HS256", named),
        "not listed": jwt.encode(claims, issuer.keys[first], "PS256", named),
        "unverified": issuer.mint("ann", email_verified=False),
        "unverified, in words": issuer.mint("ann", email_verified="false"),
        "not said to be verified": issuer.mint("ann", email_verified=None),
        "no email": issuer.mint(None),
        "a list of emails": issuer.mint(["ann"]),
        "expired": issuer.mint("ann", exp=1),
        "endless": issuer.mint("ann", exp=float("inf")),
    }
    issuer.rotate(rsa.generate_private_key(65537, 1024))
    with pytest.warns(UserWarning, match="1024"):
        bad |= {"a weak key": issuer.mint("ann"), "another key": issuer.mint("ann", kid=first)}
    issuer.rotate(ec.generate_private_key(ec.SECP256R1()))
    bad["another kind of key"] = issuer.mint("ann", kid=first)
    assert {name: await who(verifier, t) for name, t in bad.items()} == dict.fromkeys(bad, 401)
    for token in (good, issuer.mint("ann", aud=["other", "doorward"])):
        assert await who(verifier, token) == "ann"


@pytest.mark.parametrize("discovery", [True, False])
async def test_keys_rotate_and_unknown_key_ids_cost_few_fetches(issuer, wait, discovery):
    verifier = believing(issuer.entry(jwks_url=None if discovery else f"{issuer.url}/jwks"))
    old, old_id = issuer.mint("ann"), issuer.key_id
    assert await asyncio.gather(*(who(verifier, old) for _ in range(20))) == ["ann"] * 20
    assert issuer.fetches == 1
    issuer.rotate()
    assert await who(verifier, new := issuer.mint("bob")) == "bob"
    assert {await who(verifier, issuer.mint("ann", kid=f"k{n}")) for n in range(100)} == {401}
    assert issuer.fetches == 3

    del issuer.keys[old_id]
    assert await who(verifier, old) == "ann"
    wait(300)
    assert [await who(verifier, old), await who(verifier, new)] == [401, "bob"]


async def test_known_keys_outlast_an_outage_by_an_hour(issuer, wait):
    async def down():
        return Response(status_code=500)

    verifier, token = believing(issuer.entry()), issuer.mint("ann")
    assert await who(verifier, token) == "ann"
    issuer.instead = down
    wait(3599)
    assert await who(verifier, token) == "ann"
    assert await who(verifier, issuer.mint("ann", kid="new")) == 503
    wait(1)
    assert {await who(verifier, token) for _ in range(20)} == {503}
    assert issuer.fetches == 4
    issuer.instead = None
    wait(10)
    assert await who(verifier, token) == "ann"


async def test_keys_that_cannot_be_had_safely_give_503(issuer, monkeypatch, caplog):
    async def fails(cause):
        caplog.clear()
        assert await who(believing(issuer.entry()), issuer.mint("ann")) == 503
        assert cause in caplog.text

    answers = {
        "answered 307": RedirectResponse("/jwks"),
        "is over": JSONResponse(issuer.key_set() | {"padding": "x" * 300_000}),
        "JSONDecodeError": Response("<html>"),
        "no list of keys": JSONResponse({}),
    }
    for cause, answer in answers.items():
        issuer.instead = lambda answer=answer: asyncio.sleep(0, answer)
        await fails(cause)
    issuer.instead = None
    issuer.discovery = {"issuer": f"{issuer.url}/"}
    await fails("spells the issuer differently")
    issuer.discovery = {"jwks_uri": issuer.url.replace("//", "//user@") + "/jwks"}
    await fails("no https jwks_uri")
    issuer.discovery, issuer.instead = {}, lambda: asyncio.sleep(0.1, Response())
    monkeypatch.setattr(jwks, "_FETCH_SECONDS", 0.05)
    await fails("TimeoutError")


async def test_a_remembered_token_is_checked_again_when_it_expires_or_is_crowded_out(
    issuer, monkeypatch
):
    monkeypatch.setattr(tokens, "_MAX_REMEMBERED", 1)
    verifier, checked, check = believing(issuer.entry()), [], tokens._public
    monkeypatch.setattr(tokens, "_public", lambda *key: checked.append(1) or check(*key))
    ann, bob, late = issuer.mint("ann"), issuer.mint("bob"), issuer.mint("eve", exp=time.time() - 1)
    counts = [await who(verifier, t) and len(checked) for t in (ann, ann, bob, ann, late, late)]
    assert counts == [1, 1, 2, 3, 4, 4]
    monkeypatch.setattr(tokens, "time", lambda: time.time() + 60)
    await who(verifier, late)
    assert len(checked) == 5


async def test_a_token_with_the_mcp_audience_is_for_mcp_alone(issuer):
    verifier = believing(issuer.entry(mcp_audience="mcp"))
    for audience, for_mcp in (("doorward", False), ("mcp", True), (["doorward", "mcp"], True)):
        token = issuer.mint("ann", aud=audience)
        assert [await who(verifier, token, mcp=m) for m in (for_mcp, not for_mcp)] == ["ann", 401]


async def test_a_page_signs_in_with_the_issuer_that_has_a_client_id(issuer):
    assert await believing(issuer.entry()).sign_in() is None
    assert dict(await believing(WEBUI, issuer.entry(client_id="chat")).sign_in()) == {
        "issuer": issuer.url,
        "authorization_endpoint": f"{issuer.url}/authorize",
        "token_endpoint": f"{issuer.url}/token",
        "client_id": "chat",
        "scope": "openid email",
        "audience": "doorward",
    }
    issuer.discovery = {"authorization_endpoint": "javascript:alert(1)"}
    with pytest.raises(Refusal, match="cannot be fetched"):
        await believing(issuer.entry(client_id="chat")).sign_in()


@sqlite
async def test_a_signed_header_names_the_user_beside_a_fixed_bearer(new_office, issuer):
    lines = "".join(f"  - {json.dumps(entry)}\n" for entry in (WEBUI, issuer.entry()))
    policy = {"policies/identity.yaml": lambda shipped: shipped + lines}
    office = await new_office(policy=policy, env={"WEBUI_SECRET": SECRET})
    claims = {"iss": "open-webui", "sub": "7", "email": "ann", "exp": time.time() + 300}
    signed, name = jwt.encode(claims, SECRET), WEBUI["header"]
    valid = issuer.mint("ann")

    async def status(bearer, *values):
        headers = [("Authorization", f"Bearer {bearer}"), *((name, value) for value in values)]
        return (await office.http.get("/v1/models", headers=headers)).status_code

    assert [await status("fixed", signed), await status(valid)] == [200, 200]
    refused = [
        await status("fixed"),
        await status(signed),
        await status("fixed", valid),
        await status("fixed", signed, signed),
        await status("fixed", jwt.encode(claims | {"aud": "other"}, SECRET)),
        await status(valid, jwt.encode(claims, "x" * 40)),
    ]
    assert refused == [401] * 6


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"issuer": "http://id.example"}, "must be an https URL"),
        ({"issuer": "http://localhost.id.example"}, "must be an https URL"),
        ({"jwks_url": "http://localhost:1@id.example/keys"}, "must be an https URL"),
        ({"algorithms": ["RS256", "HS256"]}, "needs secret_env"),
        ({"algorithms": ["none"]}, "algorithms.0"),
        ({"secret_env": "KEY"}, "signs with HS256"),
        ({"audience": None}, "audience is required"),
        ({"audience": None, "header": "X-User"}, "audience is required"),
        ({"mcp_audience": "a"}, "must differ"),
        ({"header": "X-User", "mcp_audience": "b"}, "cannot have"),
        ({"client_id": "c", "jwks_url": "https://id.example/keys"}, "needs discovery"),
    ],
)
def test_an_unsafe_issuer_is_refused(changes, problem):
    entry = {"issuer": "https://id.example/", "audience": "a", "algorithms": ["RS256"]}
    believing(entry)
    with pytest.raises(PolicyError, match=problem):
        believing(entry | changes)
