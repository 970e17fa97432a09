from doorward.gateway.review.diff.compare import diff


def test_vouching_for_a_providers_emails_is_a_widening(revision):
    entry = "issuers: [{issuer: 'https://id.example', audience: a, algorithms: [RS256]%s}]"
    strict = revision(identity=entry % "")
    vouching = revision(identity=entry % ", emails_verified: true")
    assert [change.effect for change in diff(strict, vouching)] == ["widens"]
    assert [change.effect for change in diff(vouching, strict)] == ["tightens"]
    assert not list(diff(strict, revision(identity=entry % ", emails_verified: false")))
