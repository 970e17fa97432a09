"""`init --database` and `tools add --database`: a new database, or more tables of a known one."""

from doorward.gateway.backends.database.schema.drift import require_dialect, without_left_out
from doorward.gateway.backends.database.schema.found import qualified_name
from doorward.gateway.backends.database.schema.selection import choose
from doorward.gateway.backends.external.pinning.lock import visible
from doorward.gateway.backends.external.pinning.tool_profile import NAMES
from doorward.gateway.backends.external.settings import variable
from doorward.gateway.cli import starter_templates as templates
from doorward.gateway.cli.editing import adding, left_out
from doorward.gateway.cli.editing.database.pinning import (
    found_at,
    pin_tables,
    record_left_out,
    suggestions_for,
)
from doorward.gateway.cli.editing.declare import with_service
from doorward.gateway.cli.editing.draft import ENV
from doorward.gateway.cli.editing.env_text import with_variables
from doorward.gateway.cli.editing.left_out import LEFT_OUT
from doorward.gateway.cli.editing.services import (
    check_service_name,
    located,
    refuse_another_address,
)
from doorward.gateway.cli.editing.yaml_text import one_line
from doorward.gateway.cli.output import counted, some_of
from doorward.gateway.cli.source_options import SourceOptions
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy.catalog.database import DatabasePin
from doorward.gateway.policy.files.folder import ORGANISATIONS, POLAR, TOOLS
from doorward.tools import Pack

_OPTION = "--database"
_TOOLS = ("query", "describe_tables")


def add_database(
    files: dict[str, str], pack: Pack, settings: Settings, service: str, options: SourceOptions
) -> list[str]:
    """Changes the texts in `files`, .env among them, and returns what the user should be told."""
    check_service_name(service)
    is_new = service not in adding.declarations(files, pack).services
    setting = variable(service, "URL")
    present = settings.variables.get(setting, "")
    url = located(options).get("URL", present)
    if not url:
        raise SetupError(f"Give {_OPTION} a URL, or set {setting}.")
    if not is_new:
        refuse_another_address(service, {"URL": present}, {"URL": url})
    found = found_at(url, _OPTION if options.location else setting)
    chosen = choose(found, options.include, options.exclude)
    if not chosen:
        cause = "The database has no table that its role may read."
        if found.tables:
            cause = "--exclude leaves no table to take."
        lines = [
            *left_out.omissions(found.unsupported, {}, "table"),
            f"{cause} Nothing was written.",
        ]
        raise SetupError("\n".join(map(visible, lines)))

    pin = DatabasePin(dialect=found.dialect, tables={})
    pin = adding.databases_of(files).get(service, pin)
    require_dialect(pin, found)
    pinned = set(map(qualified_name, pin.tables.values()))
    passed_over = set(pin.left_out)
    new = [
        without_left_out(one, passed_over) for one in chosen if qualified_name(one) not in pinned
    ]
    if not new and not is_new:
        return [f"{service} already has these tables."]
    if is_new:  # A table that a known database has gained is still to review.
        passed_over.update(map(qualified_name, found.tables))
    passed_over -= {*pinned, *map(qualified_name, new)}
    exclude = tuple(dict.fromkeys([*pin.exclude, *options.exclude]))
    pin = pin.model_copy(update={"left_out": tuple(sorted(passed_over)), "exclude": exclude})

    if ORGANISATIONS not in files and pack.is_empty:
        names = one_line(list(NAMES))
        files[ORGANISATIONS] = templates.ORGANISATIONS.format(names=names, fallback_names="[]")
    said = [*left_out.omissions(found.unsupported, {}, "table")]
    said.append(f"Pinned {counted(len(new), 'table')} of {service}.")
    if is_new and passed_over:
        said.append(f"Not chosen: {some_of(pin.left_out, 3)}. They are listed in {LEFT_OUT}.")
    said += pin_tables(files, pack, service, pin, [*pin.tables.values(), *new], found)
    record_left_out(files, service, pin, found)
    if is_new:
        said.append(_declare(files, pack, service, options.prefix or ""))
    if is_new or url != present:
        files[ENV] = with_variables(files.get(ENV, ""), {setting: url})
    return [visible(line) for line in said]


def _declare(files: dict[str, str], pack: Pack, service: str, prefix: str) -> str:
    """Declares the two tools that every database has, and suggests two more."""
    file = adding.declarations(files, pack)
    taken = {*file.tools, *adding.built_in_names(pack)}
    taken.update(name for pins in adding.pins_of(files).values() for name in pins)
    if not taken.isdisjoint(prefix + name for name in _TOOLS):
        prefix = f"{service}_"
    names = adding.new_names(_TOOLS, prefix, service, taken)
    lines = []
    for pinned, name in names.items():
        renamed = "" if name == pinned else f", pinned_as: {pinned}"
        lines.append(f"{name}: {{kind: read{renamed}}}")
    tables = adding.databases_of(files)[service].tables
    examples, rule = suggestions_for(files, pack, tables).examples(prefix)
    files[TOOLS] = with_service(files.get(TOOLS, ""), service, "database", [*lines, *examples])
    files[POLAR] = adding.appended(files[POLAR], rule)
    adding.suggest_grants(files, (file.roles or pack.roles)[0], list(names.values()))
    return f"Declared {' and '.join(names.values())}. Neither is granted yet."
