"""Reads addresses, roles and time zones as people type them. An error never quotes the text."""

import re
from collections.abc import Iterable, Sequence
from zoneinfo import available_timezones

from doorward.gateway.gate.identity.emails import fold_address
from doorward.gateway.policy.files.fields import normalize_name
from doorward.gateway.policy.problems import did_you_mean

MAX_ID = 255
_ADDRESS = re.compile(r'[^\s@<>,;:"]{1,64}@[^\s@<>,;:"]{1,189}')


class BadValue(ValueError):
    """A value that is refused. The error's text is the gateway's own, and safe to show."""


def email(text: str) -> str:
    if text.isprintable() and _ADDRESS.fullmatch(text.strip()):
        folded = fold_address(text.strip())
        if folded == folded.lower():
            return folded
    raise BadValue("not one email address")


def label(text: str) -> str:
    if not (0 < len(text.strip()) <= 200 and text.isprintable()):
        raise BadValue("give 1 to 200 characters on one line")
    return text.strip()


def identifier(text: str) -> str:
    """The id of a user or an organisation, as a token gives it."""
    if not (0 < len(text.strip()) <= MAX_ID and text.isprintable()):
        raise BadValue(f"give 1 to {MAX_ID} characters on one line")
    return text.strip()


def choice(text: str, known: Sequence[str]) -> str:
    """One of `known`. Case, spaces and punctuation do not count: "Hot Lead" is `hot_lead`."""
    if text in known:
        return text
    alike = [word for word in known if normalize_name(word) == normalize_name(text) != ""]
    if len(alike) != 1:
        raise BadValue(f"not one of {', '.join(known)}{did_you_mean(text[:64], known)}")
    return alike[0]


def roles(texts: Iterable[str], known: Sequence[str]) -> frozenset[str]:
    words = (word.strip() for text in texts for word in re.split(r"[,;|\n]", text))
    return frozenset(choice(word, known) for word in words if word)


def timezone(text: str) -> str:
    """A zone that is named for a place, since "EST" would ignore daylight saving time."""
    places = {name.casefold(): name for name in available_timezones() if "/" in name}
    places["utc"] = "UTC"
    typed = text.strip().replace(" ", "_").casefold()
    if typed not in places:
        near = sorted(name for name in places.values() if name.casefold().endswith(f"/{typed}"))
        hint = f'; did you mean "{near[0]}"?' if near else did_you_mean(typed, places.values())
        raise BadValue(f"not a time zone such as America/Chicago{hint}")
    return places[typed]
