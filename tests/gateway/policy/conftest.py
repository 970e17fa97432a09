import shutil
from pathlib import Path

import pytest

from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.decision import admit
from doorward.gateway.policy.decision_types import RequestedCall
from tests.gateway.policy.office import pack
from tests.support.policies import load_policy

FOLDER = Path(__file__).parent / "folder"


def admitted(policy, principal, tool):
    return admit(policy, policy.with_roles(principal), RequestedCall(name=tool, channel="api"))


@pytest.fixture(scope="session")
def policy():
    return load_policy(FOLDER, pack)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "policy")


@pytest.fixture
def load(folder):
    """Loads the sample folder with some files replaced. It has only the cases that are given."""

    def load(rules=None, *, grants=None, model=None, cases=None):
        (folder / "policies/tests/office.yaml").unlink(missing_ok=True)
        for name, text in {
            "policies.polar": rules,
            "model.conf": model,
            "policies/grants.csv": grants,
            "policies/tests/office.yaml": cases,
        }.items():
            if text is not None:
                (folder / name).write_text(text, encoding="utf-8")
        return load_policy(folder, pack)

    return load


@pytest.fixture
def problems(load):
    def problems(*rules, **files):
        with pytest.raises(PolicyError) as refused:
            load(*rules, **files)
        return [str(problem) for problem in refused.value.problems]

    return problems
