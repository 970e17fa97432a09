"""Ranks tools by the words that they share with a text, with BM25. It calls no model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from doorward.gateway.chat.english import implied, is_question, related, stems
from doorward.gateway.chat.tool_definitions import cost, definition
from doorward.tools import Tool

_READ_AT_EACH_END = 1000
"""Of a longer text, only this many characters at each end are read."""
# What one occurrence of a word counts for, by where it stands.
_IN_NAME = 3.0
_IN_DESCRIPTION = 1.0
_IN_SCHEMA = 0.5
_RELATED = 0.7
"""What a word of similar meaning counts for, beside the word itself."""
_OTHER_KIND = 0.5
"""What a write counts for if the text is a question, and a read if it is not."""
_SATURATION = 1.2  # BM25's k1.
_LENGTH_EFFECT = 0.4  # BM25's b.
_NAME = re.compile(r"[\w-]+")


class ToolIndex:
    """The words of some tools: their names, descriptions, arguments and the fields of results."""

    def __init__(self, tools: Sequence[Tool[Any, Any]]) -> None:
        self.id = uuid4().hex
        """Names it in a memo. A client may attach other tools under the same names."""
        self._writes = {tool.name: tool.writes for tool in tools}
        self._by_cost = [tool.name for tool in sorted(tools, key=cost)]
        self._writes_last = sorted(self._by_cost, key=self._writes.__getitem__)
        self._names = {tool.name.lower(): tool.name for tool in tools}
        words = {tool.name: _words_of(tool) for tool in tools}
        lengths = {name: sum(counts.values()) for name, counts in words.items()}
        usual_length = sum(lengths.values()) / len(tools) or 1
        tools_with = Counter(word for counts in words.values() for word in counts)
        self._scores: dict[str, dict[str, float]] = defaultdict(dict)
        self._with_related: dict[str, Mapping[str, float]] = {}
        for name, counts in words.items():
            length = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * lengths[name] / usual_length
            for word, count in counts.items():
                rarity = math.log(1 + len(tools) / tools_with[word])
                self._scores[word][name] = rarity * count / (count + _SATURATION * length)

    def named(self, text: str) -> list[str]:
        """The tools whose exact names are in the text."""
        words = _NAME.findall(_ends(text).lower())
        return list(dict.fromkeys(self._names[word] for word in words if word in self._names))

    def search(self, text: str) -> list[str]:
        """The names of the tools that match at all, the best first."""
        text = _ends(text)
        totals = self._matches([*stems(text), *implied(text)])
        asks = is_question(text)
        for name in totals:
            if self._writes[name] == asks:
                totals[name] *= _OTHER_KIND
        ranked = sorted(totals, key=totals.__getitem__, reverse=True)
        return list(dict.fromkeys([*self.named(text), *ranked]))

    def fallback(self, text: str) -> list[str]:
        """All names, in the order to offer tools that match nothing: the cheap ones first."""
        return self._writes_last if is_question(text) else self._by_cost

    def _matches(self, words: Iterable[str]) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for word in dict.fromkeys(words):
            for name, score in self._scores_with_related(word).items():
                totals[name] += score
        return totals

    def _scores_with_related(self, word: str) -> Mapping[str, float]:
        """Each tool's best score for the word, or for one of similar meaning."""
        if word in self._with_related:
            return self._with_related[word]
        best = dict(self._scores.get(word, {}))
        for other in related(word):
            for name, score in self._scores.get(other, {}).items():
                best[name] = max(best.get(name, 0), score * _RELATED)
        if best:  # So it keeps only words of the tools and the thesaurus, never a user's own.
            self._with_related[word] = best
        return best


def _ends(text: str) -> str:
    if len(text) <= 2 * _READ_AT_EACH_END:
        return text
    return f"{text[:_READ_AT_EACH_END]} {text[-_READ_AT_EACH_END:]}"


@lru_cache(2048)
def _words_of(tool: Tool[Any, Any]) -> dict[str, float]:
    result: Any = tool.output
    schemas = [definition(tool).parameters, _result_schema(result)]
    counts: dict[str, float] = defaultdict(float)
    for word in stems(" ".join([tool.name, *tool.aliases])):
        counts[word] += _IN_NAME
    for word in stems(_ends(tool.description)):
        counts[word] += _IN_DESCRIPTION
    for word in dict.fromkeys(stems(_ends(" ".join(_texts_in(schemas))))):
        counts[word] += _IN_SCHEMA
    return counts


@lru_cache(2048)
def _result_schema(result: type[BaseModel]) -> Mapping[str, Any]:
    return result.model_json_schema(mode="serialization")


def _texts_in(schema: object) -> Iterator[str]:
    """The names of a schema's fields, their descriptions, and the values that they may have."""
    if isinstance(schema, list):
        for item in schema:
            yield from _texts_in(item)
    elif isinstance(schema, Mapping):
        for key, value in schema.items():
            if key in ("properties", "enum") and isinstance(value, (Mapping, list)):
                yield from (text for text in value if isinstance(text, str))
            elif key == "description" and isinstance(value, str):
                yield value
            yield from _texts_in(value)
