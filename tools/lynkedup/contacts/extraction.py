"""The four pipelines that read a call, and the tools that start each by hand."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field

from doorward.tools import Arguments, Found, Pipeline, Receipt, Result, Step, Tool, tool
from doorward.tools.lynkedup import vocabulary as words
from doorward.tools.lynkedup.arguments import FIRST_DAY, Day, Title
from doorward.tools.lynkedup.contacts import details, facts, tasks
from doorward.tools.lynkedup.contacts.calls import CallRef, get_contact_calls
from doorward.tools.lynkedup.contacts.tables import ContactCall
from doorward.tools.lynkedup.principal import Ctx

_Few = Field(max_length=10)


def _the_call(*also: Tool[Any, Any]) -> Callable[[Mapping[str, Any]], Sequence[Step]]:
    return lambda given: [
        (get_contact_calls, {"contact_id": given["contact_id"], "call_id": given["id"]}),
        *((read, {"contact_id": given["contact_id"]}) for read in also),
    ]


def _about(found: Found, **arguments: Any) -> dict[str, Any]:
    """The contact is the call's, whatever the model says."""
    return {**arguments, "contact_id": found.given["contact_id"]}


def _day_of_the_call(found: Found) -> date:
    return found.of(get_contact_calls).items[0].ended_at.date()


class Analysis(Result):
    summary: Annotated[str, Field(min_length=1, max_length=1500)]
    sentiment: Literal["positive", "neutral", "negative"]
    concerns: Annotated[list[Title], _Few]


def _note(said: Analysis, found: Found) -> Sequence[Step]:
    opening = f"Call of {_day_of_the_call(found)} ({said.sentiment}): {said.summary}"
    text = "\n- ".join([opening, *said.concerns])
    return [(details.add_contact_note, _about(found, text=text))]


class Promise(Result):
    title: Title
    due_on: Day | None = None


class Promises(Result):
    tasks: Annotated[list[Promise], _Few]


def _tasks(said: Promises, found: Found) -> Sequence[Step]:
    return [(tasks.create_task, _about(found, **t.model_dump(mode="json"))) for t in said.tasks]


class Learned(Result):
    topic: facts.Topic
    value: facts.Value
    true_from: date | None = None


class Lessons(Result):
    facts: Annotated[list[Learned], _Few]


def _facts(said: Lessons, found: Found) -> Sequence[Step]:
    day = _day_of_the_call(found)  # What was said then was true by then.
    days = (max(FIRST_DAY, min(fact.true_from or day, day)) for fact in said.facts)
    dated = (dict(f) | {"true_from": str(since)} for f, since in zip(said.facts, days, strict=True))
    return [(facts.update_contact_memory, _about(found, **fact)) for fact in dated]


class Preferences(Result):
    preferred_channel: words.Channel | None
    best_time: words.TimeOfDay | None
    language: words.Language | None


def _blanks(said: Preferences, found: Found) -> Sequence[Step]:
    known = found.of(details.get_contact_details)
    new = {name: value for name, value in said if value and getattr(known, name) is None}
    return [(details.update_contact, _about(found, **new))] if new else []


PIPELINES: tuple[Pipeline[Any], ...] = (
    Pipeline(
        name="call_analysis",
        instructions="Sum up this call of a roofing company with its customer, for its staff.",
        output=Analysis,
        reads=_the_call(),
        writes=_note,
    ),
    Pipeline(
        name="task_extraction",
        instructions=(
            "List what the roofing company promised, or was asked, to do in this call. Count "
            "days from the call's date. Leave out what is among the open tasks already."
        ),
        output=Promises,
        reads=_the_call(tasks.get_contact_tasks),
        writes=_tasks,
    ),
    Pipeline(
        name="fact_extraction",
        instructions=(
            "List the lasting facts that the customer gave about themselves or their home. Where "
            "one replaces a known fact, use the same topic. Give true_from only if it was said."
        ),
        output=Lessons,
        reads=_the_call(facts.get_contact_memory),
        writes=_facts,
    ),
    Pipeline(
        name="contact_enrichment",
        instructions="Give how the customer asked to be contacted, and null for what is not said.",
        output=Preferences,
        reads=_the_call(details.get_contact_details),
        writes=_blanks,
    ),
)


class WhichCall(Arguments):
    call_id: CallRef


async def _start(ctx: Ctx, args: WhichCall, pipeline: str) -> Receipt:
    call = await ctx.get(ContactCall, args.call_id)
    ctx.start(pipeline, call.contact_id, call.id)
    return Receipt(summary=f"Started the {pipeline.replace('_', ' ')} of call #{call.id}.")


_on_a_call = tool("write", target=ContactCall, action="read", sends=True)


@_on_a_call
async def analyze_call_transcript(ctx: Ctx, args: WhichCall) -> Receipt:
    """Sum up a call in a note."""
    return await _start(ctx, args, "call_analysis")


@_on_a_call
async def extract_tasks_from_call(ctx: Ctx, args: WhichCall) -> Receipt:
    """Add a call's promises as tasks."""
    return await _start(ctx, args, "task_extraction")


@_on_a_call
async def extract_contact_facts(ctx: Ctx, args: WhichCall) -> Receipt:
    """Keep the facts from a call."""
    return await _start(ctx, args, "fact_extraction")


@_on_a_call
async def enrich_contact(ctx: Ctx, args: WhichCall) -> Receipt:
    """Fill a contact's missing preferences from a call."""
    return await _start(ctx, args, "contact_enrichment")
