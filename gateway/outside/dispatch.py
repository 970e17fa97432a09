"""The gate's last stages for an outside tool: its target, and sending it, with no transaction."""

import hashlib
import json
from typing import Any

from doorward.gateway import markdown
from doorward.gateway.decisions import Passage
from doorward.gateway.outside import rows
from doorward.gateway.outside.services import Lost, Services
from doorward.gateway.policy.outside import Data, DataReceipt, OutsideTool
from doorward.gateway.refusals import Reason, Refusal
from doorward.tools import Result


def unknown(passage: Passage) -> Refusal:
    message = (
        f"Outcome unknown: {passage.name} was sent, and no answer has come. It may have been done. "
        "It will not be sent again, so check before you ask for it again."
    )
    return Refusal(Reason.UNKNOWN, message)


async def judge_target(services: Services, passage: Passage, tool: OutsideTool) -> None:
    """Fetch the row that a write is about. It must be readable, and open to the write's action."""
    passage.versions["pin"] = _digest(tool.pin.model_dump(mode="json"))
    if tool.fetch is None:
        return
    passage.enter("rows")
    caller, reader, given = passage.caller, tool.fetch.tool, passage.sent_arguments()
    asked = {name: given.get(source) for name, source in tool.fetch.arguments.items()}
    if None in asked.values() or reader.rows is None or reader.via == "client":
        raise Refusal(Reason.INVALID, "The row that this call is about cannot be fetched.")
    answer, _ = rows.readable(caller, reader, await _read(services, passage, reader, asked))
    row, name = rows.found_in(reader, answer), reader.rows.type_name
    verdict = rows.judge(caller, tool.action, name, row)
    if not verdict.allowed:
        message = f"Policy does not let you {tool.action} this {name}."
        raise Refusal(Reason.ROW_DENIED, message, rule=verdict.rule)
    passage.enter("rows", verdict.rule)
    declared = caller.policy.schema.rows[name].fields
    passage.versions["target"] = _digest([row.get(field) for field in declared])
    passage.resource = name, markdown.escape(passage.conceal(str(row.get("id", ""))))[:64]


async def send(services: Services, passage: Passage, tool: OutsideTool, key: str) -> Result:
    caller, arguments = passage.caller, passage.sent_arguments()
    if not tool.writes:
        data, rules = rows.readable(caller, tool, await _read(services, passage, tool, arguments))
        if tool.rows:
            passage.enter("rows", *rules)
        return Data(data=data)
    try:
        answer = await services.call(tool, caller.principal, arguments, key)
    except Lost:
        raise unknown(passage) from None
    try:
        data = rows.readable(caller, tool, answer)[0]
    except Refusal:  # The write was done all the same.
        data = None
    return DataReceipt(summary=f"{tool.service} did it: {tool.name}.", data=data)


async def _read(services: Services, passage: Passage, tool: OutsideTool, arguments: Any) -> Any:
    try:
        return await services.call(tool, passage.caller.principal, arguments, None)
    except Lost:
        raise Refusal(Reason.BAD_ANSWER, f"{tool.service} gave no usable answer.") from None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
