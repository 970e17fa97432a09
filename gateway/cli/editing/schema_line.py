"""The comment that points an editor at a YAML file's JSON Schema, in policies/schemas/."""

import os
from pathlib import Path

SCHEMAS = "policies/schemas"


def with_schema_line(folder: Path, name: str, text: str) -> str:
    """Puts the comment first in the text of the file `name`, if the folder has its schema.

    The path is relative, so that it holds in every copy of the folder.
    """
    path = Path(name)
    kind = "tests" if path.parent.name == "tests" else path.stem
    schema = folder / SCHEMAS / f"{kind}.json"
    if path.suffix != ".yaml" or not schema.is_file():
        return text
    relative = Path(os.path.relpath(schema, folder / path.parent))
    return f"# yaml-language-server: $schema={relative.as_posix()}\n{text}"
