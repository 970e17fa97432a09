"""A message's `opted_out`, and the marks for the opt-outs and opt-ins that are stored already."""

import json
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

from doorward.tools import UtcDateTime
from doorward.tools.lynkedup.contacts.finding import to_e164

revision = "lynkedup_0006"
down_revision = "lynkedup_0005"

_OPT_OUT_WORDS = ("stop", "stopall", "unsubscribe", "cancel", "end", "quit", "revoke", "optout")
_OPT_IN_WORDS = ("start", "unstop", "yes")
_MESSAGES = """
    SELECT message.org_id, message.id, message.external_id, message.text, message.at,
        COALESCE(profile.phone, users.phone) AS phone
    FROM contact_messages AS message
    JOIN users ON users.id = message.contact_id
    LEFT JOIN contact_profiles AS profile ON profile.contact_id = message.contact_id
    WHERE message.direction = 'inbound' AND message.channel = 'sms'
    ORDER BY message.id
"""
_UNASSIGNED = """
    SELECT org_id, address, contact, text, CAST(details AS TEXT) AS details, created_at AS at
    FROM doorward_unassigned WHERE channel = 'sms'
"""
_REFUSED = """
    SELECT org_id, id, recipient, created_at AS at
    FROM doorward_outbox WHERE medium = 'sms' AND cause LIKE '%(error 21610)'
"""


class _Event(NamedTuple):
    at: datetime
    org_id: str
    address: str | None
    id: str
    text: str


def upgrade() -> None:
    opted_out = sa.Column("opted_out", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("contact_messages", opted_out)
    marks = sa.table(
        "doorward_opt_outs",
        sa.column("org_id", sa.Text),
        sa.column("number", sa.Text),
        sa.column("event_id", sa.Text),
        sa.column("opted_out", sa.Boolean),
        sa.column("at", UtcDateTime),
    )
    keywords = (event for event in _events() if _word(event) in _OPT_OUT_WORDS + _OPT_IN_WORDS)
    stored = set()
    for event in sorted(keywords, key=lambda event: event.at):
        number = to_e164(event.address)
        if number is None or (event.org_id, number, event.id) in stored:
            continue
        stored.add((event.org_id, number, event.id))
        insert = marks.insert().values(
            org_id=event.org_id,
            number=number,
            event_id=event.id,
            opted_out=_word(event) in _OPT_OUT_WORDS,
            at=event.at,
        )
        op.execute(insert)


def _word(event: _Event) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", event.text))).casefold()


def _events() -> Iterator[_Event]:
    """A stored message has no number. It is its contact's, unless a person assigned the message."""
    assigned = {}
    for row in _rows(_UNASSIGNED):
        event = _Event(row.at, row.org_id, row.address, json.loads(row.details)["id"], row.text)
        assigned[row.org_id, f"{row.contact}/{event.id}"] = event
        yield event
    for row in _rows(_MESSAGES):
        org_id = str(row.org_id)
        event_id = (row.external_id or "").partition("/")[2] or f"message {row.id}"
        event = _Event(row.at, org_id, row.phone, event_id, row.text)
        yield assigned.get((org_id, row.external_id), event)._replace(text=row.text)
    for row in _rows(_REFUSED):
        yield _Event(row.at, row.org_id, row.recipient, row.id, "stop")


def _rows(query: str) -> sa.Result[Any]:
    return op.get_bind().execute(sa.text(query).columns(at=UtcDateTime))
