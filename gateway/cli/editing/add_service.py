"""What `init` and `tools add` share: it adds a service of any kind, or more of a known one."""

from pathlib import Path

from doorward.gateway.cli.editing.adding import add_tools, declarations
from doorward.gateway.cli.editing.database.adding import add_database
from doorward.gateway.cli.editing.draft import ENV
from doorward.gateway.cli.editing.env_text import with_variables
from doorward.gateway.cli.editing.services import read_service
from doorward.gateway.cli.source_options import SourceOptions
from doorward.gateway.infra.settings import Settings
from doorward.tools import Pack


def add_service(
    files: dict[str, str],
    pack: Pack,
    settings: Settings,
    service: str,
    options: SourceOptions,
    home: Path,
) -> list[str]:
    """Changes the texts in `files`, .env among them, and returns what the user should be told.

    `home` is the folder in which the gateway will run.
    """
    if options.via == "database":
        return add_database(files, pack, settings, service, options)
    is_new = service not in declarations(files, pack).services
    found = read_service(settings, service, options, home, is_new=is_new)
    said = add_tools(files, pack, found, options.prefix)
    if found.variables:
        files[ENV] = with_variables(files.get(ENV, ""), found.variables)
    return [*said, *found.notes]
