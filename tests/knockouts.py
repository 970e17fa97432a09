"""Takes out each guarantee's mechanism in a copy of the project, and expects its test to fail.

Run it as `make knockouts`. A first argument keeps only the knockouts whose name contains it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent


class Knockout(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    test: str
    """Words of the name of the test that must then fail."""


KNOCKOUTS = [
    Knockout(
        "1 a route runs a handler itself",
        "gateway/api/tools.py",
        "    decision = {",
        "    _ = lambda: gateway.pack.tools[0].handler(None, None)\n    decision = {",
        "only_the_gate_runs_a_handler",
    ),
    Knockout(
        "2 no grant is needed",
        "gateway/gate.py",
        "tool is None or not grant.allowed",
        "tool is None",
        "a_tool_without_a_grant_is_denied",
    ),
    Knockout(
        "2 a call's forbid is ignored",
        "gateway/gate.py",
        "if forbid:",
        "if False:",
        "a_forbid_beats_the_grant",
    ),
    Knockout(
        "2 a row's forbid is ignored",
        "gateway/policy/engine.py",
        "tree.all_of([allows, tree.negate(forbids)])",
        "allows",
        "sql_agrees_with_the_predicate",
    ),
    Knockout(
        "2 a rule that fails does not hold",
        "gateway/policy/engine.py",
        'evaluated")\n            return rule',
        'evaluated")',
        "a_forbid_holds_when_its_argument or even_when_a_rule_fails",
    ),
    Knockout(
        "3 tables are not filtered",
        "gateway/rows/compiler.py",
        "if self._in_policy or not",
        "if True or not",
        "a_read_sees_only_rows_and_columns_in_scope",
    ),
    Knockout(
        "3 text SQL and bulk writes run",
        "gateway/rows/guard.py",
        'event.listen(engine.sync_engine, "before_cursor_execute", _refuse_hazards)',
        "",
        "what_policy_cannot_check_is_refused",
    ),
    Knockout(
        "3 written rows are not checked",
        "gateway/rows/scope.py",
        "self._scope.after_flush(connection)",
        "",
        "a_write_outside_the_scope_is_denied",
    ),
    Knockout(
        "4 anyone is shown a value",
        "gateway/outcomes.py",
        "asked and secret.field_class in caller.reveals",
        "asked",
        "only_a_named_actor_sees_a_value",
    ),
    Knockout(
        "4 the model reads what the user typed",
        "gateway/chat/loop.py",
        "hide.conceal(question.text, typed=True)",
        "question.text",
        "a_protected_value_reaches_no_provider",
    ),
    Knockout(
        "4 a message is stored unmasked",
        "gateway/chat/turn.py",
        "transcript.masker.text(question.text)",
        "question.text",
        "a_protected_value_reaches_no_provider",
    ),
    Knockout(
        "5 a changed row is confirmed",
        "gateway/gate.py",
        "passage.versions != passage.confirms.versions",
        "False",
        "it_is_authorized_again_when_it_is_confirmed",
    ),
    Knockout(
        "5 a proposal is not claimed",
        "gateway/actions/proposals.py",
        'await _close(db, "done", this, outcome=confirmed.model_dump_json())',
        "",
        "confirming_at_once_again_and_after_a_restart",
    ),
    Knockout(
        "5 a rehearsal is kept",
        "gateway/gate.py",
        "await db.rollback()",
        "pass",
        "saved_only_when_confirmed",
    ),
    Knockout(
        "6 a write is not recorded",
        "gateway/actions/proposals.py",
        "await self._trail.append(db, [*chain(*records)])",
        "",
        "a_write_does_not_commit_without_its_record",
    ),
    Knockout(
        "6 a result does not wait for its record",
        "gateway/audit/trail.py",
        "await asyncio.shield(self._next_batch)",
        "",
        "a_result_does_not_leave_without_its_record",
    ),
    Knockout(
        "6 a shown value is not recorded",
        "gateway/chat/transcript.py",
        "if shown.released:",
        "if False:",
        "a_value_is_not_shown_without_its_record",
    ),
    Knockout(
        "7 a policy runs though its cases fail",
        "gateway/policy/loading.py",
        "if problems := failures(results):",
        "if problems := ():",
        "refuses_the_revision",
    ),
    Knockout(
        "7 a reload is not vetted",
        "gateway/revisions/watcher.py",
        "await asyncio.to_thread(vet_apart, texts, self._pack_name)",
        "",
        "only_whole_vetted_revisions_decide",
    ),
    Knockout(
        "8 the gateway names a role",
        "gateway/catalog.py",
        "_KEPT = ",
        '_BOSS = "OWNER"\n_KEPT = ',
        "the_gateway_names_no_role",
    ),
    Knockout(
        "3 outside rows are not filtered",
        "gateway/outside/rows.py",
        " if verdict.allowed]\n    if not kept",
        "]\n    if not kept",
        "outside_rows_are_filtered",
    ),
    Knockout(
        "3 an outside target is not judged",
        "gateway/outside/dispatch.py",
        "if not verdict.allowed:",
        "if False:",
        "the_target_of_an_outside_write",
    ),
    Knockout(
        "3 an argument leaves its segment",
        "gateway/outside/rest.py",
        "if _leaves(text):",
        "if False:",
        "cannot_leave_its_place_in_the_url",
    ),
    Knockout(
        "4 a client's result is not masked",
        "gateway/outside/client.py",
        "masker.data(data)",
        "data",
        "masked_on_its_way_to_the_model",
    ),
    Knockout(
        "5 a changed MCP tool is called",
        "gateway/outside/servers.py",
        "or _matches(tool, self._digests):",
        "or True:",
        "a_changed_or_new_tool_stays_off",
    ),
    Knockout(
        "5 a model may repeat a lost write",
        "gateway/chat/loop.py",
        'if passage.outcome == "unknown":',
        "if False:",
        "a_lost_write_ends_the_turn",
    ),
    Knockout(
        "6 an outside write is sent unrecorded",
        "gateway/gate.py",
        "await self._trail.record(passage.intent(passage.id))",
        "pass",
        "is_also_recorded_before_it_is_sent",
    ),
    Knockout(
        "9 an echo is trusted",
        "gateway/provenance/ledger.py",
        "if not steered:",
        "if True:",
        "an_echo_does_not_make",
    ),
    Knockout(
        "9 a client's history forgets untrusted text",
        "gateway/chat/turn.py",
        "ledger.seen_untrusted |= clean != replies",
        "",
        "untrusted_text_is_remembered",
    ),
    Knockout(
        "9 any tool message is believed",
        "gateway/outside/client.py",
        "return hmac.compare_digest(",
        "return True or hmac.compare_digest(",
        "was_not_handed_to_this_user",
    ),
    Knockout(
        "10 an agent has more than its allowlist",
        "gateway/policy/agents.py",
        "(agent in self.all and tool in self.all[agent].allowlist)",
        "True",
        "each_consumer_has_exactly",
    ),
    Knockout(
        "10 a hand-off gains tools",
        "gateway/agents/identities.py",
        "only if run.tools is None else only.intersection(run.tools)",
        "only",
        "a_hand_off_gains_no",
    ),
    Knockout(
        "10 a send needs no opt-in",
        "gateway/agents/outbox.py",
        "if not opted_in or letter",
        "if letter",
        "an_unknown_send_mode_suggests",
    ),
    Knockout(
        "10 a begun letter is sent again",
        "gateway/agents/outbox.py",
        'if row.state == "sending":',
        "if False:",
        "may_have_gone_is_never_sent_again or a_killed_plan_resumes",
    ),
    Knockout(
        "10 a webhook needs no signature",
        "gateway/agents/intake.py",
        "if not any(hmac",
        "if False and any(hmac",
        "a_webhook_that_is_not_right",
    ),
    Knockout(
        "11 a pipeline's findings are trusted",
        "gateway/agents/pipelines.py",
        "ledger=transcript.ledger",
        "ledger=None",
        "a_call_delivered_twice",
    ),
    Knockout(
        "11 a repeated call starts new runs",
        "gateway/agents/triggers.py",
        "uuid5(NAMESPACE_OID, work).hex",
        "runs.new_id()",
        "a_call_delivered_twice",
    ),
    Knockout(
        "11 a resumed pipeline writes again",
        "gateway/agents/pipelines.py",
        'if step not in run.data.get("written", ()):',
        "if True:",
        "an_interrupted_pipeline",
    ),
    Knockout(
        "11 a pipeline's answer is stored unmasked",
        "gateway/agents/pipelines.py",
        "transcript.masker.data(dict(given))",
        "given",
        "an_injected_transcript",
    ),
    Knockout(
        "12 hidden documents are ranked",
        "gateway/documents/index.py",
        "self._scope.view.readable(self._row).subquery()",
        "self._row.table.alias()",
        "the_row_filter_applies_before",
    ),
    Knockout(
        "12 anyone can file an upload",
        "gateway/documents/index.py",
        "uploads.c.owner == self._caller.owner",
        "self._own",
        "an_upload_is_masked",
    ),
    Knockout(
        "12 a value passes over a line's end",
        "gateway/documents/passages.py",
        "hide(joined)",
        "joined",
        "no_break_of_a_line",
    ),
    Knockout(
        "4 voice needs no grant",
        "gateway/api/audio.py",
        "await require_feature(gateway, caller, VOICE)",
        "pass",
        "no_audio_leaves",
    ),
]


def is_noticed(knockout):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "project")
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "node_*"))
        file = copy / knockout.file
        file.write_text(file.read_text().replace(knockout.old, knockout.new))
        holders = [
            path
            for path in copy.glob("tests/**/test_*.py")
            if any(words in path.read_text() for words in knockout.test.split(" or "))
        ]
        chosen = f"({knockout.test}) and not postgresql and not pgvector"
        run = subprocess.run(
            [sys.executable, "-m", "pytest", "-x", "-k", chosen, *holders],
            cwd=copy,
            env=os.environ | {"PYTHONPATH": str(copy / "src")},
            capture_output=True,
            text=True,
        )
    return run.returncode == 1 and "\nFAILED " in run.stdout


if __name__ == "__main__":
    if is_noticed(KNOCKOUTS[1]._replace(new=KNOCKOUTS[1].old)):
        sys.exit("A test fails in a copy with nothing taken out, so a failure would prove nothing.")
    missed = 0
    for knockout in KNOCKOUTS:
        if "".join(sys.argv[1:2]) in knockout.name:
            noticed = is_noticed(knockout)
            missed += not noticed
            print("noticed" if noticed else "MISSED ", knockout.name, flush=True)
    sys.exit(bool(missed))
