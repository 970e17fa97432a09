"""`doorward init`."""

import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

import click

from doorward.gateway.cli.editing.schema_line import SCHEMAS, with_schema_line
from doorward.gateway.cli.source_options import (
    ONE_SOURCE,
    SourceOptions,
    as_service_name,
    source_options,
)
from doorward.gateway.infra.keys import SECRET_KEY
from doorward.gateway.infra.settings import SetupError, load_settings, packaged_policy

_POLICY = ("policies.polar", "model.conf", "policies")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@source_options
def init(folder: Path, options: SourceOptions) -> None:
    """Start a policy folder, with a .env of fresh secrets.

    With --openapi, --mcp, --client or --database, it declares your tools and grants none of them.
    Otherwise it copies the demo's policy. Either way, a client's system prompt is let through.
    """
    if options.via is None and options != SourceOptions():
        raise click.UsageError(f"Give {ONE_SOURCE}.")
    if taken := [name for name in (*_POLICY, ".env") if (folder / name).exists()]:
        raise SetupError(f"{folder} already holds {', '.join(taken)}. Nothing was written.")
    files = {}
    if options.via:
        is_new = not folder.exists()
        try:
            files = _for_service(folder, options)
        except BaseException:
            if is_new:  # It holds only the working folder of an MCP server.
                shutil.rmtree(folder, ignore_errors=True)
            raise
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".env").touch(mode=0o600)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        if not files:
            _copy_shipped_policy(folder)
        _allow_system_prompts(folder / "policies" / "limits.yaml")
        _add_schemas(folder)
        add_secrets(folder / ".env", [SECRET_KEY, "DOORWARD_JWT_SECRET"])
        with (folder / ".gitignore").open("a") as ignored:
            ignored.write("\n.env\n.doorward/\n")
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}.") from None
    click.echo(
        f"Wrote {folder.resolve()}. In it, try `doorward policy test`, then `doorward serve`."
    )


def _for_service(folder: Path, options: SourceOptions) -> dict[str, str]:
    """Returns the files to write. Variables of the service that are already set are kept."""
    from doorward.gateway.cli.editing.add_service import add_service
    from doorward.gateway.cli.starter_folder import starter

    service = options.service or as_service_name(folder.resolve().name)
    files = starter() | {".env": "DOORWARD_PACK=none\n"}
    pack = load_settings({"DOORWARD_PACK": "none"}).load_pack()
    for line in add_service(files, pack, load_settings(), service, options, folder):
        click.echo(line)
    return files


def _copy_shipped_policy(folder: Path) -> None:
    for name in _POLICY:
        source = packaged_policy() / name
        if source.is_dir():
            shutil.copytree(source, folder / name)
        else:
            shutil.copyfile(source, folder / name)


def _allow_system_prompts(limits: Path) -> None:
    """The shipped limits drop a client's system prompt, without which no agent works."""
    shipped = limits.read_text(encoding="utf-8")
    allowed = shipped.replace("client_prompt_characters: 0", "client_prompt_characters: 200000")
    limits.write_text(allowed, encoding="utf-8")


def _add_schemas(folder: Path) -> None:
    """Copies the JSON Schemas for editors, and points each YAML file at its own."""
    shutil.copytree(packaged_policy() / SCHEMAS, folder / SCHEMAS, dirs_exist_ok=True)
    for path in (folder / "policies").rglob("*.yaml"):
        name = path.relative_to(folder).as_posix()
        text = with_schema_line(folder, name, path.read_text(encoding="utf-8"))
        path.write_text(text, encoding="utf-8")


def add_secrets(path: Path, variables: Iterable[str], prefix: str = "") -> None:
    path.touch(mode=0o600)
    with path.open("a") as file:
        file.writelines(f"{name}={prefix}{secrets.token_urlsafe(36)}\n" for name in variables)
