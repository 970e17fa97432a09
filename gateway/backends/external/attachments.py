"""Decides which of an answer's resources, links, images and recordings are passed on.

Whatever is not passed on is reported, as far as that tells nothing of a hidden row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.media import Media
from doorward.gateway.gate.rows import returned
from doorward.gateway.gate.rows.organisations import own_rows
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy.catalog.external_tool import OutsideTool

_NOT_A_ROW = "Only rows that policy has judged are passed on from this tool."
_UNMASKABLE = "It cannot be masked, and tools.yaml does not list its type in `pass_unmasked`."
_SENT_BESIDE = (
    "Its bytes are sent once, beside this result. "
    "A model is shown only an image, and only in the turn that called the tool."
)


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A part of an answer that comes beside its data."""

    type: str
    details: dict[str, Any] = field(default_factory=dict)
    """Its address, name, text and the like. They are masked as data is."""
    media: Media | None = None
    is_in_data: bool = False
    """Whether the answer's data has its content, so that only its details are here."""

    def described(self) -> dict[str, Any]:
        return {"type": self.type, **self.details}


@dataclass(frozen=True, kw_only=True)
class Screened:
    """What becomes of an answer's attachments."""

    passed: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[dict[str, Any]] = field(default_factory=list)
    media: list[Media] = field(default_factory=list)


def screen(
    caller: Caller, tool: OutsideTool, attachments: Sequence[Attachment], given: Any, shown: Any
) -> Screened:
    """`given` is the answer's data, and `shown` is what row rules have left of it."""
    if tool.rows or shown != given or _names_another_organisation(caller, tool, attachments):
        return _withheld(tool, attachments, shown)
    screened = Screened()
    for attachment in attachments:
        described = attachment.described()
        if attachment.media is None:
            screened.passed.append(described)
        elif attachment.media.type in tool.pass_unmasked:
            screened.passed.append(described | {"note": _SENT_BESIDE})
            screened.media.append(attachment.media)
        else:
            screened.left_out.append(described | {"reason": _UNMASKABLE})
    return screened


def _names_another_organisation(
    caller: Caller, tool: OutsideTool, attachments: Sequence[Attachment]
) -> bool:
    for attachment in attachments:
        try:
            own, _ = own_rows(caller, tool, attachment.details)
        except Refusal:
            return True
        if own != attachment.details:
            return True
    return False


def _withheld(tool: OutsideTool, attachments: Sequence[Attachment], shown: Any) -> Screened:
    """Reports each type once. An address or a count could tell of a hidden row.

    If no row is shown, even a type would tell that one was found.
    """
    rows = returned.found_in(tool, shown) if tool.rows else shown
    if rows == []:
        return Screened()
    types = sorted({attachment.type for attachment in attachments if not attachment.is_in_data})
    return Screened(left_out=[{"type": name, "reason": _NOT_A_ROW} for name in types])
