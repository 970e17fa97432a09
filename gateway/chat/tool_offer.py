"""Which of a caller's tools a model is sent in full, and the search that brings it the others.

This narrows what is offered, never what is allowed: the gate judges every call by policy alone.
"""

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import Any

from doorward.gateway.chat.context_window import bytes_within, definition_tokens
from doorward.gateway.chat.messages import UserMessage
from doorward.gateway.chat.model_request import ToolDefinition
from doorward.gateway.chat.question import ClientStep, Question
from doorward.gateway.chat.tool_definitions import cost, definition
from doorward.gateway.chat.tool_search import ToolIndex
from doorward.gateway.gate.memo import Memo
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.strict_json import parse_object
from doorward.gateway.policy.catalog.builtin_tools import ENDINGS
from doorward.gateway.policy.catalog.external_tool import has_no_effect
from doorward.tools import Tool

MAX_TOOLS = 128
"""The most tools that OpenAI and Groq take in one request."""
_BEST = 5
"""How many of the best matches a search loads."""
_MOST_FOUND = 16
"""How many tools stay loaded from a turn's searches."""
_SHARE_FOR_ALL_NAMES = 0.7
_SHARE_FOR_SOME_NAMES = 0.15
_SEARCH = "find_tools"
_SEARCH_DESCRIPTION = "Load more tools. Use it before you say that you cannot do something."
_SEARCH_PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "Tool names, or English keywords"}},
    "required": ["query"],
}


class _Candidates:
    """What every offer from one list of tools needs to know of them."""

    def __init__(self, tools: Sequence[Tool[Any, Any]]) -> None:
        self._tools = tools
        self.definitions = {tool.name: definition(tool) for tool in tools}
        self.costs = {tool.name: cost(tool) for tool in tools}
        self.total_cost = sum(self.costs.values())
        self.name_bytes = {tool.name: len(tool.name + ", ") for tool in tools}
        self.total_name_bytes = sum(self.name_bytes.values())
        self.endings = [tool.name for tool in tools if _ends_turn(tool)]

    @cached_property
    def index(self) -> ToolIndex:
        return ToolIndex(self._tools)


@lru_cache(64)
def _candidates(tools: tuple[Tool[Any, Any], ...]) -> _Candidates:
    return _Candidates(tools)


class ToolOffer:
    """The tools that one turn sends. Equal conversations get equal offers, in the same order."""

    def __init__(
        self,
        tools: Sequence[Tool[Any, Any]],
        question: Question,
        budget: int,
        memo: Memo,
        taken_names: Collection[str] = (),
    ) -> None:
        """`budget` is in tokens. The search's name is none of `taken_names`."""
        self._candidates = _candidates(tuple(tools))
        self._definitions = self._candidates.definitions
        self._memo = memo
        self._found: list[str] = []
        self.search_name: str | None = None
        """It is None if all tools are sent."""
        if len(tools) <= MAX_TOOLS and self._candidates.total_cost <= budget:
            self._opening = list(self._definitions.values())
            return

        self._index = self._candidates.index
        self.search_name = _free_name({*taken_names, *self._definitions})
        share = _SHARE_FOR_ALL_NAMES
        if self._candidates.total_name_bytes > bytes_within(int(budget * share)):
            share = _SHARE_FOR_SOME_NAMES
        self._names_room = bytes_within(int(budget * share))
        self._room = budget - definition_tokens(self._search([]))
        ranking, likeliest = self._ranking(question)
        wanted = [*likeliest[:1], *self._always_offered(question), *likeliest]
        offered = set(list(dict.fromkeys(wanted))[: MAX_TOOLS - 1 - _MOST_FOUND])
        self._opening = [tool for name, tool in self._definitions.items() if name in offered]
        self._opening.append(self._search([name for name in ranking if name not in offered]))

    @property
    def definitions(self) -> list[ToolDefinition]:
        """Tools that were loaded during the turn come last, so that the others keep their place."""
        return [*self._opening, *(self._definitions[name] for name in self._found)]

    def find(self, arguments: str) -> dict[str, Any]:
        """Answers a call of the search, and loads what it finds."""
        try:
            query = " ".join(map(str, parse_object(arguments).values()))
        except Refusal:
            query = arguments
        named = self._index.named(query)[:_MOST_FOUND]
        names = named
        if len(named) < len(query.split()):
            names = self._index.search(query)[: max(_BEST, len(named))]
        if not names:
            return {"tools": [], "message": "No tool matches. Try other words."}
        self.load(*names)
        return {"tools": names, "message": "You can now call these."}

    def load(self, *names: str) -> None:
        """Offers these tools in full from now on. A name that the caller lacks is passed over."""
        opening = {tool.name for tool in self._opening}
        new = [name for name in names if name in self._definitions and name not in opening]
        found = list(dict.fromkeys([*self._found, *new]))
        stale = [name for name in found if name not in new][: max(0, len(found) - _MOST_FOUND)]
        self._found = [name for name in found if name not in stale]

    def _ranking(self, question: Question) -> tuple[list[str], list[str]]:
        """All names, the likeliest first, and those of them that fit the budget.

        Any change of tools empties a provider's prompt cache. So the first message sets the
        ranking, and a later one changes it only if one of its best matches is not on offer.
        """
        earlier = [entry.text for entry in question.history if isinstance(entry, UserMessage)]
        first, *later = [*earlier, question.text]
        matches = self._matches(first)
        ranking = _joined(matches, self._index.fallback(first))
        offered = self._within_budget(ranking)
        recent = matches[:_BEST]
        for text in later:
            matches = self._best_matches(text)
            if not set(matches[:3]).issubset(offered):
                # The tools of the last messages stay, for a follow-up with few words of its own.
                ranking = _joined(matches[:2], recent[:2], matches, recent, ranking)
                offered = self._within_budget(ranking)
            if matches:
                recent = _joined(matches[:1], recent[:1], matches[:_BEST], recent)[: 2 * _BEST]
        return ranking, offered

    def _matches(self, text: str) -> Sequence[str]:
        """Each later turn of the conversation asks for these again, so a short list is kept."""
        question = f"{self._index.id} all"
        matches = self._memo.get(question, text)
        if matches is None:
            matches = tuple(self._index.search(text))
            if len(matches) <= MAX_TOOLS:
                self._memo.put(question, text, matches)
        return matches

    def _best_matches(self, text: str) -> Sequence[str]:
        """Of a later message, only the best matches count, and are kept."""
        best = self._memo.get(self._index.id, text)
        if best is None:
            best = tuple(self._index.search(text)[: 2 * _BEST])
            self._memo.put(self._index.id, text, best)
        return best

    def _within_budget(self, ranking: Sequence[str]) -> list[str]:
        """The first tools that fit beside the search. The very first is taken at any size."""
        room = self._room
        other_names = self._candidates.total_name_bytes
        for taken, name in enumerate(ranking):
            room -= self._candidates.costs[name]
            other_names -= self._candidates.name_bytes[name]
            if taken and bytes_within(room) < min(other_names, self._names_room):
                return list(ranking[:taken])
        return list(ranking)

    def _always_offered(self, question: Question) -> list[str]:
        """Tools that the client asks for, that end a turn, or that were called, latest first."""
        choice = question.settings.tool_choice
        called = list(question.called_tools)
        for entry in (*question.history, *question.client_steps):
            if isinstance(entry, ClientStep):
                called += [ran.name for ran in entry.results]
        names = [*(choice.names if choice else ()), *self._candidates.endings, *reversed(called)]
        return [name for name in names if name in self._definitions]

    def _search(self, others: Sequence[str]) -> ToolDefinition:
        """The search's definition. It names the other tools, or as many as fit."""
        room = self._names_room
        named = []
        for name in others:
            room -= self._candidates.name_bytes[name]
            if room < 0:
                break
            named.append(name)
        description = f"{_SEARCH_DESCRIPTION} Not loaded: {', '.join(sorted(named))}"
        if len(named) < len(others):
            description += f", and {len(others) - len(named)} more"
        return ToolDefinition(
            name=self.search_name or _SEARCH, description=description, parameters=_SEARCH_PARAMETERS
        )


def _ends_turn(tool: Tool[Any, Any]) -> bool:
    """Whether it takes typed output, hands the conversation over, or turns to a person."""
    return tool in ENDINGS or has_no_effect(tool)


def _free_name(taken: Collection[str]) -> str:
    names = (_SEARCH if number == 1 else f"{_SEARCH}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _joined(*lists: Sequence[str]) -> list[str]:
    """The names of all lists, each where it first stands."""
    return list(dict.fromkeys(chain(*lists)))
