"""The files that `doorward tools` reads and rewrites, and the tools that it compares them with."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from doorward.gateway.backends.external.pinning import attached
from doorward.gateway.backends.external.pinning.discovered import Offer, Offers
from doorward.gateway.backends.external.pinning.lock import PinChange, lock_text
from doorward.gateway.backends.external.pinning.selection import Selection
from doorward.gateway.backends.external.pinning.sources import is_url, offered
from doorward.gateway.backends.external.settings import variable
from doorward.gateway.cli.database import NoDataError, stored
from doorward.gateway.cli.editing import declare, left_out
from doorward.gateway.cli.editing.adding import built_in_names, databases_of, declarations, pins_of
from doorward.gateway.cli.editing.database.review import SchemaReview
from doorward.gateway.cli.editing.draft import Draft
from doorward.gateway.cli.editing.left_out import LEFT_OUT, LeftOut
from doorward.gateway.cli.editing.safeguards import destinations
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.settings import SetupError, load_settings
from doorward.gateway.policy.files.folder import GRANTS, PINS, POLAR, TOOLS
from doorward.gateway.policy.files.tools import Service

_DEFAULT_CLIENT = "client"
"""The service that takes attached tools in a folder that has none for a client."""


class PinReview:
    """Parses only tools.yaml and the lock, since a missing pin makes the whole policy invalid."""

    def __init__(self) -> None:
        self._settings = load_settings()
        self._folder = self._settings.policy_folder()
        self._draft = Draft(self._folder)
        self._texts = self._draft.files
        self._left_out = left_out.read_left_out(self._texts)
        pack = self._settings.load_pack()
        self._pack = pack
        self._has_schema = False
        file = declarations(self._texts, pack)
        self._roles = file.roles or pack.roles
        self.declared = dict(file.services)
        self._in_file = list(file.services)
        self.pins = pins_of(self._texts)

        taken = built_in_names(pack)
        for service in self.declared.values():
            if service.via != "client":
                taken.update(service.tools)
        found = asyncio.run(self._attached())
        self.attached = {name: tool for name, tool in found.items() if name not in taken}
        self.shown_as_attached: dict[str, attached.Attached] = {}
        if self.attached and not self._clients():
            self.declared.setdefault(_DEFAULT_CLIENT, Service(via="client"))
        if TOOLS not in self._texts and not self.attached:
            message = f"There is no {TOOLS} in {self._folder}, and no client has attached a tool."
            raise SetupError(f"{message} Declare a service there first.")

    @property
    def declares(self) -> bool:
        """Whether saving will add a tool to tools.yaml."""
        return TOOLS in self._draft.changed

    def services(self, chosen: str | None, source: str | None) -> list[str]:
        if chosen is not None and chosen not in self.declared:
            known = ", ".join(self.declared) or "none"
            raise click.UsageError(f"policies/tools.yaml has no service {chosen}. It has {known}.")
        if source and chosen and self.declared[chosen].via == "database":
            raise click.UsageError(f"{chosen} is a database, so it takes no --from.")
        if source and chosen is None:
            if len(self._in_file) != 1:
                raise click.UsageError("Name the service that --from is for.")
            return self._in_file
        return [chosen] if chosen else list(self.declared)

    def service_of(self, tool: str) -> str | None:
        """The client's service that has pinned an attached tool, or else the first one."""
        clients = self._clients()
        owners = [name for name in clients if tool in self.pins.get(name, {})]
        return next(iter(owners or clients), None)

    def schema(self, service: str) -> SchemaReview:
        self._has_schema = True
        return SchemaReview(self._texts, self._pack, self._settings, service)

    def offers(self, service: str, source: str | None) -> Offers:
        """What the service offers today, without the tools that a reviewer left out."""
        record = self._left_out.get(service, LeftOut())
        pinned = {pin.remote_name or name for name, pin in self.pins.get(service, {}).items()}
        folded = {name.casefold() for name in pinned}
        passed_over = [name for name in record.not_chosen if name.casefold() not in folded]
        offers = self._all_offers(service, source, Selection(exclude=passed_over, strict=False))
        for name in record.excluded(offers.tools) | set(record.not_chosen):
            if name in offers.tools and (offers.tools[name].pin.remote_name or name) not in pinned:
                del offers.tools[name]
        return offers

    def omissions(self, service: str, offers: Offers) -> Iterator[str]:
        """Says what cannot be pinned, unless it was said when the service was added."""
        record = self._left_out.get(service, LeftOut())
        for name, reason in offers.skipped.items():
            if name not in record.unsupported:
                yield f"Skipped {name}: {reason}."
        for name, offer in offers.tools.items():
            known = record.arguments.get(offer.pin.remote_name or name, {})
            for argument, reason in offer.left_out.items():
                if argument not in known:
                    yield f"Left out {argument} of {name}: {reason}."

    def leave_out(self, service: str, changes: Sequence[PinChange]) -> list[str]:
        names = {c.new.remote_name or c.name for c in changes if c.new and c.old is None}
        self._left_out = left_out.read_left_out(self._texts)
        self._left_out.setdefault(service, LeftOut()).leave(names)
        self._texts[LEFT_OUT] = left_out.left_out_text(self._left_out)
        return [f"{name} is left out." for name in sorted(names)]

    def _all_offers(self, service: str, source: str | None, selection: Selection) -> Offers:
        """A client offers the tools of its file, or else its pins, and those that it attaches."""
        via = self.declared[service].via
        if via != "client" or source:
            return offered(self._settings, service, via, source, selection)
        pins = self.pins.get(service, {})
        offers = Offers({name: Offer(pin) for name, pin in pins.items()})
        saved = datetime.min.replace(tzinfo=UTC)
        if file := self._settings.variables.get(variable(service, "SPEC")):
            offers = offered(self._settings, service, via)
            if not is_url(file):
                saved = datetime.fromtimestamp(Path(file).stat().st_mtime, UTC)
        own = {n: tool for n, tool in self.attached.items() if self.service_of(n) == service}
        for name in attached.overlay(offers, own, pins, saved):
            self.shown_as_attached[name] = own[name]
        return offers

    def declare(self, service: str, kinds: Mapping[str, str], roles: Sequence[str]) -> list[str]:
        """Adds a client's new tools to the files, and says what the user should know of each."""
        if unknown := [role for role in roles if role not in self._roles]:
            known = ", ".join(self._roles)
            raise click.UsageError(f"There is no role {unknown[0]}. The roles are {known}.")
        if not kinds:
            return []
        self._texts[TOOLS] = declare.with_tools(self._texts.get(TOOLS, ""), service, kinds)
        granted = f"It is off until {GRANTS} grants it."
        if roles:
            self._texts[GRANTS] = declare.with_grants(self._texts[GRANTS], roles, kinds)
            granted = f"It is granted to {', '.join(roles)}."
        notes = [f"{name} has `kind: {kind}` in {TOOLS}. {granted}" for name, kind in kinds.items()]
        pins = {name: self.pins[service][name] for name in kinds if kinds[name] != "no_effect"}
        if rule := destinations(self._texts[POLAR], pins):
            self._texts[POLAR] = self._texts[POLAR].rstrip("\n") + "\n" + rule
            notes.append(f"{POLAR} has a new rule for arguments that are addresses.")
        return notes

    def save(self) -> None:
        self._texts[PINS] = lock_text(self.pins, databases_of(self._texts))
        if self._has_schema:  # A rule may read a column that is gone.
            self._draft.vet(self._pack)
        self._draft.save()

    def _clients(self) -> list[str]:
        return [name for name, service in self.declared.items() if service.via == "client"]

    async def _attached(self) -> dict[str, attached.Attached]:
        try:
            async with stored(self._settings) as (database, _):
                return await attached.load(database)
        except NoDataError:
            return {}
        except Refusal:  # Services can be reviewed all the same.
            click.echo("The database is unavailable, so no attached tool is shown.", err=True)
            return {}
