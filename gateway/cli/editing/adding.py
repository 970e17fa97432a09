"""Adds a service's tools to the files of a policy folder, and grants none of them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from doorward.gateway.backends.external.pinning.discovered import Offer
from doorward.gateway.backends.external.pinning.lock import lock_text, visible
from doorward.gateway.backends.external.pinning.tenancy import Tenancy, tenancy
from doorward.gateway.cli import starter_templates as templates
from doorward.gateway.cli.editing import left_out, safeguards
from doorward.gateway.cli.editing.declare import KIND_NOTES, guess_kind, with_service
from doorward.gateway.cli.editing.left_out import LEFT_OUT, LeftOut
from doorward.gateway.cli.editing.services import FoundService
from doorward.gateway.cli.editing.suggestions import Suggestions
from doorward.gateway.cli.editing.yaml_text import indented, one_line, with_entries
from doorward.gateway.cli.output import some_of
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.catalog.database import DatabasePin
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.files.agents import Agents
from doorward.gateway.policy.files.folder import FIELDS, GRANTS, ORGANISATIONS, PINS, POLAR, TOOLS
from doorward.gateway.policy.files.tools import Declarations, parse_declarations
from doorward.gateway.policy.files.tools_lock import parse_pins
from doorward.gateway.policy.loading import with_agency
from doorward.tools import Pack

_MAX_NAME = 64


def declarations(files: Mapping[str, str], pack: Pack) -> Declarations:
    if TOOLS not in files:
        return Declarations()
    return parse_declarations(TOOLS, files[TOOLS], pack).value


def pins_of(files: Mapping[str, str]) -> dict[str, dict[str, Pin]]:
    return parse_pins(PINS, files[PINS]).services if PINS in files else {}


def databases_of(files: Mapping[str, str]) -> dict[str, DatabasePin]:
    return parse_pins(PINS, files[PINS]).databases if PINS in files else {}


def built_in_names(pack: Pack) -> set[str]:
    return {*with_agency(pack, Agents()).tools_by_name, *pack.aliases}


def add_tools(
    files: dict[str, str], pack: Pack, found: FoundService, prefix: str | None = None
) -> list[str]:
    """Changes the texts in `files`, and returns what the user should be told."""
    file = declarations(files, pack)
    pins = pins_of(files)
    own_pins = pins.setdefault(found.name, {})
    is_new = found.name not in file.services
    declared = {} if is_new else _declared_names(file.services[found.name].pinned_names, own_pins)
    taken = {*file.tools, *built_in_names(pack)}
    offers = {**found.others, **found.offers.tools}
    names = {
        name: declared[remote]
        for name, offer in offers.items()
        if (remote := offer.pin.remote_name or name) in declared
    }
    chosen = [name for name in found.offers.tools if name not in names]
    skipped = dict(found.offers.skipped)
    if found.via == "client":
        if prefix:
            raise SetupError("A client runs its tools by their names, so they take no --prefix.")
        skipped |= {name: "another tool has its name" for name in chosen if name in taken}
        chosen = [name for name in chosen if name not in taken]
    if not chosen and not is_new and not skipped:
        return [f"{found.name} already has these tools."]
    if not chosen and (skipped or found.via != "client"):
        last = f"{found.name} offers no tool that can be used. Nothing was written."
        raise SetupError("\n".join(map(visible, [*left_out.omissions(skipped, {}), last])))

    plan = tenancy(offers, found.via, chosen)
    new = {name: offers[name] for name in plan.tools if name not in names}
    if prefix is None:
        prefix = _common_prefix(declared)
    # What other files say of another service's undeclared tool must not pass to a new one.
    taken.update(name for other in pins if other != found.name for name in pins[other])
    names |= new_names(new, prefix, found.name, () if found.via == "client" else taken)
    plan = safeguards.renamed(plan, names, new)
    for_checks = sorted(names[name] for name in new.keys() - set(chosen))
    clashed = [names[name] for name in new if names[name] != (prefix + name)[:_MAX_NAME]]

    own_pins |= {name: offer.pin for name, offer in new.items()}
    files[PINS] = lock_text(pins, databases_of(files))
    role = (file.roles or pack.roles)[0]
    _declare(files, found, offers, names, new, role)
    _guard(files, {names[name]: offer for name, offer in new.items()}, found.via, plan)
    grantable = sorted(names[name] for name in chosen)
    suggest_grants(files, role, grantable)
    _record(files, found, new, skipped, plan, is_new=is_new)
    if not new:
        return []

    said = [*left_out.omissions(skipped, new)]
    said.append(f"Pinned {len(chosen)} of {found.name}'s tools. None is granted yet.")
    said.append(f"To grant one, remove its # in {GRANTS}: {some_of(grantable)}.")
    if is_new:
        said += left_out.not_chosen_note(found.offers, new)
    if for_checks:
        said.append(f"Also pinned, only to check whose a row is: {some_of(for_checks)}.")
    if clashed:
        said.append(f"Given the service's prefix, since the name was taken: {some_of(clashed)}.")
    said += safeguards.tenancy_notes(plan, some_of)
    return [visible(line) for line in said]


def _declared_names(pinned_names: Mapping[str, str], pins: Mapping[str, Pin]) -> dict[str, str]:
    """Maps the service's name for each declared tool to the folder's."""
    return {
        pins[pinned].remote_name or pinned: name
        for name, pinned in reversed(list(pinned_names.items()))
        if pinned in pins
    }


def _common_prefix(declared: Mapping[str, str]) -> str:
    """The prefix that all of a service's tools have, which those that are added get too."""
    prefixes = {own[: -len(remote)] for remote, own in declared.items() if own.endswith(remote)}
    return prefixes.pop() if len(prefixes) == 1 else ""


def new_names(
    tools: Collection[str], prefix: str, service: str, taken: Collection[str]
) -> dict[str, str]:
    """Names each tool. One whose name is taken gets the service's prefix, and then a number."""
    wanted = {name: (prefix + name)[:_MAX_NAME] for name in tools}
    used = set(taken)
    names = {}
    for name in sorted(tools, key=lambda name: wanted[name] in taken):
        own = wanted[name]
        if own in used:
            own = f"{service}_{name}"[:_MAX_NAME]
        number = 1
        while own in used:
            number += 1
            own = f"{service}_{name}"[: _MAX_NAME - 6] + f"_{number}"
        used.add(own)
        names[name] = own
    return names


def _kind(name: str, offer: Offer, via: str) -> str:
    if via == "client":
        return guess_kind(name, offer.pin)
    return "read" if offer.reads else "write"


def _declare(
    files: dict[str, str],
    found: FoundService,
    offers: Mapping[str, Offer],
    names: Mapping[str, str],
    new: Collection[str],
    role: str,
) -> None:
    """Declares the tools, and suggests their row types and rules in comments."""
    suggestions = Suggestions({own: offers[name] for name, own in names.items()}, found.via)
    lines = []
    for name in new:
        keys = [*_keys(name, names[name], offers[name], found.via), *suggestions.keys(names[name])]
        lines += [f"{one_line(names[name])}:", *indented(keys)]
    text = files.get(TOOLS, "")
    mentioned = set(re.findall(r"\b([A-Z]\w*):", text.replace("# Item: {", "")))
    types = [name for name in suggestions.types if name not in mentioned]
    comments = [line for name in types for line in suggestions.row_type(name)]
    text = with_entries(text, ("rows",), comments)
    files[TOOLS] = with_service(text, found.name, found.via, lines)
    if types:
        files[POLAR] = appended(files[POLAR], templates.ROW_RULE.format(name=types[0], role=role))


def _keys(pinned: str, name: str, offer: Offer, via: str) -> Iterator[str]:
    kind = _kind(name, offer, via)
    if operation := offer.pin.operation:
        why = visible(f"{operation.method} {operation.path}")
    elif offer.reads:
        why = "on the server's word alone: check it, since a read is not confirmed"
    else:
        why = KIND_NOTES[kind]
    yield f"kind: {kind} # {why}"
    if name != pinned:
        yield f"pinned_as: {one_line(pinned)}"


def _guard(files: dict[str, str], tools: Mapping[str, Offer], via: str, plan: Tenancy) -> None:
    kinds = {name: _kind(name, offer, via) for name, offer in tools.items()}
    pins = {name: offer.pin for name, offer in tools.items()}
    rules = files[POLAR]
    added = [safeguards.confirmations(rules, kinds), safeguards.destinations(rules, pins)]
    files[POLAR] = appended(rules, "".join([*added, *safeguards.denials(plan, pins)]))
    files[FIELDS] = safeguards.with_untrusted(files[FIELDS], list(tools))
    files[ORGANISATIONS] = safeguards.with_organisations(files.get(ORGANISATIONS), plan)


def suggest_grants(files: dict[str, str], role: str, tools: Sequence[str]) -> None:
    present = set(files[GRANTS].splitlines())
    lines = [line for name in tools if (line := f"# p, {role}, {name}") not in present]
    files[GRANTS] = appended(files[GRANTS], "".join(f"{line}\n" for line in lines))


def _record(
    files: dict[str, str],
    found: FoundService,
    new: Mapping[str, Offer],
    skipped: Mapping[str, str],
    plan: Tenancy,
    *,
    is_new: bool,
) -> None:
    """A tool that a known service has gained is not recorded as left out: it is still to review."""
    services = left_out.read_left_out(files)
    record = services.setdefault(found.name, LeftOut())
    if is_new:
        record.leave(found.offers.not_selected)
    record.exclude = list(dict.fromkeys([*record.exclude, *found.exclude]))
    record.unsupported |= skipped
    record.take(new)
    shown = set(safeguards.tenancy_notes(plan, some_of))
    whole = [note for note in safeguards.tenancy_notes(plan, ", ".join) if note not in shown]
    record.notes = list(dict.fromkeys([*record.notes, *whole]))
    files[LEFT_OUT] = left_out.left_out_text(services)


def appended(text: str, more: str) -> str:
    return text + more if text.endswith("\n") or not more else f"{text}\n{more}"
