"""The audit records of a call: its intent, its outcome, and the protected values that it showed."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import CallRequest, ValidCall
from doorward.gateway.gate.classed_columns import classed_arguments
from doorward.gateway.gate.masking.labels import masked_label, masked_text
from doorward.gateway.gate.masking.secret import Secret
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.recorded_arguments import recordable
from doorward.gateway.gate.results import CallResult
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.gate.totals import is_protected
from doorward.gateway.infra.audit.trail import Record
from doorward.gateway.infra.errors import cite


def of_intent(call: ValidCall) -> Record:
    """The record that is durable before a call is sent to another system."""
    details = {
        "tool": call.tool.name,
        "arguments": _arguments(call.request),
        "decision_id": call.request.id,
        "key": call.idempotency_key,
    }
    if call.request.confirms:
        details["confirms"] = call.request.confirms.decision_id
    return call.caller.record("tool.send", call.trace.resource, details)


def of_result(result: CallResult) -> list[Record]:
    request = result.request
    caller = result.caller
    arguments = _arguments(request)
    details = {
        "tool": result.name,
        "reason": result.reason,
        "check": request.trace.denied_by,
        "rule": cite(result.rule),
        "revision": caller.policy.revision,
        "channel": caller.channel,
        "kind": caller.principal.kind,
        "roles": sorted(caller.principal.assigned_roles),
        "arguments": arguments,
        **request.trace.details,
        "totals": _totals(request, arguments),
        "now": caller.principal.now if caller.policy.reads_clock else None,
        "nulls": _nulls(request),
        **result.origins._asdict(),
        "changed": [str(row) for row in result.changed],
        "conversation_id": caller.conversation_id,
        "confirms": request.confirms.decision_id if request.confirms else None,
        "approvers": result.held.approvers if result.held else sorted(request.approvals),
        "approvals": dict(request.approvals),
        "cause": result.refusal.cause if result.refusal else None,
    }
    details = {name: value for name, value in details.items() if value}
    if result.outcome == "allowed":  # Also if it is empty: a record without it does not know.
        details["protected"] = sorted(result.found)
    rows = [*result.rows.values(), *result.changed]
    resource = (rows[0].type.name, str(rows[0].id)) if rows else request.trace.resource
    record = caller.record("tool.call", resource, details, result.outcome, result.id)
    label = masked_label(caller.policy, resource[0], request.trace.label) if resource else None
    if label:
        record = replace(record, label=replace(label, text=request.mask_typed(label.text)))
    return [record, *of_releases(caller, ((secret, result.id) for secret in result.released))]


def of_releases(caller: Caller, shown: Iterable[tuple[Secret, str]]) -> list[Record]:
    """One record for each row and class of which a value is shown, under a decision's id."""
    distinct = dict.fromkeys(
        (secret.subject, secret.field_class, decision_id) for secret, decision_id in shown
    )
    records = []
    for subject, field_class, decision_id in distinct:
        details = {
            "class": field_class,
            "rule": str(caller.reveals[field_class]),
            "decision_id": decision_id,
            "kind": caller.principal.kind,
            "roles": sorted(caller.principal.assigned_roles),
        }
        if subject is None:
            records.append(caller.record("value.reveal", None, details))
            continue
        row_id = masked_text(caller.policy, subject.id)[:64] if subject.is_outside else subject.id
        record = caller.record("value.reveal", (subject.type, row_id), details)
        label = masked_label(caller.policy, subject.type, subject.label)
        records.append(replace(record, label=label))
    return records


def _arguments(request: CallRequest) -> dict[str, object]:
    trace = request.trace
    if trace.tool is None or trace.arguments is None:
        return {}
    fields = request.caller.policy.fields

    def mask_for_all(data: Any) -> Any:
        return Masker(fields).data(request.mask_typed(data))

    kept = recordable(trace.tool, trace.arguments, fields, mask_for_all)
    classed = classed_arguments(fields, trace.tool)
    declared = trace.tool.input.model_fields
    kept = {name: value for name, value in kept.items() if declared[name].alias not in classed}
    return kept | {name: row.id for name, row in trace.rows.items()}


def _totals(request: CallRequest, kept: Collection[str]) -> dict[str, str]:
    """The totals that were judged. A sum is left out wherever its amount would be."""
    policy = request.caller.policy
    tool = request.trace.tool
    found = {}
    for name, value in request.trace.totals.items():
        total = policy.limits.totals[name]
        has_amount = total.sum is not None and tool is not None and tool.name in total.tools
        if is_protected(policy, total) or (has_amount and total.sum not in kept):
            continue
        found[name] = str(value)
    return found


def _nulls(request: CallRequest) -> list[str]:
    """The arguments that were given as null. To rules, one that was left out is null too."""
    tool = request.trace.tool
    arguments = request.trace.arguments
    if tool is None or arguments is None:
        return []
    fields = tool.input.model_fields
    given = arguments.model_fields_set
    nulls = (name for name, value in arguments if value is None and name in given)
    return [name for name in nulls if (fields[name].alias or name) in traits(tool).nullable]
