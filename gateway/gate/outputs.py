"""Turns an executor's output into what leaves the gate: a masked result, or a held call."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from doorward.gateway.gate import previews
from doorward.gateway.gate.arguments import as_held
from doorward.gateway.gate.calls import ValidCall, is_steered
from doorward.gateway.gate.classed_columns import masks_for_arguments
from doorward.gateway.gate.executor import Output
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.masking.placeholders import PlaceholderValue
from doorward.gateway.gate.masking.secret import Secret
from doorward.gateway.gate.masking.table import TableMasker
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.results import CallResult
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.infra.errors import Reason
from doorward.gateway.infra.keys import Keys
from doorward.gateway.policy.decision import decide_release
from doorward.gateway.policy.decision_types import Check


def mask(call: ValidCall, output: Output) -> CallResult:
    """Masks every protected value that policy does not release to the caller in this call.

    A model gets a placeholder even for a released value, which is filled in for the user later.
    """
    request = call.request
    caller = call.caller
    reason = Reason.GRANTED
    if request.confirms:
        reason = Reason.CONFIRMED if request.confirmed else Reason.APPROVED
    if output.result is None:
        return CallResult(request=request, reason=reason, rule=call.decision.rule, handed=True)

    call.trace.time("masking")
    releases = decide_release(call.tool, request.for_policy(call.arguments)).outcome == "allowed"
    found: Counter[str] = Counter()
    released: list[Secret] = []

    def show(secret: Secret) -> Any:
        found[secret.field_class] += 1
        allowed = releases and secret.field_class in caller.reveals
        if request.placeholders:
            released_by = request.id if allowed else None
            return request.placeholders.keep(PlaceholderValue(secret, released_by=released_by))
        if allowed and caller.channel == "api":  # On any other, a model reads the result.
            released.append(secret)
            return secret.value
        return secret.mask

    if output.is_from_policy:
        data = output.result.model_dump(mode="json")
    elif output.sources:
        table = TableMasker(caller.policy.fields, caller.reveals, show)
        data = dict(output.result)
        released += table.readable_classes(output.sources) if data["rows"] else []
        data["rows"] = table.rows(data["rows"], output.sources)
    else:
        row_type = traits(call.tool).row_type if caller.reveals else None
        masker = Masker(caller.policy.fields, caller.reveals, show, row_type=row_type)
        released += masker.readable(output.result)
        data = masker.result(output.result)
    data = request.mask_typed(data)
    return CallResult(
        request=request,
        reason=reason,
        rule=call.decision.rule,
        data=data,
        media=output.media,
        changed=output.changed,
        letters=output.letters,
        found=found,
        released=released,
    )


def hold(
    call: ValidCall, rehearsal: Output, shared_labels: Sequence[str], keys: Keys
) -> CallResult:
    """Keeps all that a confirmation must find unchanged, with a masked preview of it."""
    call.trace.stages.pop("handler", None)  # To the caller, a rehearsal is no run.
    decision = call.decision
    needs_confirmation = decision.reason is Check.CONFIRMATION
    if needs_confirmation:
        call.trace.enter("confirmation", decision.rule)
    else:
        call.trace.enter("approval", *(step.rule for step in decision.approvals.values()))
    values = as_held(call)
    held = HeldCall(
        tool=call.tool.name,
        channel=call.caller.channel,
        arguments=values,
        versions=dict(call.versions),
        effects=list(rehearsal.effects),
        typed=dict(call.request.typed),
        preview=_preview(call, values, list(rehearsal.effects), shared_labels, keys),
        decision_id=call.request.id,
        origins=call.origins,
        labels=dict(call.labels),
        reveals=list(call.caller.reveals),
        needs_confirmation=needs_confirmation,
        approvers=list(decision.approvals),
        texts_to=[letter.to for letter in rehearsal.letters if letter.medium == "sms"],
    )
    return CallResult(
        request=call.request,
        reason=Reason.NEEDS_CONFIRMATION if needs_confirmation else Reason.NEEDS_APPROVAL,
        rule=call.decision.rule,
        held=held,
        letters=rehearsal.letters,
    )


def _preview(
    call: ValidCall,
    values: dict[str, Any],
    effects: list[str],
    shared_labels: Sequence[str],
    keys: Keys,
) -> str:
    labelled = {**values, **call.labels}
    shown = call.request.conceal({"arguments": labelled, "do": effects})
    shown["arguments"] |= masks_for_arguments(call.caller.policy.fields, call.tool, values)
    hidden = {
        name: values[name]
        for name in values
        if name in call.tool.not_shown or shown["arguments"].get(name) != labelled[name]
    }
    code = previews.check_code(keys, call.caller.owner, hidden) if hidden else ""
    doubted = []
    if is_steered(call.origins) and call.caller.channel != "mcp":
        fields = call.tool.input.model_fields
        doubted = [fields[name].alias or name for name in call.origins.unsourced]
    ids = {name: values[name] for name in shared_labels}
    return previews.describe(
        call.tool, shown["arguments"], shown["do"], ids=ids, doubted=doubted, code=code
    )
