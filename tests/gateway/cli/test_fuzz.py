"""`doorward fuzz`. `tests/acceptance/test_schema.py` runs it on the shipped policy."""

import pytest
from click.testing import CliRunner

from doorward.gateway.cli import main
from doorward.gateway.cli.fuzz.scratch import scratch_gateway
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.settings import load_settings
from tests.acceptance.expected import IN_NOTES
from tests.support.outside import NO_PACK, helpdesk, load


def fuzz(*arguments):
    return CliRunner().invoke(main, ["fuzz", *map(str, arguments)], catch_exceptions=False)


def test_a_protected_value_from_a_service_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(Masker, "data", lambda self, data, *_, **__: data)
    monkeypatch.setattr(Masker, "result", lambda self, result: result.model_dump(mode="json"))
    result = fuzz(helpdesk(tmp_path), "--role=AGENT", "--only=list_tickets", "--seed=1")
    assert result.exit_code == 1, result.output
    assert "Protected values were shown" in result.output
    assert "Failed as AGENT. Repeat it with --seed 1." in result.output


@pytest.mark.parametrize(
    ("option", "said"),
    [("--role=NOBODY", "the roles are AGENT, MANAGER"), ("--only=/nowhere", "no operation")],
)
def test_a_choice_of_nothing_is_refused(tmp_path, option, said):
    result = fuzz(helpdesk(tmp_path), option)
    assert result.exit_code == 2
    assert said in result.output


async def test_no_setting_reaches_the_scratch_gateway(tmp_path, monkeypatch):
    real = f"sqlite+aiosqlite:///{tmp_path}/real.db"
    monkeypatch.setenv("DOORWARD_DATABASE_URL", real)
    monkeypatch.setenv("DOORWARD_SERVICE_HELPDESK_CREDENTIAL", real)
    policy = load(helpdesk(tmp_path))
    async with scratch_gateway(policy, load_settings(NO_PACK).load_pack(), tmp_path) as scratch:
        assert real not in scratch.gateway.settings.variables.values()
    assert not (tmp_path / "real.db").exists()


async def test_what_is_hidden_follows_the_role_and_the_organisation(
    tmp_path, shipped_pack, policy_of
):
    async with scratch_gateway(policy_of(shipped_pack), shipped_pack, tmp_path) as scratch:
        agent = await scratch.log_in("FIELD_AGENT")
        owner = await scratch.log_in("OWNER")
    assert agent.hidden >= {*IN_NOTES[1], *IN_NOTES[2]}
    assert owner.hidden & {*IN_NOTES[1], *IN_NOTES[2]} == {*IN_NOTES[2]}
