import pytest

from doorward.gateway.policy.problems import PolicyError
from doorward.gateway.review.diff.compare import diff


@pytest.fixture
def trusting(revision):
    return lambda hosts: revision(fields=("classes:", f"trusted_hosts: {hosts}\nclasses:"))


def test_an_entry_is_one_host_or_the_subdomains_of_one(trusting):
    fields = trusting('[Docs.Acme.com, "*.CDN.example", kb.example.]').fields
    trusted = ["docs.acme.com", "DOCS.acme.com.", "a.cdn.example", "a.b.cdn.example", "kb.example"]
    others = [
        "acme.com",
        "a.docs.acme.com",
        "docs.acme.com.other.example",
        "cdn.example",
        ".cdn.example",
        "mycdn.example",
        "other.example/.cdn.example",
        "\N{KELVIN SIGN}b.example",
        "",
    ]
    assert [host for host in trusted + others if fields.trusts_host(host)] == trusted


@pytest.mark.parametrize(
    ("hosts", "advice"),
    [
        ('["https://docs.acme.com"]', "no scheme, port or path"),
        ('["docs.acme.com:8443"]', "no scheme, port or path"),
        ('["*"]', '"*.acme.com" for every subdomain'),
        ('["docs.*.com"]', '"*.acme.com" for every subdomain'),
        ('["*.com"]', 'as in "*.acme.com"'),
        ('["*.co.uk"]', 'as in "*.acme.co.uk"'),
        ("[bücher.example]", "xn--"),
        ("[*.acme.com]", "in quotes"),
    ],
)
def test_an_entry_that_is_no_host_is_refused_with_advice(trusting, hosts, advice):
    with pytest.raises(PolicyError) as caught:
        trusting(hosts)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[]", "[docs.acme.com]", ["widens: the host docs.acme.com is now trusted"]),
        ("[docs.acme.com]", '["*.acme.com"]', ["widens: the host *.acme.com is now trusted"]),
        (
            '["*.acme.com"]',
            '["*.eu.acme.com"]',
            ["tightens: the host *.acme.com is no longer trusted"],
        ),
        ('["*.acme.com"]', '["*.ACME.com", docs.acme.com]', []),
    ],
)
def test_a_host_that_becomes_trusted_is_a_widening(trusting, old, new, expected):
    changes = diff(trusting(old), trusting(new))
    assert [f"{change.effect}: {change.summary}" for change in changes] == expected
