"""Compiles a policy folder for a command that does not serve it."""

from pathlib import Path

from doorward.gateway.infra.settings import Settings
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy


def compile_folder(settings: Settings, folder: Path | None, *, demo: bool = False) -> Policy:
    """The folder's cases need not pass, since the command may show why they fail."""
    texts = read_folder(folder or settings.policy_folder(demo=demo))
    return compile_policy(texts, settings.for_policy(texts).load_pack())
