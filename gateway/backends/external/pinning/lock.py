"""Writes tools.lock.json, and shows how a service's present tools differ from it."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from doorward.gateway.backends.external.pinning.discovered import Offers
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.catalog.database import DatabasePin
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.files.tools_lock import MAX_LOCK_BYTES

# Unicode calls these printable, yet they show nothing: fillers and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


P = TypeVar("P")


@dataclass(frozen=True)
class Difference(Generic[P]):
    """Something that is new, changed or gone since it was pinned."""

    name: str
    old: P | None
    new: P | None

    @property
    def kind(self) -> str:
        if self.old is None:
            return "new"
        if self.new is None:
            return "gone"
        return "changed"


class PinChange(Difference[Pin]):
    """A tool whose pin differs from what its service now offers."""

    def lines(self) -> Iterator[str]:
        """The change as a unified diff without its header. A tool that is gone has none."""
        if self.new is None:
            return
        old_lines = _json(_data(self.old)).split("\n") if self.old else []
        new_lines = _json(_data(self.new)).split("\n")
        yield from list(difflib.unified_diff(old_lines, new_lines, lineterm=""))[3:]
        if self.old and self.old.model_copy(update={"digest": self.new.digest}) == self.new:
            yield "Only a part that no model reads has changed, such as its hints or its result."


def changes(pinned: Mapping[str, Pin], offers: Offers) -> list[PinChange]:
    """Compares pins with offers. A tool that the lock renames by `remote_name` keeps its name."""
    names = {pin.remote_name or name: name for name, pin in pinned.items()}
    now = {}
    for name, offer in offers.tools.items():
        remote = offer.pin.remote_name or name
        local = names.get(remote, name)
        now[local] = offer.pin.model_copy(
            update={"remote_name": remote if remote != local else None}
        )
    compared = {
        name for name, pin in pinned.items() if (pin.remote_name or name) not in offers.not_selected
    }
    found = (PinChange(name, pinned.get(name), now.get(name)) for name in sorted({*compared, *now}))
    return [change for change in found if not _is_same(change.old, change.new)]


def _is_same(old: Pin | None, new: Pin | None) -> bool:
    """A pin without a summary has not changed by gaining one, which its description has already."""
    if old and new and old.summary is None:
        return old == new.model_copy(update={"summary": None})
    return old == new


def lock_text(
    services: Mapping[str, Mapping[str, Pin]], databases: Mapping[str, DatabasePin]
) -> str:
    pinned = {
        service: {name: _data(pins[name]) for name in sorted(pins)}
        for service, pins in sorted(services.items())
    }
    lock: dict[str, object] = {"format": 1, "services": pinned}
    if databases:
        lock["databases"] = {service: _data(pin) for service, pin in sorted(databases.items())}
    text = _json(lock) + "\n"
    if len(text.encode()) > MAX_LOCK_BYTES:
        size = f"{MAX_LOCK_BYTES // 2**20} MiB"
        raise SetupError(f"The pins would be over {size}. Take fewer tools. Nothing was written.")
    return text


def visible(line: str) -> str:
    """Escapes, as JSON does, each character that a terminal or an editor would hide."""
    if line.isprintable() and not _BLANK.search(line):
        return line
    return "".join(
        c if c.isprintable() and not _BLANK.match(c) else json.dumps(c)[1:-1] for c in line
    )


def _data(pin: Pin | DatabasePin) -> object:
    return pin.model_dump(mode="json", exclude_defaults=True)


def _json(data: object) -> str:
    return "\n".join(map(visible, json.dumps(data, indent=2, ensure_ascii=False).split("\n")))
