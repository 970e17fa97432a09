"""How a call that policy allows leaves the gate: held for a yes, or as a masked result."""

from typing import Any

from doorward.gateway.actions.held import Held, describe
from doorward.gateway.decisions import Passage
from doorward.gateway.masking.placeholders import Kept
from doorward.gateway.masking.values import Masker, Secret
from doorward.gateway.refusals import Reason
from doorward.tools import Arguments, Result, Tool

AnyTool = Tool[Any, Any]


def stored(arguments: Arguments) -> dict[str, Any]:
    return arguments.model_dump(mode="json", warnings=False)


def hold(passage: Passage, tool: AnyTool, arguments: Arguments) -> None:
    passage.steps.pop("handler", None)
    passage.enter("confirmation", passage.rule)
    values = stored(arguments)
    shown = passage.conceal({"arguments": values | passage.labels, "do": passage.effects})
    fields, pointed_out = (
        tool.input.model_fields,
        passage.steered and passage.caller.channel != "mcp",
    )
    doubted = [fields[name].alias or name for name in passage.origins.unsourced if pointed_out]
    passage.held = Held(
        tool=tool.name,
        channel=passage.caller.channel,
        arguments=values,
        versions=passage.versions,
        effects=passage.effects,
        typed=dict(passage.typed),
        preview=describe(tool.name, shown["arguments"], shown["do"], doubted),
        decision_id=passage.id,
        origins=passage.origins,
    )


def masked(passage: Passage, tool: AnyTool, arguments: Arguments, result: Result) -> Any:
    passage.begin("masking")
    caller, placeholders = passage.caller, passage.placeholders
    asked = passage.confirms is None and (tool.reveal_if is None or tool.reveal_if(arguments))

    def show(secret: Secret) -> Any:
        passage.found[secret.field_class] += 1
        allowed = asked and secret.field_class in caller.reveals
        if placeholders:
            return placeholders.keep(Kept(secret, released_by=passage.id if allowed else None))
        if allowed and caller.channel == "api":  # On any other, a model reads the result.
            passage.released.append(secret)
            return secret.value
        return secret.mask

    if passage.confirms:
        passage.reason = Reason.CONFIRMED
    return passage.untype(Masker(caller.policy.fields, caller.reveals, show).result(result))
