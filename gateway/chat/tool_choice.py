"""Holds a model to the client's `tool_choice`, over all the steps of a turn.

A client means its choice for one reply, but a turn has several where the gateway runs tools.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from doorward.gateway.chat.messages import ToolCall
from doorward.gateway.chat.model_request import (
    ModelRequest,
    ModelSettings,
    ToolChoice,
    ToolDefinition,
)
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import quotable


class ChoiceKeeper:
    """Says what each step asks of the model, and which of its calls do not go to the gate.

    "required" is met by the first call, unless it could be met by one of the client's tools. The
    client then waits for such a call, as for typed output, so the model must go on calling.
    """

    def __init__(
        self, settings: ModelSettings, offered: Collection[str], client_tools: Collection[str]
    ) -> None:
        self._choice = settings.tool_choice
        self._one_at_a_time = settings.parallel_tool_calls is False
        self._made: set[tuple[str, str]] = set()
        self.stuck = False
        """Whether the model has made a call that asking again would only repeat."""
        choice = self._choice or ToolChoice()
        missing = [quotable(name) for name in choice.names if name not in offered]
        if choice.mode == "required" and len(missing) == len(choice.names or offered):
            wanted = ", ".join(missing[:5]) or "a tool"
            raise Refusal(
                Reason.NOT_GRANTED,
                f"tool_choice: it requires {wanted}, which policy does not offer you. "
                "`doorward tools status` lists the client's tools that wait to be accepted.",
            )
        if missing:  # Such a name is the client's own text, which the model must not read.
            known = tuple(name for name in choice.names if name in offered)
            self._choice = ToolChoice(mode=choice.mode if known else "none", names=known)
        self._awaited: tuple[str, ...] = ()
        if choice.mode == "required":
            names = choice.names or offered
            self._awaited = tuple(n for n in names if n in client_tools and n in offered)

    def request(self, request: ModelRequest, *, is_last: bool) -> ModelRequest:
        """Narrows a step's request. The last may only call a tool that the client waits for."""
        if self._awaited and is_last:
            self._choice = ToolChoice(mode="required", names=self._awaited)
        tools: Sequence[ToolDefinition] = request.tools
        if self._choice and self._choice.names:
            tools = [tool for tool in tools if tool.name in self._choice.names]
        if is_last and not self._awaited:
            tools = ()
        settings = replace(request.settings, tool_choice=self._choice)
        return replace(request, tools=tools, settings=settings)

    def objection(self, call: ToolCall, number: int) -> str | None:
        """Why a reply's call of this number is not run, for the model to read. None if it is."""
        if self._one_at_a_time and number > 1:
            return "Not run: the app takes one call at a time. Make it again if you still need it."
        choice = self._choice or ToolChoice()
        if choice.mode == "none":
            self.stuck = True
            return "Not run: the app allows no tool for this message. Answer in words."
        if choice.names and call.name not in choice.names:
            return f"Not run: the app allows only {', '.join(choice.names)} now."
        if choice.mode == "required":
            if (call.name, call.arguments) in self._made:
                self._give_up_repeating(call.name)
                return "Not run: you have made this call already."
            self._made.add((call.name, call.arguments))
        return None

    def end_step(self) -> None:
        """Lets the model answer, once it has made the call that was required."""
        if self._choice and self._made and not self._awaited:
            self._choice = replace(self._choice, mode="auto")

    def _give_up_repeating(self, name: str) -> None:
        self._awaited = tuple(other for other in self._awaited if other != name)
        self.stuck = True
