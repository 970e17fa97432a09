"""Tokens in the shapes that providers issue, and what is said of those that are refused."""

import json
import time

import jwt
import pytest
from click.testing import CliRunner

from doorward.gateway.cli import main
from doorward.gateway.gate.identity.tokens import InvalidToken, Tokens
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import IDENTITY
from doorward.gateway.policy.files.identity import parse_identity
from doorward.gateway.review.diff import identity as diff
from tests.support.outside import NO_PACK, helpdesk
from tests.support.world import SECRETS

SECRET = SECRETS["DOORWARD_JWT_SECRET"]
ENTRY = {
    "issuer": "idp",
    "audience": "app",
    "algorithms": ["HS256"],
    "secret_env": "DOORWARD_JWT_SECRET",
}
COGNITO = {"audience_claim": "client_id"}
CLERK = {"audience_claim": "azp"}
SITES = CLERK | {"audience": ["app", "admin"]}


def identity(has_pack=True, **changes):
    return parse_identity("f", json.dumps({"issuers": [ENTRY | changes]}), has_pack)


def token(secret=SECRET, **changes):
    """Times are seconds from now. A claim that is None is left out."""
    claims = {"iss": "idp", "aud": "app", "sub": "ann", "exp": 600} | changes
    for name in claims.keys() & {"exp", "nbf", "iat"}:
        claims[name] += int(time.time())
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, secret)


@pytest.mark.parametrize(
    ("entry", "claims", "expected"),
    [
        (COGNITO, {"aud": None, "client_id": "app"}, "ann"),
        (COGNITO, {}, "ann"),
        (CLERK, {"aud": None, "azp": "app"}, "ann"),
        ({}, {"azp": "a-client"}, "ann"),
        ({}, {"aud": None, "client_id": "app", "azp": "app"}, "wrong_audience"),
        (COGNITO, {"aud": None, "azp": "app"}, "wrong_audience"),
        (COGNITO, {"aud": None, "client_id": "application"}, "wrong_audience"),
        (CLERK, {"aud": "another-api", "azp": "app"}, "wrong_audience"),
        (CLERK, {"azp": "another-site"}, "wrong_audience"),
        (CLERK | {"mcp_audience": "host"}, {"azp": "host"}, "wrong_audience"),
        (SITES, {"aud": None, "azp": "app"}, "ann"),
        (SITES, {"aud": None, "azp": "admin"}, "ann"),
        (SITES, {"aud": None, "azp": "a"}, "wrong_audience"),
        (SITES | {"local": True}, {"aud": "app-mcp"}, "wrong_audience"),
        ({}, {"sub": 17, "jti": 4}, "17"),
        ({}, {"sub": True}, "bad_claim"),
        ({}, {"sub": 1.5}, "bad_claim"),
        ({}, {"iat": 45, "nbf": 45}, "ann"),
        ({}, {"nbf": 90}, "not_yet_valid"),
        ({"clock_skew_seconds": 120}, {"nbf": 90, "exp": -90}, "ann"),
        ({"clock_skew_seconds": 0}, {"exp": -1}, "expired"),
    ],
)
async def test_a_token_is_read_as_its_issuer_declares(entry, claims, expected):
    try:
        found = (await Tokens(identity(**entry), lambda _: SECRET).verify(token(**claims))).subject
    except InvalidToken as refused:
        found = refused.why
    assert found == expected


@pytest.mark.parametrize(
    "entry",
    [
        {"clock_skew_seconds": 301},
        {"audience_claim": "sub"},
        {"audience": [], "header": "X-Token"},
        {"audience": ["app", ""]},
        {"audience": ["app", "host"], "mcp_audience": "host"},
        {"audience": ["app", "app-mcp"], "local": True},
        {"organisations": []},
        {"organisations": None},
        {"organisations": ["a", "b"]},
    ],
)
def test_an_unsafe_setting_is_refused(entry):
    with pytest.raises(PolicyError, match="|".join(entry)):
        identity(has_pack=False, **entry)


@pytest.mark.parametrize(
    ("old", "new", "has_pack", "widens"),
    [
        ({}, {"organisations": [1]}, True, False),
        ({}, {"organisations": [1]}, False, True),  # Its users move there from "default".
        ({"organisations": [1]}, {}, True, True),
        ({"organisations": [1]}, {"organisations": [1, 2]}, True, True),
        ({}, {"clock_skew_seconds": 61}, True, True),
        ({}, {"clock_skew_seconds": 5}, True, False),
        ({}, CLERK, True, True),
        (CLERK, SITES, True, True),
        (SITES, CLERK, True, False),
    ],
)
def test_diff_says_whether_a_setting_widens(old, new, has_pack, widens):
    changes = diff.changes(identity(**old), identity(**new), has_pack=has_pack)
    effects = {change.effect for change in changes}
    assert "widens" in effects if widens else effects == {"tightens"}


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_the_log_has_each_cause_and_a_forger_learns_none(new_office, caplog):
    entries = [ENTRY | {"organisations": [1]}, ENTRY | {"issuer": "other", "organisations": [99]}]
    lines = "".join(f"  - {json.dumps(entry)}\n" for entry in entries)
    office = await new_office(policy={IDENTITY: lambda shipped: shipped + lines})

    async def answer(text):
        response = await office.http.get("/v1/models", headers={"Authorization": f"Bearer {text}"})
        return response.status_code, response.json().get("error", {}).get("message")

    assert await answer(token()) == (200, None)
    outsider = await answer(token(iss="other"))
    assert outsider == await answer(token(iss="other", sub="nobody"))
    assert outsider[0] == 401
    forged = [token(iss=f"{n}\n" * 500) for n in range(30)] + ["opaque", token("x" * 40)]
    assert {await answer(text) for text in forged} == {(401, "The token is not valid.")}
    logged = [line for line in caplog.messages if line.startswith("A token is refused")]
    reasons = [line.split("(")[1].split(")")[0] for line in logged]
    assert reasons == [
        "wrong_organisation",
        "unknown_user",
        *["unknown_issuer"] * 10,
        "malformed",
        "bad_signature",
    ]
    assert all(len(line) < 600 and "\n" not in line and "eyJ" not in line for line in logged)


def test_the_first_token_needs_no_serve_and_doctor_explains_it(tmp_path, monkeypatch):
    entry = ENTRY | {"local": True, "org_claim": "org", "organisations": ["acme"]}
    monkeypatch.chdir(helpdesk(tmp_path, files={IDENTITY: json.dumps({"issuers": [entry]})}))

    def run(command, given=None):
        return CliRunner().invoke(main, command, given, env=SECRETS | NO_PACK).output

    lacking = run("token ann")
    assert all(flag in lacking for flag in ("--role with", "--org ID", "--claim team=VALUE"))
    cognito = token(aud=None, client_id="app")
    assert "set audience_claim: client_id" in run(f"doctor --token {cognito}")
    assert not (tmp_path / ".doorward").exists()
    issue = "token ann --role AGENT --claim team=a --org"
    assert "ann of the organisation acme" in run("doctor --token -", run(f"{issue} acme"))
    assert "`organisations` are" in run(f"{issue} globex")
    foreign = token(org="globex", roles=["AGENT"], team="a")
    assert "wrong_organisation" in run(f"doctor --token {foreign}")
