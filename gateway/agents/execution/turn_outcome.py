"""Works out what a finished or failed turn leaves: requests, a plan, a failure or a retry."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from doorward.gateway.agents.execution.turn import is_planning
from doorward.gateway.agents.identities import agency_of
from doorward.gateway.agents.omissions import tool_in_words
from doorward.gateway.agents.refused_calls import arguments_of
from doorward.gateway.agents.runs import Run, RunKind, kind_of
from doorward.gateway.chat.providers import ModelError
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.proposals.store import Proposals
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Reason, ServiceError, as_refusal
from doorward.gateway.policy.catalog.builtin_tools import ASK, PROPOSE

_FIRST_RETRY = timedelta(minutes=1)
_UNATTENDED = (RunKind.PLAN, RunKind.SCHEDULE, RunKind.PIPELINE)


@dataclass(frozen=True)
class NewRequest:
    """A request for the inbox: a question with its text, or held calls as options."""

    kind: str
    text: str = ""
    options: list[dict[str, Any]] = field(default_factory=list)
    for_approvers: bool = False
    """Whether its one call needs no confirmation, and so goes straight to a second person."""

    def summary(self) -> str:
        return self.text or "; or ".join(_describe(option) for option in self.options)


@dataclass
class TurnOutcome:
    requests: list[NewRequest] = field(default_factory=list)
    steps: list[dict[str, Any]] | None = None
    """The plan that the model proposed."""
    failure: str | None = None
    retry_at: datetime | None = None
    """When the failed turn may be tried again, provided that it has written nothing."""


async def of_turn(
    proposals: Proposals, transcript: Transcript, caller: Caller, run: Run
) -> TurnOutcome:
    """Stores the turn's held calls as proposals, and acts on the call that ended the turn."""
    outcome = TurnOutcome()
    distinct_held = {str(result.held.key): result for result in transcript.results if result.held}
    for result in distinct_held.values():
        option = await _propose(proposals, transcript, caller, result)
        for_approvers = result.reason is Reason.NEEDS_APPROVAL
        request = NewRequest("approval", options=[option], for_approvers=for_approvers)
        outcome.requests.append(request)
    ending = transcript.ending
    if ending is None:
        outcome.failure = _why_incomplete(transcript, run)
        return outcome
    arguments = transcript.masker.data(ending.sent_arguments())
    if ending.name == ASK.name:
        outcome.requests.append(NewRequest("question", text=arguments["question"]))
    elif ending.name == PROPOSE.name:
        outcome.steps = arguments["steps"]
    else:
        await _draft_replies(proposals, transcript, caller, run, arguments["replies"], outcome)
    return outcome


def of_error(error: Exception, caller: Caller, run: Run) -> TurnOutcome:
    """An unattended run waits out an outage or a spent budget. Others retry an outage once."""
    is_unattended = kind_of(run) in _UNATTENDED
    if isinstance(error, ModelError):
        failure = str(error)
        is_outage = error.status > 502
    else:
        refusal = as_refusal(error)
        failure = refusal.message
        is_busy = isinstance(refusal, ServiceError) and refusal.reason is Reason.RATE_LIMITED
        is_outage = is_busy or refusal.reason is Reason.UNAVAILABLE
        if is_unattended and refusal.reason is Reason.RATE_LIMITED and not is_busy:
            return TurnOutcome(failure=failure, retry_at=_tomorrow(caller))
    if is_outage and (is_unattended or run.turns == 0):
        backoff = _FIRST_RETRY * 4**run.turns
        return TurnOutcome(failure=failure, retry_at=datetime.now(UTC) + backoff)
    return TurnOutcome(failure=failure)


def has_written(transcript: Transcript) -> bool:
    return any(result.wrote and result.data for result in transcript.results)


def _why_incomplete(transcript: Transcript, run: Run) -> str | None:
    """Says what a turn that no call ended has failed to do, if anything."""
    if is_planning(run):
        return "The model proposed no plan."
    if any(result.held for result in transcript.results):
        return None
    if transcript.unfinished:
        return "The model was not finished within the limit of one turn."
    if kind_of(run) is RunKind.REPLY and not has_written(transcript):
        return "The contact has written, and the model drafted no reply."
    return None


async def _draft_replies(
    proposals: Proposals,
    transcript: Transcript,
    caller: Caller,
    run: Run,
    drafts: list[str],
    outcome: TurnOutcome,
) -> None:
    """Makes a call of each draft. Once the turn has sent a message, the rest are dropped."""
    options = []
    for draft in dict.fromkeys(drafts):
        tool, arguments = agency_of(caller.policy).reply(run.data["channel"], draft)
        result = await transcript.call(tool.name, {**arguments, "contact_id": run.contact}.copy)
        if result.held:
            options.append(await _propose(proposals, transcript, caller, result))
        elif result.refusal is None or _has_sent(transcript):
            return
    if options:
        outcome.requests.append(NewRequest("suggestions", options=options))
    else:
        outcome.failure = f"No reply could be drafted. {result.in_words()}"


def _has_sent(transcript: Transcript) -> bool:
    return any(result.letters and result.data for result in transcript.results)


async def _propose(
    proposals: Proposals, transcript: Transcript, caller: Caller, result: CallResult
) -> dict[str, Any]:
    """Stores a held call as a proposal, and returns the option that the inbox shows for it."""
    assert result.held  # noqa: S101
    proposal = await proposals.propose(caller, [result.held])
    work = result.caller.work
    return {
        "proposal": proposal.id,
        "step": work.step if work else None,
        "tool": result.name,
        "arguments": arguments_of(transcript, result),
        "preview": result.held.preview,
        "letters": [
            {
                "medium": letter.medium,
                "to": letter.to,
                "subject": letter.subject,
                "body": letter.body,
            }
            for letter in result.letters
        ],
    }


def _describe(option: dict[str, Any]) -> str:
    texts = [f'"{letter["body"]}"' for letter in option["letters"]]
    return " ".join([tool_in_words(option["tool"]), *texts])


def _tomorrow(caller: Caller) -> datetime:
    now = datetime.now(ZoneInfo(caller.principal.timezone))
    return (now + timedelta(days=1)).replace(hour=0, minute=1)
