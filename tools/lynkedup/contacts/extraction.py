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
from doorward.tools.lynkedup.phrases import when
from doorward.tools.lynkedup.principal import Ctx

_AT_MOST_TEN = Field(max_length=10)


def _read_call(*also: Tool[Any, Any]) -> Callable[[Mapping[str, Any]], Sequence[Step]]:
    """Returns a pipeline's `reads`: the call, and then these tools on the call's contact."""

    def reads(given: Mapping[str, Any]) -> Sequence[Step]:
        contact = {"contact_id": given["contact_id"]}
        call = contact | {"call_id": given["id"]}
        return [(get_contact_calls, call), *((read, contact) for read in also)]

    return reads


def _with_contact(found: Found, **arguments: Any) -> dict[str, Any]:
    """Adds the call's contact to a write's arguments, so that the model cannot choose another."""
    return {**arguments, "contact_id": found.given["contact_id"]}


def _day_of_the_call(found: Found) -> date:
    return found.of(get_contact_calls).items[0].ended_at.date()


def _which_call(found: Found) -> str:
    calls = found.of(get_contact_calls).items
    if not calls:
        return "A call that is no longer stored."
    return f"The call that ended {when(calls[0].ended_at, found.now)}."


class Analysis(Result):
    summary: Annotated[str, Field(min_length=1, max_length=1500)]
    sentiment: Literal["positive", "neutral", "negative"]
    concerns: Annotated[list[Title], _AT_MOST_TEN]


def _note(answer: Analysis, found: Found) -> Sequence[Step]:
    opening = f"Call of {_day_of_the_call(found)} ({answer.sentiment}): {answer.summary}"
    text = "\n- ".join([opening, *answer.concerns])
    return [(details.add_contact_note, _with_contact(found, text=text))]


class Promise(Result):
    title: Title
    due_on: Day | None = None


class Promises(Result):
    tasks: Annotated[list[Promise], _AT_MOST_TEN]


def _tasks(answer: Promises, found: Found) -> Sequence[Step]:
    return [
        (tasks.create_task, _with_contact(found, **t.model_dump(mode="json"))) for t in answer.tasks
    ]


class Learned(Result):
    topic: facts.Topic
    value: facts.Value
    true_from: date | None = None


class Lessons(Result):
    facts: Annotated[list[Learned], _AT_MOST_TEN]


def _facts(answer: Lessons, found: Found) -> Sequence[Step]:
    call_day = _day_of_the_call(found)  # What was said in the call was true by that day.
    writes = []
    for fact in answer.facts:
        true_from = max(FIRST_DAY, min(fact.true_from or call_day, call_day))
        arguments = dict(fact) | {"true_from": str(true_from)}
        writes.append((facts.update_contact_memory, _with_contact(found, **arguments)))
    return writes


class Preferences(Result):
    preferred_channel: words.Channel | None
    best_time: words.TimeOfDay | None
    language: words.Language | None


def _missing_preferences(answer: Preferences, found: Found) -> Sequence[Step]:
    known = found.of(details.get_contact_details)
    new = {name: value for name, value in answer if value and getattr(known, name) is None}
    return [(details.update_contact, _with_contact(found, **new))] if new else []


PIPELINES: tuple[Pipeline[Any], ...] = (
    Pipeline(
        name="call_analysis",
        instructions="Sum up this call of a roofing company with its customer, for its staff.",
        output=Analysis,
        reads=_read_call(),
        writes=_note,
        about=_which_call,
    ),
    Pipeline(
        name="task_extraction",
        instructions=(
            "List what the roofing company promised, or was asked, to do in this call. Count "
            "days from the call's date. Leave out what is among the open tasks already."
        ),
        output=Promises,
        reads=_read_call(tasks.get_contact_tasks),
        writes=_tasks,
        about=_which_call,
    ),
    Pipeline(
        name="fact_extraction",
        instructions=(
            "List the lasting facts that the customer gave about themselves or their home. Where "
            "one replaces a known fact, use the same topic. Give true_from only if it was said."
        ),
        output=Lessons,
        reads=_read_call(facts.get_contact_memory),
        writes=_facts,
        about=_which_call,
    ),
    Pipeline(
        name="contact_enrichment",
        instructions="Give how the customer asked to be contacted, and null for what is not said.",
        output=Preferences,
        reads=_read_call(details.get_contact_details),
        writes=_missing_preferences,
        about=_which_call,
    ),
)


class WhichCall(Arguments):
    call_id: CallRef


async def _start(ctx: Ctx, args: WhichCall, pipeline: str) -> Receipt:
    call = await ctx.get(ContactCall, args.call_id)
    ctx.start(pipeline, call.contact_id, call.id)
    return Receipt(summary=f"Started the {pipeline.replace('_', ' ')} of call #{call.id}.")


_starts_pipeline = tool("write", target=ContactCall, action="read", sends=True)


@_starts_pipeline
async def analyze_call_transcript(ctx: Ctx, args: WhichCall) -> Receipt:
    """Sum up a call in a note."""
    return await _start(ctx, args, "call_analysis")


@_starts_pipeline
async def extract_tasks_from_call(ctx: Ctx, args: WhichCall) -> Receipt:
    """Add a call's promises as tasks."""
    return await _start(ctx, args, "task_extraction")


@_starts_pipeline
async def extract_contact_facts(ctx: Ctx, args: WhichCall) -> Receipt:
    """Keep the facts from a call."""
    return await _start(ctx, args, "fact_extraction")


@_starts_pipeline
async def enrich_contact(ctx: Ctx, args: WhichCall) -> Receipt:
    """Fill a contact's missing preferences from a call."""
    return await _start(ctx, args, "contact_enrichment")
