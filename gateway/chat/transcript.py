"""What a turn has said and done so far."""

import json
from collections.abc import Mapping
from functools import partial

from doorward.gateway.backends.external.client_tools import HandedCall, takes_output
from doorward.gateway.chat.carried_calls import CarriedReplies
from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.events import Answer, Cut, Delta, Finish, Tokens
from doorward.gateway.chat.messages import AssistantMessage, ToolCall
from doorward.gateway.chat.providers import Usage
from doorward.gateway.chat.reply_text import ReplyText
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import ArgumentReader
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.masking import json_reply
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.masking.reply import FilteredText, ReplyFilter
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.proposals.store import PendingAction
from doorward.gateway.gate.provenance.json_links import guarded
from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.gate.records import of_releases
from doorward.gateway.gate.results import CallResult, Decision
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.offload import offload
from doorward.gateway.policy.catalog.builtin_tools import ENDINGS
from doorward.gateway.policy.catalog.external_tool import has_no_effect
from doorward.tools import RowType


class Transcript:
    """One turn's state. All of its calls go to the gate through here, and all of its text out."""

    def __init__(
        self, caller: Caller, gate: Gate, trail: Trail, *, wants_json: bool = False
    ) -> None:
        self.caller = caller
        self._gate = gate
        self._trail = trail
        fields = caller.policy.fields
        self.masker = Masker(fields, memo=caller.memo)
        self.placeholders = Placeholders(fields, caller.memo)
        self.ledger = Ledger(fields.untrusted, self.placeholders, fields.trusts_host)
        self._filter = ReplyFilter(self.masker, self.placeholders)
        self._shown = ReplyText(self.ledger)
        self._masked = ReplyText(self.ledger)
        self.wants_json = wants_json
        """Whether a program parses the reply. Prose is then the reply only if nothing else is."""
        self._json: FilteredText | None = None
        self.calls: list[Decision] = []
        self.results: list[CallResult] = []
        self.argument_readers: dict[str, ArgumentReader] = {}
        """By the id of each result. The gate reads no argument of a call that it does not admit."""
        self.told = 0
        """How many of the first results have their receipt in the reply."""
        self.held: list[HeldCall] = []
        self.awaiting_approval: PendingAction | None = None
        """The proposal that this turn found, or left, waiting for a second person."""
        self.usage: list[Usage] = []
        self.new_reasoning: dict[str, Mapping[str, object]] = {}
        """The provider's fields for this turn's calls, by the id of each call's result."""
        self.stored_reasoning: dict[str, Mapping[str, object]] = {}
        """The same for the earlier calls that it replays, by their keys in `ReasoningStore`."""
        self.to_carry: CarriedReplies = []
        """The model's calls that the gateway has answered in this request."""
        self.carried: dict[str, CarriedReplies] = {}
        """Those of the turn's earlier requests, by the id of a call that was handed after them."""
        self.unfinished = False
        """Whether the turn stopped before the model had given its answer."""
        self.finish: Finish = "stop"
        self._cut: dict[object, Cut] = {}
        self._gap = ""

    @property
    def reply(self) -> str:
        program_reads = self._for_a_program()
        return program_reads.text if program_reads else self._shown.text

    @property
    def masked_reply(self) -> str:
        """The reply with no protected value filled in, for what is stored."""
        program_reads = self._for_a_program()
        return program_reads.masked if program_reads else self._masked.text

    async def call(self, name: str, arguments: ArgumentReader) -> CallResult:
        """Puts a call to the gate, and keeps its result."""
        # A user confirms the turn's held calls together. An agent's are approved one by one.
        held_with = () if self.caller.work else self.held
        result = await self._gate.call(
            self.caller, name, arguments, self.placeholders, held_with, self.ledger
        )
        self.argument_readers[result.id] = arguments
        await self.note(result)
        self.calls.append(result.decision())
        if result.held and all(result.held.key != other.key for other in self.held):
            self.held.append(result.held)
        return result

    async def note(self, result: CallResult) -> None:
        """Keeps a result, and enters what the model or the user will read of it in the ledger."""
        self.results.append(result)
        row_types = self._quoted_row_types(result)
        quoted = bool(row_types) and self.ledger.quotes(row_types)
        if result.data:
            steered = result.steered or quoted
            read = partial(self.ledger.read, result.name, result.data, steered=steered)
            await offload(read, result.data)
        elif result.refusal and result.refusal.service_error:
            self.ledger.read(result.name, result.refusal.quoted(), steered=True)
        elif result.held and result.held.effects:
            assert result.tool is not None  # noqa: S101
            if self._gate.runs_elsewhere(result.tool):  # The preview quotes the other system.
                self.ledger.read(result.name, {"data": result.held.effects}, steered=True)

    @property
    def untold_results(self) -> list[CallResult]:
        return self.results[self.told :]

    @property
    def ending(self) -> CallResult | None:
        """The call by which an agent turned to a person."""
        tools = self.caller.policy.pack.tools_by_name
        for result in self.results:
            if result.data and tools[result.name] in ENDINGS:
                return result
        return None

    @property
    def handed(self) -> list[CallResult]:
        """The calls that the client is to run. None may end its run while a call is held."""
        handed = [result for result in self.results if result.handed]
        if not self.held:
            return handed
        return [
            call for call in handed if not (has_no_effect(call.tool) or takes_output(call.tool))
        ]

    @property
    def is_clients_move(self) -> bool:
        """Whether a program must now run a call or get a yes, so that the model is not asked."""
        is_program = self.wants_json or bool(self.caller.client_tools)
        return is_program and any(result.held or result.handed for result in self.results)

    async def relay(self, piece: str, *, last: bool = False) -> list[Delta]:
        """Filters and adds text that comes from a model or a row. `last` ends a paragraph."""
        spaced = self._gap + piece if piece else ""
        shown = await offload(partial(self._filter.feed, spaced, last=last), piece)
        await self._record_releases(shown)
        if self.wants_json and self.ledger.seen_untrusted:  # Frameworks take JSON out of prose.
            shown = await offload(
                partial(self._guarded, shown), shown, self.ledger.addresses.unread
            )
        text = await self._shown.relay(shown.text, last=last)
        await self._masked.relay(shown.masked, last=last)
        if last and not self._shown.is_empty:
            self._gap = "\n\n"
        elif piece:
            self._gap = ""
        return [Delta(text=text)] if text else []

    async def relay_json(self, text: str) -> None:
        """Takes the model's whole answer as the reply. If it is prose after all, it is relayed."""
        text = await offload(partial(json_reply.plainly_written, text), text)
        if await offload(partial(json_reply.is_json, text), text):
            self._json = await self.filter_json(text)
        else:
            await self.relay(text, last=True)

    async def filter_json(self, text: str) -> FilteredText:
        """Filters JSON that a model wrote for the client, as `relay` filters prose."""
        addresses = self.ledger.addresses
        guard = partial(guarded, addresses=addresses) if self.ledger.seen_untrusted else str
        apply = partial(json_reply.filter_json, text, self.masker, self.placeholders, guard)
        filtered = await offload(apply, text, addresses.unread)
        await self._record_releases(filtered)
        return filtered

    def state(self, paragraph: str) -> Delta:
        """Adds a paragraph in the gateway's own words, which are masked already."""
        self._masked.state(paragraph)
        self._gap = "\n\n"
        return Delta(text=self._shown.state(paragraph))

    def report_cut(self, *cuts: Cut) -> None:
        """Keeps cuts for the answer. The history is cut anew for each request: the last counts."""
        for cut in cuts:
            self._cut[cut if cut.part == "result" else cut.part] = cut

    async def answer(self, pending: PendingAction | None, handed: list[HandedCall]) -> Answer:
        """Ends the turn. The arguments of a tool of no effect are filtered as a reply is."""
        to_send = []
        to_store = []
        for call, result in zip(handed, self.handed, strict=True):
            arguments = call.arguments
            masked = compact(result.request.mask_typed(arguments))
            if has_no_effect(result.tool):
                filtered = await self.filter_json(compact(arguments))
                arguments = json.loads(filtered.text)
                masked = filtered.masked
            to_send.append(call.model_copy(update={"arguments": arguments}))
            to_store.append(ToolCall(id=call.id, name=call.name, arguments=masked))
        read = sum(usage.prompt_tokens for usage in self.usage)
        written = sum(usage.completion_tokens for usage in self.usage)
        notice = self._shown.text if self._for_a_program() else ""
        return Answer(
            reply=self.reply,
            conversation_id=self.caller.conversation_id,
            calls=self.calls,
            pending_action=pending,
            finish_reason="tool_calls" if handed else self.finish,
            notice=notice or None,
            cut=list(self._cut.values()),
            unsent=sorted({name for usage in self.usage for name in usage.unsent}),
            handed=to_send,
            to_store=self._to_store(to_store),
            usage=Tokens(
                prompt_tokens=read, completion_tokens=written, total_tokens=read + written
            ),
        )

    def _to_store(self, calls: list[ToolCall]) -> AssistantMessage:
        return AssistantMessage(
            self.masked_reply,
            tool_calls=tuple(calls),
            stored=True,
            untrusted=self.ledger.seen_untrusted,
        )

    def record(self, message_hash: str, failure: str | None) -> Record:
        """The turn's audit record."""
        changed = [str(row) for result in self.results for row in result.changed]
        details = {
            "message_hash": message_hash,
            "tool_calls": [call.tool for call in self.calls],
            "write_executed": any(result.wrote for result in self.results),
            "affected_resource": next(iter(changed), None),
            "decisions": [call.decision_id for call in self.calls],
            "usage": [
                [usage.model, usage.prompt_tokens, usage.completion_tokens] for usage in self.usage
            ],
            "reason": failure,
        }
        resource = ("chatbot_session", self.caller.conversation_id)
        outcome = "failed" if failure else "allowed"
        return self.caller.record("chatbot.query", resource, details, outcome)

    def _for_a_program(self) -> FilteredText | None:
        """The reply that takes the place of the prose. SDKs parse any text beside calls too."""
        if self.wants_json and self.handed:
            return FilteredText(text="", masked="")
        return self._json

    def _guarded(self, prose: FilteredText) -> FilteredText:
        addresses = self.ledger.addresses
        return FilteredText(
            text=guarded(prose.text, addresses), masked=guarded(prose.masked, addresses)
        )

    async def _record_releases(self, shown: FilteredText) -> None:
        if shown.released:
            values = ((kept.secret, kept.released_by or "") for kept in shown.released)
            await self._trail.record(*of_releases(self.caller, values))

    def _quoted_row_types(self, result: CallResult) -> list[RowType]:
        """The types of the rows that a preview, a receipt or a refusal names."""
        row_types = []
        if result.wrote or not result.data:
            row_types = [row.type for row in result.rows.values()]
        if result.refusal and result.refusal.candidates:
            pack = self.caller.policy.pack
            refs = pack.tools_by_name[result.name].refs.values()
            row_types += [pack.rows_by_model[ref.model] for ref in refs]
        return row_types
