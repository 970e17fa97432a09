"""Which images and files reach the model. They cannot be masked, so they need a grant."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from urllib.parse import unquote

from doorward.gateway.chat.messages import Attachment, Message, Part, SystemMessage, UserMessage
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.policy.files.grants import ATTACHMENTS

_INLINE = re.compile(r"data:[\w.+-]{1,30}/[\w.+-]{1,100}(?:;charset=[\w-]{1,20})?;base64,")
_REMOTE = re.compile(r"https?://\S{1,8000}", re.IGNORECASE)
_DETAILS = (None, "auto", "low", "high", "original")
_LONGEST_FILENAME = 255
_NO_AUDIO = "audio is not read here. Transcribe it first"
_NEEDS_A_GRANT = (
    "Images and files cannot be masked, so only a role that is granted "
    f"{ATTACHMENTS} in policies/grants.csv may send them."
)


def are_granted(caller: Caller) -> bool:
    return decide_permission(caller.policy, caller.principal, ATTACHMENTS).outcome == "allowed"


async def require_grant(messages: Sequence[Message], caller: Caller, trail: Trail) -> None:
    """Refuses, and records that, if the message to answer has attachments that need a grant."""
    said = [message for message in messages if not isinstance(message, SystemMessage)]
    last = said[-1] if said else None
    sent = kinds(last.attachments) if isinstance(last, UserMessage) else {}
    if "audio" in sent:
        raise invalid_messages(_NO_AUDIO)
    if sent and not are_granted(caller):
        details = {"attachments": sent}
        await trail.record(caller.record("attachments.open", None, details, "denied"))
        raise Refusal(Reason.NOT_GRANTED, _NEEDS_A_GRANT)


def kinds(attachments: Iterable[Attachment]) -> dict[str, int]:
    """How many there are of each kind, which is all that a record says of them."""
    return dict(Counter(part.kind for part in attachments))


def screened(messages: Sequence[Message], caller: Caller) -> list[Message]:
    """The messages with only the attachments that may pass. Only the user's own may.

    One in the last message is refused if its form cannot be passed on. An earlier one is left
    out, or a frontend that keeps it in the history could never go on.
    """
    if not any(message.attachments for message in messages):
        return list(messages)
    granted = are_granted(caller)
    placeholders = Placeholders(caller.policy.fields)
    kept: list[Message] = []
    for number, message in enumerate(messages, start=1):
        if granted and isinstance(message, UserMessage) and message.attachments:
            parts: list[Part] = []
            for part in message.content:
                if isinstance(part, str):
                    parts.append(part)
                    continue
                refusal = _refusal(part, placeholders)
                if refusal is None:
                    parts.append(_with_masked_name(part, placeholders))
                elif number == len(messages):
                    raise refusal
            kept.append(replace(message, content=tuple(parts)))
        elif message.attachments:
            kept.append(replace(message, content=message.text))
        else:
            kept.append(message)
    return kept


def _refusal(part: Attachment, placeholders: Placeholders) -> Refusal | None:
    url = part.url or ""
    if part.kind == "audio":
        return invalid_messages(_NO_AUDIO)
    if part.detail not in _DETAILS:
        return invalid_messages("an image's detail must be auto, low, high or original")
    if _INLINE.match(url):
        return None
    if part.kind == "file":
        return invalid_messages("a file must come as a base64 `data:` URL, not by id or address")
    if not _REMOTE.fullmatch(url):
        return invalid_messages(
            "an image must come as a base64 `data:` URL, or by its http(s) address"
        )
    if placeholders.conceal(unquote(url)) != unquote(url):
        return invalid_messages(
            "an image's address may hold a protected value. Send the image itself"
        )
    return None


def _with_masked_name(part: Attachment, placeholders: Placeholders) -> Attachment:
    if part.filename is None:
        return part
    words = part.filename[:_LONGEST_FILENAME].replace("_", " ")  # A number in a word is not found.
    if placeholders.conceal(words) == words:
        return replace(part, filename=part.filename[:_LONGEST_FILENAME])
    return replace(part, filename=placeholders.conceal(words))


def invalid_messages(cause: str) -> Refusal:
    return Refusal(Reason.INVALID, f"messages: {cause}.")
