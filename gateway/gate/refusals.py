"""What a caller is told of a call that does not succeed. The true cause goes to the audit trail."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from doorward.gateway.gate.calls import CallRequest, is_steered
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError, as_refusal
from doorward.gateway.infra.strict_json import quotable
from doorward.gateway.policy import Origins
from doorward.gateway.policy.decision_types import Check, Decision, Step
from doorward.gateway.policy.files.folder import LIMITS


class NeedsApproval(Refusal):
    """Stops confirmed calls that lack an approval. Their proposal then waits for these roles."""

    def __init__(self, roles: Iterable[str]) -> None:
        super().__init__(Reason.NEEDS_APPROVAL, "It waits for approval.")
        self.roles = frozenset(roles)


def not_granted(request: CallRequest, admission: Decision) -> Refusal:
    """The message is the same whichever check failed, and for a tool that does not exist."""
    request.trace.denied_by = admission.reason
    message = f'You are not granted a tool named "{quotable(admission.name)}".'
    return Refusal(Reason.NOT_GRANTED, message)


def denied(
    request: CallRequest, decision: Decision, origins: Origins, wait: timedelta | None = None
) -> Refusal:
    """The refusal of an admitted call whose arguments the decision denies.

    After the `wait`, if there is one, its totals will have fallen far enough.
    """
    caller = request.caller
    request.trace.denied_by = decision.reason
    if decision.reason is Check.ORGANISATION:
        return names_another_organisation(decision.deciding, caller.principal.org_id)
    request.trace.cite("rules", decision.rule)
    message = "Policy forbids this call."
    if decision.rule and decision.rule.file == LIMITS:
        rules = caller.policy.rules["forbid_call", decision.name]
        message += " " + next(rule.text for rule in rules if rule.location == decision.rule)
    if is_steered(origins) and caller.channel == "chat":
        message += f" Not from the user or trusted data: {', '.join(origins.unsourced)}."
    headers = {}
    if wait is not None:
        seconds = math.ceil(wait.total_seconds())
        message += f" It is over a limit for now. Try again in {_in_words(seconds)}."
        headers = {"Retry-After": str(seconds), "x-should-retry": "false"}
    return Refusal(Reason.FORBIDDEN, message, rule=decision.rule, headers=headers)


def _in_words(seconds: int) -> str:
    """A wait, rounded up."""
    if seconds < 120:
        return "1 second" if seconds == 1 else f"{seconds} seconds"
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    parts = {"day": days, "hour": hours, "minute": minutes}
    return ", ".join(f"{n} {unit}" if n == 1 else f"{n} {unit}s" for unit, n in parts.items() if n)


def names_another_organisation(step: Step, org_id: object) -> Refusal:
    message = f'{quotable(step.argument or "")}: it can only be your own organisation, "{org_id}".'
    return Refusal(Reason.ROW_DENIED, message, rule=step.rule)


def outcome_unknown(name: str, then: str = "no answer has come") -> Refusal:
    message = (
        f"Outcome unknown: {name} was sent, and {then}. It may have been done. "
        "It will not be sent again, so check before you ask for it again."
    )
    return Refusal(Reason.UNKNOWN, message)


def not_sent(name: str) -> Refusal:
    return Refusal(Reason.CANCELLED, f"{name} was then not sent.")


def stale(cause: str) -> Refusal:
    message = "Something changed after this was proposed, so nothing was saved. Ask again."
    return Refusal(Reason.STALE, message, cause=cause)


def still_held(decision: Decision) -> Refusal:
    """The refusal of a call that has come back to run, and that policy still holds."""
    if decision.reason is Check.APPROVAL:
        return NeedsApproval(decision.approvals)
    return stale("it now needs its requester's confirmation")


def settled() -> Refusal:
    message = "The user has answered this very call, and you have its outcome. Go on without it."
    return Refusal(Reason.WRONG_STATE, message)


def refused(request: CallRequest, error: Exception) -> CallResult:
    """The result of a call that raised an error, with its message and its candidates masked."""
    refusal = as_refusal(error)
    # Its frames would keep the call's whole input in memory, until a full collection.
    refusal.__traceback__ = None
    refusal.__context__ = None
    masker = Masker(request.caller.policy.fields)
    refusal.message = masker.numbers(request.mask_typed(refusal.message))
    for candidate in refusal.candidates:
        candidate.label = request.conceal(candidate.label)
        candidate.detail = candidate.detail and request.conceal(candidate.detail)
    is_about_a_row = refusal.reason in (Reason.ROW_DENIED, Reason.NOT_FOUND)
    if is_about_a_row and not isinstance(refusal, ServiceError):
        # It is reported under "rows", also if it was the handler that reached the row.
        request.trace.stages.pop("handler", None)
        request.trace.stages.pop("rows", None)
        request.trace.enter("rows", refusal.rule)
    return CallResult(request=request, reason=refusal.reason, rule=refusal.rule, refusal=refusal)


@contextmanager
def blaming(request: CallRequest) -> Iterator[None]:
    """Notes that an error in the block is this confirmed call's, and raises it as a refusal."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 - any error denies
        refusal = as_refusal(error)
        if refusal.reason.status in (404, 409, 422):  # None of these held when it was shown.
            refusal = stale(refusal.reason)
        request.trace.refusal = refused(request, refusal).refusal
        raise refusal from None


def refused_together(requests: Sequence[CallRequest], refusal: Refusal) -> list[CallResult]:
    """The results of confirmed calls of which none was saved, because of this refusal."""
    results = []
    for request in requests:
        own = refusal if refusal.reason is Reason.UNAVAILABLE else request.trace.refusal
        if own is None:
            own = Refusal(Reason.CANCELLED, "It was not saved, as another was not.")
        results.append(refused(request, own))
    return results


def client_left() -> Refusal:
    return Refusal(Reason.TOO_SLOW, "The client left before the answer.")
