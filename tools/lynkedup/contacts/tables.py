"""The tables about contacts. `untrusted` marks text that an outsider may have influenced."""

from datetime import date, datetime

from sqlalchemy import false
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from doorward.tools import Medium
from doorward.tools.lynkedup import vocabulary as words
from doorward.tools.lynkedup.tables import Record, User, key_of, one_of


class OfContact(Record):
    __abstract__ = True
    contact_id: Mapped[int] = key_of("users")
    at: Mapped[datetime]
    """When the row was stored."""
    untrusted: Mapped[bool]

    @declared_attr
    def contact(cls) -> Mapped[User]:
        return relationship(viewonly=True, lazy="raise")


class ContactMessage(OfContact):
    __tablename__ = "contact_messages"
    direction: Mapped[words.Direction] = one_of(words.Direction)
    status: Mapped[words.MessageStatus] = one_of(words.MessageStatus)
    channel: Mapped[Medium] = one_of(Medium)
    subject: Mapped[str | None]
    text: Mapped[str]
    opted_out: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether a new text's number has opted out. It is there for the rule that refuses one."""


class ContactCall(OfContact):
    __tablename__ = "contact_calls"
    ended_at: Mapped[datetime]
    seconds: Mapped[int]
    transcript: Mapped[str]


class ContactNote(OfContact):
    __tablename__ = "contact_notes"
    text: Mapped[str]


class ContactTask(OfContact):
    __tablename__ = "contact_tasks"
    title: Mapped[str]
    due_on: Mapped[date | None]
    status: Mapped[words.FollowUpStatus] = one_of(words.FollowUpStatus)
    closed_at: Mapped[datetime | None]


class ContactFact(OfContact):
    """A fact held from `true_from` to `true_until`, and was known from `at` to `superseded_at`."""

    __tablename__ = "contact_facts"
    topic: Mapped[str]
    value: Mapped[str]
    true_from: Mapped[date]
    true_until: Mapped[date | None]
    superseded_at: Mapped[datetime | None]


class ContactProfile(OfContact):
    """A contact's preferences. With only choices and a number, they hold no untrusted text."""

    __tablename__ = "contact_profiles"
    phone: Mapped[str | None]
    """The number for texts, in place of the one in the directory."""
    preferred_channel: Mapped[words.Channel | None] = one_of(words.Channel)
    best_time: Mapped[words.TimeOfDay | None] = one_of(words.TimeOfDay)
    language: Mapped[words.Language | None] = one_of(words.Language)
