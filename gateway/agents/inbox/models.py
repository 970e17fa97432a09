"""The inbox's runs, requests, schedules and messages, as the API returns them."""

from datetime import datetime

from pydantic import BaseModel

from doorward.gateway.agents.inbox import thread_views
from doorward.gateway.agents.inbox.not_done import NotDone


class Listed(BaseModel):
    id: str
    contact: str | None
    contact_name: str | None
    created_at: datetime


class Work(Listed):
    agent: str
    feature: str
    """The kind of run."""
    goal: str
    untrusted: bool
    """Whether the run has read text that an outsider wrote."""


class RunHeading(Work):
    handed_to: str | None
    state: str
    due_at: datetime | None
    closed: bool = False
    """Whether it ran under a role that you have lost. Its goal and timeline are then left out."""
    not_done: list[NotDone] = []
    """Its calls that were refused, and its messages that did not arrive."""
    can_retry: bool = False


class Event(BaseModel):
    at: datetime
    kind: str
    text: str


class RunDetail(RunHeading):
    timeline: list[Event]


class Draft(BaseModel):
    medium: str
    to: str
    subject: str
    body: str


class Option(BaseModel):
    tool: str
    preview: str
    letters: list[Draft]
    """Exactly what would be sent."""


class Contact(BaseModel):
    id: str
    name: str


class Origin(BaseModel):
    channel: str
    """`sms`, `email` or `call`."""
    address: str
    candidates: list[Contact]
    """Those of your contacts who share that address."""


class Request(Work, thread_views.Unanswered):
    run_id: str | None
    kind: str
    """`approval`, `suggestions`, `plan`, `question`, `escalation`, `message` or `unassigned`."""
    text: str
    options: list[Option]
    origin: Origin | None = None
    """Where an `unassigned` message or call came from. It has no run."""


class Schedule(Work):
    when: str


class Sent(Listed):
    sender: str
    medium: str
    recipient: str
    subject: str
    body: str
    state: str
    """`queued`, `sending`, `sent`, `failed`, `unknown`, `withdrawn`, or `local` (no provider).
    A failed one becomes `retried` once a person has sent it again."""
    cause: str | None
    can_retry: bool


class Staff(BaseModel):
    agents: list[str]
    templates: list[str]
    briefings: str | None
    features: list[str]
