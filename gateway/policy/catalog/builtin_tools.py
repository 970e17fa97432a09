"""Declares the built-in tools of agents and members. Their handlers are in `agents/tools/`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, NoReturn, Self

from pydantic import Field, model_validator

from doorward.tools import Arguments, Receipt, RefersTo, Result, Tool

MAX_STEPS = 12
_Line = Annotated[str, Field(min_length=1, max_length=500)]
_Text = Annotated[str, Field(min_length=1, max_length=2000)]
_Id = Annotated[str, Field(max_length=64)]


@dataclass(frozen=True, eq=False)
class BuiltinTool(Tool[Any, Any]):
    """A tool that works on the gateway's tables, and only on what its caller owns there."""

    named: Mapping[str, RefersTo]

    @property
    def refs(self) -> Mapping[str, RefersTo]:
        return self.named


class Personalization(Arguments):
    instructions: Annotated[str, Field(max_length=500, description="Empty, to clear them")]


class Memory(Arguments):
    text: _Line


class Forgotten(Arguments):
    memory_id: _Id


class Remembered(Result):
    id: str
    text: str
    untrusted: bool


class Memories(Result):
    memories: list[Remembered]


class Escalation(Arguments):
    reason: _Text


class HandOff(Arguments):
    agent: _Id
    task: _Text


class NewSchedule(Arguments):
    instruction: _Text
    at: Annotated[datetime | None, Field(description="Once, in local time")] = None
    cron: Annotated[str | None, Field(max_length=100, description="Five fields, local")] = None

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if (self.at is None) == (self.cron is None):
            raise ValueError("give either at or cron")
        return self


class WhichSchedule(Arguments):
    schedule_id: _Id


class Scheduled(Result):
    id: str
    instruction: str
    when: str
    untrusted: bool


class Schedules(Result):
    schedules: list[Scheduled]


class Question(Arguments):
    question: _Text


class Replies(Arguments):
    replies: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=1600)]],
        Field(min_length=3, max_length=3, description="Exactly three, the best first"),
    ]


class Step(Arguments):
    do: _Line
    """What the agent should do."""
    wait_hours: Annotated[float, Field(ge=0, le=90 * 24, description="Before this step")] = 0
    """The hours to wait before this step."""


class Plan(Arguments):
    steps: Annotated[list[Step], Field(min_length=1, max_length=MAX_STEPS)]


class Made(Receipt):
    id: str


class Noted(Result):
    status: str


async def _runs_in_the_gateway(*_: object) -> NoReturn:
    raise TypeError("a built-in tool has no handler of its own")


def declare(
    name: str,
    takes: type[Arguments],
    gives: type[Result],
    description: str,
    scope: Any = "agent",
    named: Mapping[str, RefersTo] | None = None,
) -> BuiltinTool:
    return BuiltinTool(
        name=name,
        description=description,
        kind="write" if issubclass(gives, Receipt) else "read",
        scope=scope,
        target=None,
        action="read",
        input=takes,
        output=gives,
        handler=_runs_in_the_gateway,
        reveal_if=None,
        named=named or {},
    )


PERSONALIZE = declare(
    "set_member_personalization",
    Personalization,
    Receipt,
    "Save how the user wants you to answer, for all later chats.",
    "assistant",
)
REMEMBER = declare("remember", Memory, Made, "Keep a short note for your later work.")
RECALL = declare("recall", Arguments, Memories, "Your notes, the untrusted ones too.")
FORGET = declare("forget", Forgotten, Receipt, "Drop one of your notes.")
ESCALATE = declare("escalate", Escalation, Receipt, "Tell a person that this needs them.")
HAND_OFF = declare("hand_off", HandOff, Made, "Give a task to another agent. It does not report.")
SCHEDULE = declare("create_schedule", NewSchedule, Made, "Wake yourself later, in this thread.")
UNSCHEDULE = declare("cancel_schedule", WhichSchedule, Receipt, "Cancel a schedule of yours.")
SCHEDULES = declare("list_my_schedules", Arguments, Schedules, "Your active schedules.")
ASK = declare("ask_user", Question, Noted, "Ask a person, and pause until they answer.")
SUGGEST = declare("suggest_replies", Replies, Noted, "Draft three replies to the contact.")
PROPOSE = declare("propose_plan", Plan, Noted, "Put a plan to a person, for approval.")

ENDINGS = (ASK, SUGGEST, PROPOSE)
"""Each ends its turn, and changes nothing by itself."""
BUILTIN_TOOLS = (
    PERSONALIZE,
    REMEMBER,
    RECALL,
    FORGET,
    ESCALATE,
    HAND_OFF,
    SCHEDULE,
    UNSCHEDULE,
    SCHEDULES,
    *ENDINGS,
)
