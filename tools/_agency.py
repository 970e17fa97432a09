"""What a pack offers to agents: its contacts, their tools, and how a message finds its thread."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import time
from typing import TYPE_CHECKING, Any, Literal, Protocol

from sqlalchemy import ColumnElement, Executable

from doorward.tools._context import Context, P_co, Reader
from doorward.tools._library import Library
from doorward.tools._pipelines import Pipeline, Step
from doorward.tools._principal import Id, Principal
from doorward.tools._tool import Tool

if TYPE_CHECKING:
    from doorward.tools._pack import RowType

Medium = Literal["email", "sms"]
LetterState = Literal["sent", "local", "failed", "unknown"]
"""In order: a provider accepted it, no provider is set, it was not sent, it may have been sent."""


@dataclass(frozen=True, kw_only=True)
class Actor(Principal):
    """The base of a principal that may be an agent. The gateway sets these fields."""

    agent: str | None = None
    """The name of the agent or service in policies/agents.yaml. None for a person."""
    contact_id: Id | None = None
    """The contact in whose thread the agent works."""
    autonomous: frozenset[Medium] = frozenset()
    """The channels on which the agent may write to that contact without approval."""
    learns: bool = False
    """Whether the agent may keep notes in a contact's thread."""


@dataclass(frozen=True, kw_only=True)
class Letter:
    """An outgoing mail or text message."""

    medium: Medium
    to: str
    """A mail address, or a phone number such as +19725550110."""
    body: str
    subject: str = ""
    contact_id: Id | None = None
    row_id: Id | None = None
    """The id of the pack's row for this message, which `Agency.mark_letter` gets back."""


class AgencyContext(Context[P_co], Protocol[P_co]):
    """What a handler gets in a pack that has an `Agency`."""

    @property
    def untrusted(self) -> bool:
        """Whether an outsider's text may have influenced this call.

        Store this with any text from the call, and return it beside that text as the field
        `untrusted`. Whoever reads such a result has then seen untrusted text too.
        """

    def send(self, letter: Letter) -> None:
        """Sends a message after the call commits, and tries once. A preview sends nothing."""

    async def has_opted_out(self, number: str) -> bool:
        """Whether a number, such as +19725550110, has opted out of the organisation's texts.

        The gateway refuses a text to it in any case. Store this in a row for a rule to read.
        """

    def start(self, pipeline: str, contact_id: Id, row_id: Id) -> None:
        """Starts a pipeline after the call commits. The pipeline is given `contact_id` and `id`.

        The call is refused if that pipeline has finished on that row, or waits for a person.
        """

    def repeat(self, pipeline: str, at: time | None) -> None:
        """Runs a pipeline for this member each day at a local time. None cancels that."""


def _international_number(address: str) -> str | None:
    digits = re.sub(r"[^0-9]", "", address)
    return f"+{digits}" if digits else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Agency:
    """What agents need from a pack. Policy treats its rows and tools as the pack's own.

    The pack's `principal_type` must be an `Actor`, and `find_principal` must know an `email`.
    """

    contact: type
    """The row type of the people whom agents write to. Tools take one as `contact_id`."""
    looked_after: ColumnElement[bool]
    """Selects, of the rows that a person may read, the contacts whose threads they may work in."""
    rows: Sequence["RowType"]
    tools: Sequence[Tool[Any, Any]]
    find_organisation: Callable[[Reader, str], Awaitable[Actor | None]]
    """Finds an organisation by id, as a principal with no role and an `id` that no user has."""
    find_contact: Callable[[Reader, Id, str], Awaitable[Id | None]]
    """Finds the one contact of an organisation who has that mail address or phone number."""
    context: Sequence[Tool[Any, Any]]
    """The reads that open each turn in a thread."""
    history: Tool[Any, Any]
    """The read of a contact's messages, which also opens a turn that drafts a reply."""
    receive: Tool[Any, Any]
    """Stores a message once. It takes `contact_id`, `external_id`, `channel` and `text`.

    If it returns the `id` of its `target` row, the inbox follows the rules for reading that row.
    """
    reply: Callable[[Medium, str], Step]
    """Builds the call that sends a reply, without its `contact_id`."""
    receive_call: Tool[Any, Any] | None = None
    """Stores a call once, and returns its `id`. It takes `contact_id`, `external_id`, `transcript`,
    `seconds` and `ended_at`."""
    find_candidates: Callable[[Reader, Id, str], Awaitable[Sequence[Id]]] | None = None
    """Finds all contacts who have an address. When `find_contact` finds none, the message waits
    for a person, who is offered these."""
    mark_letter: Callable[[str, LetterState], Executable] | None = None
    """Builds the statement that stores a message's delivery state, from its `row_id` as text.

    The gateway runs it unscoped, and again if the provider later reports a failure.
    """
    phone_number: Callable[[str], str | None] = _international_number
    """Writes the number that a text came from as `Letter.to` has it, or returns None."""
    phone: ColumnElement[Any] | None = None
    """Selects the number that a contact is texted at, so that the inbox knows who cannot be."""
    pipelines: Sequence[Pipeline[Any]] = ()
    library: Library | None = None
    """The same as `Pack.library`, for a library whose row type and tools are the agency's."""
