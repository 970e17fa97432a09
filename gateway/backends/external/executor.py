"""Runs the tools of OpenAPI services and MCP servers. No transaction is open meanwhile."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.backends.external import hidden_rows
from doorward.gateway.backends.external.attachments import Screened, screen
from doorward.gateway.backends.external.error_text import without_secrets
from doorward.gateway.backends.external.paging import Pager
from doorward.gateway.backends.external.query_defaults import without_unjudged_defaults
from doorward.gateway.backends.external.responses import (
    Answer,
    AnswerBrokeOff,
    AnswerLeftOut,
    NoUsableAnswer,
)
from doorward.gateway.backends.external.services import Services
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.executor import Executor, Output, TakesEffect
from doorward.gateway.gate.fixed_arguments import for_fetch
from doorward.gateway.gate.overwrites import refuse_hidden_values
from doorward.gateway.gate.refusals import outcome_unknown
from doorward.gateway.gate.rows import organisations, returned
from doorward.gateway.gate.text import receipts
from doorward.gateway.infra.audit.labels import label_in
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.policy import Location
from doorward.gateway.policy.catalog.external_tool import Data, DataReceipt, Fetch, OutsideTool
from doorward.gateway.policy.decision_facts import as_sent
from doorward.gateway.policy.decision_types import AnyTool


@dataclass
class ServiceExecutor(Executor):
    _services: Services
    _keys: Keys

    takes_effect = TakesEffect.BEFORE_RECORD

    def handles(self, tool: AnyTool) -> bool:
        return isinstance(tool, OutsideTool) and tool.via != "client"

    def is_available(self, tool: AnyTool) -> bool:
        return not self._services.is_off(_outside(tool))

    async def judge_rows(self, db: AsyncConnection | None, call: ValidCall) -> Mapping[str, str]:
        """Fetches the rows that the call refers to, and the row that a write is about."""
        tool = _outside(call.tool)
        caller = call.caller
        versions = {"pin": _pin_version(tool)}
        if tool.writes:  # So that nobody is asked to confirm what cannot be sent.
            self._services.refuse_unsendable(tool, await _arguments(call))
        declared = caller.policy.organisations
        try:
            if declared and declared.of(tool.name).checks:
                call.trace.enter("rows", declared.tool_locations[tool.name])
                read = partial(self._fetch, caller)
                await organisations.judge_references(read, caller, tool, await _arguments(call))
            if tool.fetch:
                versions["target"] = await self._judge_target(call, tool.fetch)
        except ServiceError as error:
            raise hidden_rows.of_a_lookup(error) from None
        return versions

    async def _judge_target(self, call: ValidCall, fetch: Fetch) -> str:
        """The row must be readable, and open to the write's action. This returns its digest."""
        call.trace.enter("rows")
        caller = call.caller
        action = call.tool.action
        reader = fetch.tool
        given = await _arguments(call)
        asked = {name: given.get(source) for name, source in fetch.arguments.items()}
        if None in asked.values() or reader.rows is None or reader.via == "client":
            raise Refusal(Reason.INVALID, "The row that this call is about cannot be fetched.")
        filled = for_fetch(caller, reader, asked)
        answer, _ = await _readable(caller, reader, await self._fetch(caller, reader, filled))
        row = returned.found_in(reader, answer)
        type_name = reader.rows.type_name
        verdict = returned.judge(caller, action, type_name, row)
        if verdict.outcome != "allowed":
            message = f"Policy does not let you {action} this {type_name}."
            raise Refusal(Reason.ROW_DENIED, message, rule=verdict.rule)
        call.trace.cite("rows", verdict.rule)
        if call.quoted_masks:
            fields = caller.policy.fields
            await offload(partial(refuse_hidden_values, fields, call.quoted_masks, row), row)
        masked_id = call.request.conceal(str(row.get("id", ""))[:200])
        call.trace.resource = type_name, " ".join(masked_id.split())[:64]
        call.trace.label = label_in(row)
        return _digest([row.get(field) for field in caller.policy.schema.rows[type_name].fields])

    async def execute(self, db: AsyncConnection | None, call: ValidCall) -> Output:
        tool = _outside(call.tool)
        arguments = await _arguments(call)
        try:
            if tool.writes:
                return await self._write(call, tool, arguments)
            return await self._read(call, tool, arguments)
        except ServiceError as error:
            raise hidden_rows.screened(call.caller, tool, error) from None

    async def _read(
        self, call: ValidCall, tool: OutsideTool, arguments: Mapping[str, Any]
    ) -> Output:
        arguments = without_unjudged_defaults(call.caller.policy, tool, call.arguments, arguments)
        pager = Pager(keys=self._keys, caller=call.caller, tool=tool)
        opened = pager.opened(arguments)
        try:
            answer = await self._ask(call.caller, tool, opened)
        except ServiceError as error:
            cursors = [value for name, value in opened.items() if value != arguments[name]]
            error.unmasked = without_secrets(error.unmasked, cursors)
            raise
        data, rules = await _readable(call.caller, tool, answer.data)
        if tool.rows or rules:
            call.trace.enter("rows", *rules)
        parts = await _screened(call.caller, tool, answer, data)
        result = Data(
            data=data,
            attachments=parts.passed,
            left_out=parts.left_out,
            next_page=pager.next_page(arguments, answer, data),
        )
        return Output(result=result, media=parts.media)

    async def _fetch(self, caller: Caller, tool: OutsideTool, arguments: Mapping[str, Any]) -> Any:
        return (await self._ask(caller, tool, arguments)).data

    async def _ask(self, caller: Caller, tool: OutsideTool, arguments: Mapping[str, Any]) -> Answer:
        try:
            return await self._services.call(tool, caller.principal, arguments, None)
        except NoUsableAnswer as lost:
            why = f": {lost}" if isinstance(lost, AnswerLeftOut) else ""
            message = f"{tool.service} gave no usable answer{why}."
            raise Refusal(Reason.BAD_ANSWER, message) from None

    async def _write(
        self, call: ValidCall, tool: OutsideTool, arguments: Mapping[str, Any]
    ) -> Output:
        principal = call.caller.principal
        try:
            answer = await self._services.call(tool, principal, arguments, call.idempotency_key)
        except AnswerLeftOut as why:
            return Output(result=DataReceipt(summary=receipts.without_answer(tool, str(why))))
        except AnswerBrokeOff as how:
            raise outcome_unknown(tool.name, str(how)) from None
        except NoUsableAnswer:
            raise outcome_unknown(tool.name) from None
        try:
            data, _ = await _readable(call.caller, tool, answer.data)
        except Refusal:  # The write was sent all the same.
            withheld = answer.data is not None or bool(answer.attachments)
            summary = receipts.summary(tool, answer.data, withheld=withheld)
            return Output(result=DataReceipt(summary=summary))
        parts = await _screened(call.caller, tool, answer, data)
        receipt = DataReceipt(
            summary=receipts.summary(tool, answer.attachments or data),
            data=data,
            attachments=parts.passed,
            left_out=parts.left_out,
        )
        return Output(result=receipt, media=parts.media)


def _outside(tool: AnyTool) -> OutsideTool:
    assert isinstance(tool, OutsideTool)  # noqa: S101
    return tool


async def _arguments(call: ValidCall) -> dict[str, Any]:
    return await offload(partial(as_sent, call.arguments), call.arguments)


async def _readable(caller: Caller, tool: OutsideTool, answer: Any) -> tuple[Any, list[Location]]:
    return await offload(partial(returned.readable, caller, tool, answer), answer)


async def _screened(caller: Caller, tool: OutsideTool, answer: Answer, shown: Any) -> Screened:
    if not answer.attachments:
        return Screened()
    screening = partial(screen, caller, tool, answer.attachments, answer.data, shown)
    return await offload(screening, answer.data, [one.details for one in answer.attachments])


def _pin_version(tool: OutsideTool) -> str:
    """Stored proposals hold it, so a field that pins gain counts only once a pin sets it."""
    pin = {"operation": None, "digest": None, "remote_name": None}
    fields: dict[str, Any] = pin | tool.pin.model_dump(mode="json", exclude_defaults=True)
    if fields["operation"]:
        fields["operation"].setdefault("query", [])
    return _digest(fields)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
