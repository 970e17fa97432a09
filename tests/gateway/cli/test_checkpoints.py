"""The files of `doorward audit verify`."""

import errno
import os

import pytest
from click.testing import CliRunner

from doorward.gateway.cli import main
from tests.support import office
from tests.support.world import SECRETS

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


@pytest.fixture
async def variables(seeded):
    return SECRETS | {"DOORWARD_DATABASE_URL": await seeded(office.pack)}


@pytest.fixture
def verify(variables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *options: CliRunner().invoke(main, ["audit", "verify", *options], env=variables)


@pytest.mark.parametrize("option", ["--checkpoint", "--save-checkpoint"])
def test_an_unusable_checkpoint_never_passes(verify, tmp_path, option):
    assert verify("--save-checkpoint", "head.json").exit_code == 0
    head = tmp_path / "head.json"
    for content in (b"", b"\n", b"{}", b"\0" * 200, head.read_bytes()[:-9]):
        head.write_bytes(content)
        result = verify(option, "head.json")
        assert (result.exit_code, "intact" in result.output) == (2, False)
        assert head.read_bytes() == content


def test_a_failed_save_leaves_the_old_checkpoint(verify, tmp_path, monkeypatch):
    def full(path, _text):
        path.write_bytes(b"")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    verify("--save-checkpoint", "head.json")
    saved = (tmp_path / "head.json").read_bytes()
    monkeypatch.setattr(type(tmp_path), "write_text", full)
    result = verify("--save-checkpoint", "head.json")
    assert (result.exit_code, "head.json: No space left" in result.output) == (2, True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"head.json": saved}


def test_a_save_follows_a_link_keeps_permissions_and_replaces_no_pipe(verify, tmp_path):
    verify("--save-checkpoint", "head.json")
    (tmp_path / "head.json").chmod(0o640)
    (tmp_path / "link").symlink_to("head.json")
    assert verify("--save-checkpoint", "link").exit_code == 0
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "head.json").stat().st_mode & 0o777 == 0o640
    os.mkfifo(tmp_path / "pipe")
    assert "Not a regular file" in verify("--save-checkpoint", "pipe").output
