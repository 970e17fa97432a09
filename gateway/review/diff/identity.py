"""Compares two revisions of policies/identity.yaml."""

from collections.abc import Iterator

from doorward.gateway.gate.identity.claims import implied_org
from doorward.gateway.policy.files.identity import Identity, Issuer
from doorward.gateway.review.diff.changes import PolicyChange, example, other_changes


def changes(old: Identity, new: Identity, *, has_pack: bool) -> Iterator[PolicyChange]:
    before = {issuer.issuer: issuer for issuer in old.issuers}
    after = {issuer.issuer: issuer for issuer in new.issuers}
    for name in before | after:
        if name in before and name in after:
            yield from _issuer_changes(name, before[name], after[name])
            yield from _organisation_changes(name, before[name], after[name], has_pack)
        else:
            yield _token_change(f"a token from {name}", accepted=name in after)
    yield from other_changes("identity", "", old, new, compared=["issuers"])


def _issuer_changes(name: str, old: Issuer, new: Issuer) -> Iterator[PolicyChange]:
    for algorithm in sorted(set(old.algorithms) ^ set(new.algorithms)):
        token = f"a token from {name} signed with {algorithm}"
        yield _token_change(token, accepted=algorithm in new.algorithms)
    if old.vouches_for_emails != new.vouches_for_emails:
        token = f"a token from {name} whose email is not said to be verified"
        yield _token_change(token, accepted=new.vouches_for_emails)
    if old.clock_skew_seconds != new.clock_skew_seconds:
        least, most = sorted([old.clock_skew_seconds, new.clock_skew_seconds])
        token = f"a token from {name} that is {least} to {most} seconds early or late"
        yield _token_change(token, accepted=new.clock_skew_seconds == most)
    if old.audience_claim != new.audience_claim:
        for issuer in (old, new):
            if issuer.audience_claim != "aud":
                claim = issuer.audience_claim
                token = f"a token from {name} with its audience only in {claim}"
                yield _token_change(token, accepted=issuer is new)
                token = f"a token from {name} with the right aud and another {claim}"
                yield _token_change(token, accepted=issuer is old)
    compared = [
        "algorithms",
        "emails_verified",
        "clock_skew_seconds",
        "audience_claim",
        "organisations",
    ]
    # Another first audience is also another default for /mcp, so it is left as unknown.
    if old.audience and new.audience and old.audience[0] == new.audience[0]:
        compared.append("audience")
        for audience in sorted(set(old.audience) ^ set(new.audience)):
            token = f"a token from {name} for the audience {audience}"
            yield _token_change(token, accepted=audience in new.audience)
    yield from other_changes("identity", f"{name}: ", old, new, compared=compared)


def _organisation_changes(
    name: str, old: Issuer, new: Issuer, has_pack: bool
) -> Iterator[PolicyChange]:
    before = _organisations(old, has_pack)
    after = _organisations(new, has_pack)
    if before and after:
        for org in sorted(set(before) ^ set(after)):
            token = f"a token from {name} for the organisation {org}"
            yield _token_change(token, accepted=org in after)
    elif listed := before or after:
        token = f"a token from {name} for an organisation other than {', '.join(listed)}"
        yield _token_change(token, accepted=after is None)


def _organisations(issuer: Issuer, has_pack: bool) -> list[str] | None:
    """The organisations whose users the issuer can name. None stands for all."""
    if has_pack or issuer.org_claim:
        return issuer.bound_to
    return [implied_org(issuer)]


def _token_change(token: str, *, accepted: bool) -> PolicyChange:
    case = f"{token}, naming any user"
    if accepted:
        details = example(case, old="refused", new="believed")
        return PolicyChange("widens", "identity", f"{token} is now believed", details)
    details = example(case, old="believed", new="refused")
    return PolicyChange("tightens", "identity", f"{token} is no longer believed", details)
