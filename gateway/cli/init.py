"""`doorward init`."""

import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

import click

from doorward.gateway.keys import SECRET_KEY
from doorward.gateway.settings import SetupError, packaged_policy

_POLICY = ("policies.polar", "model.conf", "policies")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Start a policy folder from the shipped policy, with a .env of fresh secrets."""
    if taken := [name for name in (*_POLICY, ".env") if (folder / name).exists()]:
        raise SetupError(f"{folder} already holds {', '.join(taken)}. Nothing was written.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _POLICY:
            source = packaged_policy() / name
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / name)
        add_secrets(folder / ".env", [SECRET_KEY, "DOORWARD_JWT_SECRET"])
        with (folder / ".gitignore").open("a") as ignored:
            ignored.write("\n.env\n.doorward/\n")
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}.") from None
    click.echo(f"Wrote {folder}. In it, try `doorward policy test`, then `doorward serve`.")


def add_secrets(path: Path, variables: Iterable[str], prefix: str = "") -> None:
    path.touch(mode=0o600)
    with path.open("a") as file:
        file.writelines(f"{name}={prefix}{secrets.token_urlsafe(36)}\n" for name in variables)
