"""policies/agents.yaml: what is refused, what `diff` says of it, and what `prove` holds."""

import pytest

from doorward.gateway.infra.settings import packaged_policy
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.agents import doubts
from doorward.gateway.policy.files.folder import AGENTS, GRANTS, LIMITS, POLAR, Texts, read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.proofs.prove import prove
from doorward.gateway.review.diff.compare import diff
from tests.support.agents import edit


def revised(pack, changes):
    texts = read_folder(packaged_policy())
    changed = {name: edit(*pairs)(texts[name]) for name, pairs in changes.items()}
    return compile_policy(Texts(texts | changed), pack)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "close_task, notify_user,",
            "close_tsk,",
            'no tool "close_tsk"; did you mean "close_task"',
        ),
        ("remember, recall", "set_daily_briefing, recall", "scope assistant, which no agent gets"),
        ("[record_message,", "[remember,", "scope agent, which no service gets"),
        ("role: FRONT_DESK", "role: owner", 'people hold "owner"'),
        ("    role: FRONT_DESK\n", "", "needs a `role`"),
        ("managers: [FIELD_AGENT]", "managers: [FRONT_DESK]", "no role of people"),
        ("replies: front_desk", "replies: helper", "only an organisation's agent"),
        ("hands_to: [researcher]", "hands_to: [intake]", 'no agent "intake"'),
        ("  daily_report:", "  daily_reports:", 'no service "daily_reports"'),
        ("after_a_call: [", "after_a_call: [daily_report, ", "no declared pipeline of calls"),
        (
            "member\n    tools: [get_dash",
            "organisation\n    role: X\n    tools: [get_dash",
            "`member`",
        ),
    ],
)
def test_a_mistake_is_named_at_its_line(shipped_pack, old, new, words):
    with pytest.raises(PolicyError, match=rf"agents.yaml:\d\d+:\d+: .*{words}"):
        revised(shipped_pack, {AGENTS: (old, new)})


def test_an_unknown_send_mode_is_warned_of():
    text = edit("sms: suggest", "sms: Autonomous")(read_folder(packaged_policy())[AGENTS])
    (doubt,) = doubts(AGENTS, text)
    assert 'so it is "suggest"' in str(doubt)


def test_diff_calls_each_opt_in_a_widening(shipped_pack):
    opted = "sms: suggest", "sms: autonomous", "learns: false", "learns: true"
    opted += (
        "schedules: 0",
        "schedules: 2",
        "[get_contact_calls, add",
        "[create_task, get_contact_calls, add",
    )
    new = revised(shipped_pack, {AGENTS: opted, LIMITS: ("20000000", "30000000")})
    changes = diff(revised(shipped_pack, {}), new)
    assert {change.effect for change in changes} == {"widens"}
    said = " ".join(change.summary for change in changes)
    for words in ("send_sms", "remember", "create_schedule", "create_task", "tokens_per_day"):
        assert words in said
    assert {proof.status for proof in prove(new)} == {"proved"}


def test_each_promise_about_agents_fails_without_its_rule(shipped_pack):
    breaches = {
        "sees a protected value": (' and actor.kind = "user";', ";"),
        "no other contact's data": (
            "not is_about(row, actor.contact_id);",
            "not is_about(row, 7);",
        ),
        "writes to no other contact": ('["send_email", "send_sms"] and', '["send_sms"] and'),
        "opted in": ('and "email" in actor.autonomous', "and actor.agent != nil"),
        "Nothing is scheduled": ('"create_schedule" and call.seen', '"ask_user" and call.seen'),
        "does not learn": ('call.tool = "remember" and', 'call.tool = "recall" and'),
        "phone number": ('!= nil and actor.kind != "user"', '!= nil and actor.kind = "agent"'),
        "an agent only adds": ("and not call.seen_untrusted and", "and"),
        "a service only adds": (
            "call.args.user_id = actor.on_behalf_of;",
            "actor.on_behalf_of != nil;",
        ),
        "no notification for": (" and notice.user_id != actor.contact_id", ""),
        "the member lacks": (
            "# --- People ---",
            'allow(a: Principal, "read", _d: Deal) if a.kind = "agent";',
        ),
    }
    listed = "schedules: 0", "schedules: 2", "update_lead_status,\n", "approve_change_order,\n"
    changes = {POLAR: sum(breaches.values(), ()), AGENTS: listed}
    changes[GRANTS] = "p, FIELD_AGENT, @inbox", "p, MEMBER, @inbox"
    proofs = prove(revised(shipped_pack, changes))
    violated = [proof.invariant.name for proof in proofs if proof.status == "violated"]
    for words in (*breaches, "approves or denies", "opens the inbox"):
        assert any(words in name for name in violated), words
