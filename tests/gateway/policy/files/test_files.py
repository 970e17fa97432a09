import pytest
from click.testing import CliRunner

from doorward.gateway.cli.policy import policy as commands
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy import PolicyError
from tests.gateway.policy.office import pack
from tests.support.policies import load_policy


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_a_bom_and_other_line_ends_give_the_same_revision(policy, folder, encoding, newline):
    for path in files(folder):
        path.write_text(path.read_text(), encoding=encoding, newline=newline)
    assert load_policy(folder, pack).revision == policy.revision


def test_every_file_is_part_of_the_revision(policy, folder):
    revisions = {policy.revision}
    for path in files(folder):
        path.write_text(path.read_text() + "# Reviewed.\n")
        revisions.add(load_policy(folder, pack).revision)
    assert len(revisions) == 8


def test_another_encoding_is_refused_for_each_file(folder):
    for path in files(folder):
        path.write_text(path.read_text(), encoding="utf-16")
    with pytest.raises(PolicyError) as refused:
        load_policy(folder, pack)
    assert [p.message for p in refused.value.problems] == [
        "it is not UTF-8 text: save it as UTF-8"
    ] * 7


def test_a_missing_grants_file_is_one_problem(problems, folder):
    (folder / "policies/grants.csv").unlink()
    assert problems() == ["policies/grants.csv:1:1: it cannot be read: No such file or directory"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOORWARD_PACK", "tests.gateway.policy.office:pack")
    monkeypatch.delenv("DOORWARD_POLICY_DIR", raising=False)
    return lambda *arguments: CliRunner().invoke(commands, [str(a) for a in arguments])


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_commands_pass_a_good_folder(run, folder, policy, monkeypatch):
    checked = run("check", folder)
    assert checked.exit_code == 0
    assert checked.output.startswith(f"Revision {policy.revision} is valid: 9 rules, 8 cases.")
    monkeypatch.setenv("DOORWARD_POLICY_DIR", str(folder))
    tested = run("test")
    assert (tested.exit_code, tested.output[:19]) == (0, "8 passed, 0 failed.")


@pytest.mark.parametrize("command", ["check", "test"])
def test_commands_exit_1_on_a_finding(run, folder, command):
    edit(folder / "policies.polar", '["read", "update"]', '["read"]')
    result = run(command, folder)
    assert result.exit_code == 1
    assert result.output.startswith("policies/tests/office.yaml:6:")
    assert 'expected allowed by "their own documents", but it is denied by no rule' in result.output

    edit(folder / "policies.polar", "owner_id", "ownr_id")
    result = run(command, folder)
    assert result.exit_code == 1
    assert result.output.startswith('policies.polar:8:61: Doc has no field "ownr_id"')


def test_an_empty_suite_fails(run, folder):
    (folder / "policies/tests/office.yaml").unlink()
    assert (run("check", folder).exit_code, run("test", folder).exit_code) == (0, 1)


def test_misuse(run, tmp_path):
    assert run("check", tmp_path / "nowhere").exit_code == 2
    assert run("test", tmp_path).exit_code == 2
    assert isinstance(run("check").exception, SetupError)
