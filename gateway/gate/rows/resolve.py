"""Resolves a reference to a row ("#12", a name, an address) to one row that the caller may read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

from pydantic_core import to_jsonable_python
from sqlalchemy import ColumnElement, Select, String, cast, func, literal, select

from doorward.gateway.gate.rows.scope import Row, RowScope
from doorward.gateway.gate.rows.words import (
    accented_words,
    fold_text,
    may_contain,
    without_inner_marks,
    words,
)
from doorward.gateway.gate.text.money import DOLLARS
from doorward.gateway.gate.text.wording import Wording
from doorward.gateway.infra.errors import Candidate, Reason, Refusal, conflict
from doorward.tools import Id, Pack, RefersTo, RowType

_FILLER = frozenset({"a", "an", "at", "for", "from", "in", "my", "of", "on", "the", "to", "with"})
_LETTER_A = re.compile(r"\S\s+A\b|\d\W*[aA]\b|\b[aA]\W*$")  # As in "12 A St" or "unit a".
_STATE = re.compile(r"(?<=,) ?[A-Z]{2}\b| [A-Z]{2}(?= \d{5}\b)")  # As in a postal address.
_MAX_WORDS = 12
_BATCH = 200
NO_SUCH_ROW = "nothing in scope matches"
"""The recorded cause of a name that finds no row at all."""
_MAX_CANDIDATES = 8


@dataclass(frozen=True)
class _Match:
    """A row that a reference may mean. `text` joins all the columns that it can be named by."""

    id: Id
    label: str
    text: str
    preferred: bool
    external_id: str


class _Rank(NamedTuple):
    """How well a row fits a name. An earlier field outweighs the later ones."""

    has_the_accents: bool
    preferred: bool
    label_is_whole: bool
    label_is_as_spelled: bool


class _SearchName:
    """The words by which a caller named a row, which candidate rows are ranked against."""

    def __init__(self, text: str, noun: str, synonyms: Mapping[str, str]) -> None:
        self._synonyms = {fold_text(word): fold_text(meaning) for word, meaning in synonyms.items()}
        self._all_words = self._words(text)
        self._spelled = accented_words(text)
        self._accented = {word for word in self._spelled if fold_text(word) != word}
        filler = _FILLER - {"a"} if _LETTER_A.search(text) else _FILLER
        self._significant = self._all_words - filler
        self.wanted = self._significant - self._words(noun) or self._significant

    def spellings(self) -> list[set[str]]:
        """Each wanted word, with its synonyms."""
        return [
            {word, *(other for other, meaning in self._synonyms.items() if meaning == word)}
            for word in sorted(self.wanted)
        ]

    def is_within(self, text: str) -> bool:
        """Whether the text has every word of the name, apart from filler such as "the"."""
        return self._significant <= self._words(f"{text} {without_inner_marks(text)}")

    def rank(self, match: _Match) -> _Rank | None:
        """How well the row fits, or None if its text lacks one of the wanted words."""
        missing = self.wanted - self._words(match.text)
        if missing and not missing <= self._words(without_inner_marks(match.text)):
            return None
        label = match.label
        whole = (
            self._words(label) <= self._all_words
            or self._words(without_inner_marks(label)) <= self._all_words
        )
        return _Rank(
            has_the_accents=not self._accented or self._accented <= accented_words(match.text),
            preferred=match.preferred,
            label_is_whole=whole,
            label_is_as_spelled=whole and self._is_spelled_alike(label),
        )

    def _is_spelled_alike(self, label: str) -> bool:
        """Whether the label has the name's accents and inner marks. Synonyms are not compared."""
        return all(
            word in self._spelled
            for word in accented_words(label)
            if fold_text(word) not in self._synonyms
            and fold_text(word) not in self._synonyms.values()
        )

    def _words(self, text: str) -> set[str]:
        return {self._synonyms.get(word, word) for word in words(text)}


async def resolve(
    scope: RowScope, pack: Pack, argument: str, ref: RefersTo, given: int | str
) -> tuple[Row, str]:
    """Returns the row that an argument names, and its label.

    The argument is tried as a primary key and an external id, and then as a name. Raises a
    `Refusal` if no readable row matches, or if several do. An unreadable row is reported as a
    missing one.
    """
    row = pack.rows_by_model[ref.model]
    reference = str(given).strip()
    hash_id = _hash_id(reference)
    text = hash_id[1] if hash_id else reference
    key = as_key(row, text)

    matches = []
    if key is not None:
        matches += await _find(scope, row, ref, Row(row, key).is_in(row.table))
    is_explicit_id = hash_id is not None or isinstance(given, int)
    if row.external_id and not (matches and is_explicit_id):
        found = await _find(scope, row, ref, row.table.c[row.external_id] == text)
        matches += [match for match in found if match not in matches]
    # A number is never searched as a word, or an unreadable row's id could resolve to another row.
    if not matches and not hash_id and not text.lstrip("-").isdecimal():
        for search_text in _search_texts(text):
            name = _SearchName(search_text, row.noun, pack.synonyms)
            matches = await _search(scope, row, ref, name)
            if matches:
                break

    if not matches:
        cause = await _cause_for_audit(scope, row, key)
        raise Refusal(Reason.NOT_FOUND, f"No such {row.noun} ({argument}).", cause=cause)
    first = matches[0]
    words_fit = not hash_id or _words_fit(reference.replace(hash_id[0], " "), first, row, pack)
    if words_fit and len(matches) == 1:
        return Row(row, first.id, first.external_id), first.label

    candidates = [await _candidate(scope, row, match) for match in matches[:_MAX_CANDIDATES]]
    if not words_fit:
        message = f"{argument} has an id and words that do not go together. Is it this {row.noun}?"
        raise conflict(message, Reason.AMBIGUOUS, candidates)
    message = f"{argument} matches more than one {row.noun}. Say which."
    raise Refusal(Reason.AMBIGUOUS, message, candidates=candidates)


def _hash_id(reference: str) -> re.Match[str] | None:
    """Finds an id written as "#12". After another number, as in an address, that is a flat."""
    found = re.search(r"#\s*([\w-]+)", reference)
    if found and not re.search(r"\d", reference[: found.start()]):
        return found
    return None


async def _candidate(scope: RowScope, row: RowType, match: _Match) -> Candidate:
    json_id = match.id if isinstance(match.id, int) else str(match.id)
    candidate = Candidate(id=json_id, label=match.label)
    if row.details:
        query = select(*row.details).where(Row(row, match.id).is_in(row.table))
        details = dict((await scope.db.execute(query)).mappings().first() or {})
        wording = Wording(scope.principal.timezone)
        candidate.detail = wording.value("", to_jsonable_python(details), DOLLARS) or None
    return candidate


def _search_texts(text: str) -> Iterator[str]:
    """Yields the text, and then the looser forms to try if it matches nothing."""
    yield text
    without_state = _STATE.sub("", text)
    if without_state != text:
        yield without_state
    without_marks = without_inner_marks(without_state)
    if without_marks != fold_text(without_state):
        yield without_marks


def _words_fit(text: str, match: _Match, row: RowType, pack: Pack) -> bool:
    """Whether the words beside an id, as in "Ann Lee #12", describe the row with that id."""
    name = _SearchName(text, row.noun, pack.synonyms)
    return name.is_within(f"{match.text} {row.noun} id no number")


def as_key(row: RowType, text: str) -> Id | None:
    """The text as a value of the row type's primary key, or None if it cannot be one."""
    kind = row.key.type.python_type
    if kind is int:
        return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
    try:
        return UUID(text) if kind is UUID else text
    except ValueError:
        return None


async def _cause_for_audit(scope: RowScope, row: RowType, key: Id | None) -> str:
    """Says whether the row is missing or unreadable, which the caller must not be told."""
    verdict = None if key is None else await scope.judge("read", Row(row, key))
    if key is None or verdict is None:
        return NO_SUCH_ROW
    return f"{Row(row, key)} is unreadable: {verdict.rule or 'no rule allows it'}"


async def _search(scope: RowScope, row: RowType, ref: RefersTo, name: _SearchName) -> list[_Match]:
    """Returns the newest of the rows that fit the name best. It ranks rows a batch at a time."""
    if not 0 < len(name.wanted) <= _MAX_WORDS:
        return []
    dialect = scope.db.get_bind().dialect.name
    query = _match_query(row, ref).where(
        may_contain(_searchable_text(row), name.spellings(), dialect)
    )
    best: dict[Id, _Match] = {}
    best_rank: _Rank | None = None
    found = await scope.db.stream(query, execution_options={"yield_per": _BATCH})
    try:
        async for batch in found.partitions():
            for match in (_to_match(row, one) for one in batch):
                rank = name.rank(match)
                if rank is None or (best_rank and rank < best_rank):
                    continue
                if rank != best_rank:
                    best.clear()
                    best_rank = rank
                if len(best) < _MAX_CANDIDATES:
                    best[match.id] = match
    finally:
        await found.close()
    return list(best.values())


@lru_cache(1024)
def _searchable_text(row: RowType) -> ColumnElement[str]:
    joined: ColumnElement[str] = literal("")
    for column in _names_query(row).selected_columns.values()[1:]:
        joined = joined + " " + func.coalesce(cast(column, String), "")
    return joined


def _names_query(row: RowType) -> Any:
    return select(row.key) if row.names is None else row.names


@lru_cache(1024)
def _match_query(row: RowType, ref: RefersTo) -> Select[*tuple[Any, ...]]:
    """A query for the fields of each row's `_Match`, with the newest row first."""
    names = _names_query(row)
    columns: Sequence[ColumnElement[Any]] = [
        *names.selected_columns.values()[:2],
        _searchable_text(row),
    ]
    query: Select[*tuple[Any, ...]] = (
        names.with_only_columns(*columns, maintain_column_froms=True)
        .add_columns(literal(True) if ref.prefer is None else ref.prefer)
        .add_columns(row.table.c[row.external_id] if row.external_id else literal(""))
        .order_by(None)
        .order_by(row.key.desc())
    )
    return query


def _to_match(row: RowType, found: Sequence[Any]) -> _Match:
    key, label, text, preferred, external_id = found
    return _Match(
        id=key,
        label=label or f"{row.noun} #{key}",
        text=text,
        preferred=bool(preferred),
        external_id=str(external_id or ""),
    )


async def _find(
    scope: RowScope, row: RowType, ref: RefersTo, condition: ColumnElement[bool]
) -> list[_Match]:
    found = await scope.db.execute(_match_query(row, ref).where(condition).limit(_BATCH))
    return list({one[0]: _to_match(row, one) for one in found}.values())
