"""policies/left-out.yaml: what was not taken of each service, and why.

The gateway does not read it. `doorward tools status` does, to tell a new tool from a known one.
"""

from collections.abc import Iterator, Mapping

import yaml
from pydantic import BaseModel, Field, RootModel

from doorward.gateway.backends.external.pinning.discovered import Listed, Offer, Offers
from doorward.gateway.backends.external.pinning.selection import Selection
from doorward.gateway.cli.output import counted, some_of
from doorward.gateway.policy.files.yaml_reader import parse_yaml

LEFT_OUT = "policies/left-out.yaml"
_HEADING = """\
# What was not taken of each service. `doorward tools` rewrites this file. The gateway ignores it.
#   exclude      patterns for which a new tool is not shown by `doorward tools status`
#   not_chosen   tools or tables that were not included, or were excluded or removed
#   unsupported  tools, tables or columns that cannot be guarded, and why
#   arguments    what a pinned tool lacks, and why
#   notes        what was said when tools were added, with its lists in full
"""
_SHOWN = 8


class LeftOut(BaseModel, extra="forbid"):
    """What was not taken of one service. A tool goes by the name that the service gives it."""

    exclude: list[str] = Field(default_factory=list)
    """Patterns of new tools that `doorward tools status` does not show."""
    not_chosen: list[str] = Field(default_factory=list)
    """The tools or tables that were not taken."""
    unsupported: dict[str, str] = Field(default_factory=dict)
    """What cannot be guarded, and why."""
    arguments: dict[str, dict[str, str]] = Field(default_factory=dict)
    """What a pinned tool lacks, and why."""
    notes: list[str] = Field(default_factory=list)
    """What was reported when tools were added."""

    def take(self, offers: Mapping[str, Offer]) -> None:
        taken = {offer.pin.remote_name or name: offer for name, offer in offers.items()}
        self.not_chosen = [name for name in self.not_chosen if name not in taken]
        for name, offer in taken.items():
            self.unsupported.pop(name, None)
            self.arguments.pop(name, None)
            if offer.left_out:
                self.arguments[name] = dict(offer.left_out)

    def leave(self, names: set[str]) -> None:
        self.not_chosen = sorted({*self.not_chosen, *names})
        for name in names:
            self.arguments.pop(name, None)

    def excluded(self, offers: Mapping[str, Offer]) -> set[str]:
        """The tools that an `--exclude` would have left out, had they been there at the time."""
        labels = [_labels(name, offer) for name, offer in offers.items()]
        kept = Selection(exclude=self.exclude, strict=False).choose(labels)
        return {name for position, name in enumerate(offers) if position not in kept}


def read_left_out(files: Mapping[str, str]) -> dict[str, LeftOut]:
    if LEFT_OUT not in files:
        return {}
    return parse_yaml(LEFT_OUT, files[LEFT_OUT], RootModel[dict[str, LeftOut]]).value.root


def left_out_text(services: Mapping[str, LeftOut]) -> str:
    data = {name: one.model_dump(exclude_defaults=True) for name, one in sorted(services.items())}
    return _HEADING + yaml.safe_dump(data, sort_keys=False, width=1000)


def omissions(
    skipped: Mapping[str, str], taken: Mapping[str, Offer], noun: str = "tool"
) -> Iterator[str]:
    """Says what could not be taken, in a bounded number of lines."""
    tools = [f"Skipped {name}: {reason}." for name, reason in skipped.items()]
    arguments = [
        f"Left out {argument} of {name}: {reason}."
        for name, offer in taken.items()
        for argument, reason in offer.left_out.items()
    ]
    for lines, more in ((tools, f"more {noun}"), (arguments, "more argument")):
        yield from lines[:_SHOWN]
        if len(lines) > _SHOWN:
            yield f"{counted(len(lines) - _SHOWN, more)} left out: see {LEFT_OUT}."


def not_chosen_note(offers: Offers, taken: Mapping[str, Offer]) -> Iterator[str]:
    remote = {offer.pin.remote_name or name for name, offer in taken.items()}
    if names := sorted(offers.not_selected - remote):
        yield f"Not chosen: {some_of(names, 3)}. They are listed in {LEFT_OUT}."


def _labels(name: str, offer: Offer) -> list[str]:
    operation = offer.pin.operation
    return Listed(
        remote=offer.pin.remote_name or name,
        read=lambda: offer,
        tags=offer.tags,
        method=operation.method if operation else None,
    ).labels
