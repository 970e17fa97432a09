"""Turns the refusals that a run meets into its omissions."""

from contextlib import suppress
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import omissions, runs
from doorward.gateway.agents.omissions import REPEAT, Omission, reason_in_words
from doorward.gateway.agents.runs import Run, RunKind, kind_of
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Reason, Refusal

_WRONG_ARGUMENTS = (Reason.INVALID, Reason.AMBIGUOUS, Reason.NOT_FOUND)


async def note_turn(db: AsyncConnection, run: Run, transcript: Transcript) -> Run:
    """Adds a turn's refusals to the timeline and the omissions, and returns the updated run."""
    before = omissions.of(run)
    kept = list(before)
    has_ended = False
    for result in transcript.results:
        if result.refusal:
            omission = _omission(run, transcript, result, result.refusal)
            await runs.add_event(db, run.id, "refused", omission.in_words())
            # The calls after the one that ended the turn are drafts, of which one is enough.
            if not has_ended and result.refusal.cause != REPEAT:
                kept = [*_without(kept, run, transcript, result), omission]
        elif kept:
            kept = _without(kept, run, transcript, result)
        has_ended = has_ended or result is transcript.ending
    if kept == before:
        return run
    return await omissions.store(db, run, kept)


async def note_held(db: AsyncConnection, run: Run, option: dict[str, Any], message: str) -> None:
    """Keeps a held call that was refused when it came to run, as a stale draft is."""
    is_reply = kind_of(run) is RunKind.REPLY and option["letters"]
    omission = Omission(
        id=runs.new_id(),
        tool=option["tool"],
        why=reason_in_words(option["tool"], message),
        # A reply is written in its thread, where the contact's newest message is in view.
        arguments=None if is_reply else option.get("arguments"),
        step=option.get("step"),
        plan_step=run.step,
    )
    await omissions.store(db, run, [*omissions.of(run), omission])


def arguments_of(transcript: Transcript, result: CallResult) -> dict[str, Any] | None:
    """Returns a write's masked arguments as they were given, also if the gate never read them."""
    read = transcript.argument_readers.get(result.id)
    if read is None or result.tool is None or not result.tool.writes:
        return None
    with suppress(Refusal):  # The model's text was no JSON object.
        return dict(transcript.masker.data(read()))
    return None


def _omission(run: Run, transcript: Transcript, result: CallResult, refusal: Refusal) -> Omission:
    can_be_repeated = result.reason not in (Reason.UNKNOWN, Reason.INVALID)
    return Omission(
        id=runs.new_id(),
        tool=result.name,
        why=reason_in_words(result.name, refusal.message),
        arguments=arguments_of(transcript, result) if can_be_repeated else None,
        step=_step_of(result),
        plan_step=run.step,
        is_correctable=result.reason in _WRONG_ARGUMENTS,
    )


def _without(
    kept: list[Omission], run: Run, transcript: Transcript, result: CallResult
) -> list[Omission]:
    """Drops the open omissions of which this call is a new attempt."""
    arguments = arguments_of(transcript, result)

    def is_replaced(omission: Omission) -> bool:
        if omission.state != "open" or omission.tool != result.name:
            return False
        if omission.plan_step != run.step or omission.step != _step_of(result):
            return False
        is_same_call = omission.step is not None or omission.arguments == arguments
        return is_same_call or omission.is_correctable

    return [omission for omission in kept if not is_replaced(omission)]


def _step_of(result: CallResult) -> int | None:
    return result.caller.work.step if result.caller.work else None
