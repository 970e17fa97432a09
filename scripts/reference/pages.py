"""The Markdown of the three reference pages."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from doorward.gateway.backends.external.settings import ENDINGS
from doorward.gateway.cli import main
from doorward.gateway.infra.settings import SECRETS, Settings
from scripts.reference.schemas import Schema, descriptions

_NOTICE = "<!-- `make docs` generates this page from the code. Do not edit it. -->"
_SETTINGS = """\
Settings come from the environment, and then from `.env` in the current folder. An empty value
counts as unset."""
_SECRETS = "A secret needs 32 characters or more. `doorward init` writes the first two to `.env`."
_SERVICES = """\
Each service of `tools.yaml` has its own variables. The `URL` of the service `helpdesk` is
`DOORWARD_SERVICE_HELPDESK_URL`."""
_KEYS = """\
These are the keys of the YAML files in a folder's `policies/`. `NAME` stands for a name that you
choose, and `[]` for an item of a list. [Policy](../concepts/policy.md) explains rules and grants.

Each file has a JSON Schema in [`schemas/`](../../schemas), for completion and checks in an editor
that uses the YAML language server. Copy that folder beside `policies/`, and start a file with a
line like this one:

```yaml
# yaml-language-server: $schema=../schemas/limits.json
```

A schema checks only a file's shape. `doorward policy check` also checks its names and meaning."""
_TYPES = {"string": "text", "array": "list", "object": "mapping"}


def settings() -> str:
    meanings = descriptions(Settings)
    rows = [
        (
            f"`{field.alias}`",
            _default(None if field.default_factory else field.default),
            meanings[name],
        )
        for name, field in Settings.model_fields.items()
        if name != "variables"
    ]
    return _page(
        "# Settings",
        _SETTINGS,
        _table(("Variable", "Default", "Meaning"), rows),
        "## Secrets",
        _SECRETS,
        _table(("Variable", "Meaning"), [(f"`{name}`", text) for name, text in SECRETS.items()]),
        "## A service's settings",
        _SERVICES,
        _table(("Ending", "Meaning"), [(f"`{name}`", text) for name, text in ENDINGS.items()]),
    )


def commands() -> str:
    sections = _command_sections(click.Context(main, info_name="doorward"))
    return _page("# Commands", "`--help` prints the same for any command.", *sections)


def _command_sections(context: click.Context) -> Iterator[str]:
    command = context.command
    if context.parent and not context.parent.parent:
        yield f"## {context.info_name}"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            yield from _command_sections(click.Context(inner, parent=context, info_name=name))
        return
    options = [one for one in command.params if isinstance(one, click.Option) and not one.hidden]
    arguments = [piece for one in command.params for piece in one.get_usage_pieces(context)]
    usage = " ".join([context.command_path, *arguments])
    yield f"`{usage}`: {' '.join(command.help.split())}"
    if options:
        yield "\n".join(_option_line(option, context) for option in options)


def _option_line(option: click.Option, context: click.Context) -> str:
    if not option.help:
        raise ValueError(f"`{context.command_path} {option.opts[0]}` needs a help text.")
    usage, text = option.get_help_record(context)
    text = re.sub(r"(\d+)<=x<=(\d+)", r"\1 to \2", text)
    text = " ".join(text.split()).replace("*", r"\*")
    return f"- `{usage.removesuffix(' RANGE')}`: {text}"


def policy_keys(schemas: Mapping[str, Schema]) -> str:
    sections = []
    for name, schema in schemas.items():
        sections.append("## tests/*.yaml" if name == "tests" else f"## {name}.yaml")
        rows = _key_rows("", schema, schema.get("$defs", {}))
        sections.append(_table(("Key", "Value", "Default", "Meaning"), rows))
    return _page("# Policy keys", _KEYS, *sections)


def _key_rows(path: str, schema: Schema, named: Mapping[str, Schema]) -> Iterator[Sequence[str]]:
    """Gives a row for each key at any depth under `path`."""
    for form in _forms(schema, named):
        for key, inner in form.get("properties", {}).items():
            inner_path = f"{path}.{key}".lstrip(".")
            is_required = key in form.get("required", ())
            default = "required" if is_required else _default(inner.get("default"))
            yield f"`{inner_path}`", _value(inner, named), default, inner["description"]
            yield from _key_rows(inner_path, inner, named)
        if "items" in form:
            yield from _key_rows(f"{path}[]", form["items"], named)
        for inner in (
            form.get("additionalProperties"),
            *form.get("patternProperties", {}).values(),
        ):
            if isinstance(inner, dict):
                yield from _key_rows(f"{path}.NAME", inner, named)


def _forms(schema: Schema, named: Mapping[str, Schema]) -> list[Schema]:
    """Gives the forms that a value may take, other than null."""
    if "$ref" in schema:
        return _forms(named[schema["$ref"].rpartition("/")[2]], named)
    if "anyOf" in schema:
        return [form for branch in schema["anyOf"] for form in _forms(branch, named)]
    return [] if schema.get("type") == "null" else [schema]


def _value(schema: Schema, named: Mapping[str, Schema]) -> str:
    return " or ".join(_form_in_words(form) for form in _forms(schema, named))


def _form_in_words(form: Schema) -> str:
    if "enum" in form:
        return ", ".join(f"`{choice}`" for choice in form["enum"])
    if "enum" in form.get("items", {}):
        return f"list of {_form_in_words(form['items'])}"
    if "minimum" in form and "maximum" in form:
        return f"{form['minimum']:,} to {form['maximum']:,}"
    kind = form.get("type", "any")
    return _TYPES.get(kind, kind)


def _default(value: object) -> str:
    """A default that is empty, or is a list or mapping, is left to the description."""
    if value is None or isinstance(value, tuple | list | dict):
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join(lines)


def _page(title: str, *blocks: str) -> str:
    return "\n\n".join([title, _NOTICE, *blocks]) + "\n"
