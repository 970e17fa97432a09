"""The Markdown of the three reference pages."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from doorward.gateway.backends.external.settings import ENDINGS
from doorward.gateway.cli import main
from doorward.gateway.infra.settings import SECRETS, Settings
from scripts.reference.schemas import Schema, descriptions

# A key, the form of its value, and its meaning.
Row = tuple[str, str, str]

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
choose, and `[]` for an item of a list. Each group of keys is at the place named above it.
[Policy](../concepts/policy.md) explains rules and grants.

`doorward init` puts JSON Schemas in `policies/schemas/`, and starts each file with a line that
names its own. An editor with the YAML language server then completes keys and checks their shape.
Start a file that you add in the same way (in `tests/`, with `../schemas/tests.json`):

```yaml
# yaml-language-server: $schema=schemas/pages.json
```

The gateway never reads the schemas. After an upgrade, copy them from a new `init` folder."""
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
    sections = _command_sections(click.Context(main, info_name="doorward"), {})
    return _page("# Commands", "`--help` prints the same for any command.", *sections)


def _command_sections(context: click.Context, listed: dict[str, str]) -> Iterator[str]:
    """`listed` has the command under which each long list of options was first given."""
    command = context.command
    if context.parent and not context.parent.parent:
        yield f"## {context.info_name}"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            inner = command.get_command(context, name)
            inner_context = click.Context(inner, parent=context, info_name=name)
            yield from _command_sections(inner_context, listed)
        return
    options = [one for one in command.params if isinstance(one, click.Option) and not one.hidden]
    arguments = [piece for one in command.params for piece in one.get_usage_pieces(context)]
    usage = " ".join([context.command_path, *arguments])
    yield f"`{usage}`: {' '.join(command.help.split())}"
    lines = "\n".join(_option_line(option, context) for option in options)
    if lines in listed:
        yield f"It has the options of `{listed[lines]}`."
    elif lines:
        yield lines
    if len(options) > 3:
        listed.setdefault(lines, context.command_path)


def _option_line(option: click.Option, context: click.Context) -> str:
    if not option.help:
        raise ValueError(f"`{context.command_path} {option.opts[0]}` needs a help text.")
    usage, text = option.get_help_record(context)
    text = re.sub(r"(\d+)<=x<=(\d+)", r"\1 to \2", text)
    text = re.sub(r"x>=(\d+)", r"\1 or more", text)
    text = " ".join(text.split()).replace("*", r"\*")
    return f"- `{usage.removesuffix(' RANGE')}`: {text}"


def policy_keys(schemas: Mapping[str, Schema]) -> str:
    sections = []
    for name, schema in schemas.items():
        sections.append("## tests/*.yaml" if name == "tests" else f"## {name}.yaml")
        sections += _key_lists("", schema, schema.get("$defs", {}), {})
    return _page("# Policy keys", _KEYS, *sections)


def _key_lists(
    path: str, schema: Schema, named: Mapping[str, Schema], listed: dict[Row, str]
) -> Iterator[str]:
    """Lists the keys of each mapping at or under `path`. `listed` has where each row first was."""
    for form in _forms(schema, named):
        if "properties" in form:
            yield from _key_list(path, _key_rows(form, named), listed)
        inside = [(f"{path}.{key}", inner) for key, inner in form.get("properties", {}).items()]
        inside.append((f"{path}[]", form.get("items")))
        inside.append((f"{path}.NAME", form.get("additionalProperties")))
        inside += [(f"{path}.NAME", inner) for inner in form.get("patternProperties", {}).values()]
        for inner_path, inner in inside:
            if isinstance(inner, dict):
                yield from _key_lists(inner_path.lstrip("."), inner, named, listed)


def _key_list(path: str, rows: Sequence[Row], listed: dict[Row, str]) -> Iterator[str]:
    if all(row in listed for row in rows):
        keys = ", ".join(row[0] for row in rows)
        yield f"In `{path}`: {keys}, as in `{listed[rows[0]]}`."
        return
    listed.update(dict.fromkeys(rows, path))
    if path:
        yield f"In `{path}`:"
    yield "\n".join(f"- {key} ({value}): {meaning}" for key, value, meaning in rows)


def _key_rows(form: Schema, named: Mapping[str, Schema]) -> list[Row]:
    rows = []
    for key, inner in form["properties"].items():
        value = _value(inner, named)
        if key in form.get("required", ()):
            value += "; required"
        elif default := _default(inner.get("default")):
            value += f"; default {default}"
        rows.append((f"`{key}`", value, inner["description"]))
    return rows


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
