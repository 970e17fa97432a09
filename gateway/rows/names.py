"""Resolving what people say ("#12", a name, an address) to one row in scope."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, String, cast, func, literal, or_, select

from doorward.gateway.refusals import Candidate, Reason, Refusal
from doorward.gateway.rows.scope import Row, Scope
from doorward.tools import Id, Pack, RefersTo, RowType

_FILLER = frozenset({"a", "an", "at", "for", "from", "in", "my", "of", "on", "the", "to", "with"})
_STATE = re.compile(r"(?<=,) ?[A-Z]{2}\b| [A-Z]{2}(?= \d{5}\b)")  # As in a postal address.
_MAX_WORDS = 12
_MAX_MATCHES = 200
_MAX_CANDIDATES = 8


@dataclass(frozen=True)
class _Match:
    id: Id
    label: str
    text: str
    preferred: bool


async def resolve(
    scope: Scope, pack: Pack, argument: str, ref: RefersTo, given: int | str
) -> tuple[Row, str]:
    """The row that an argument names, and its label."""
    row = pack.rows_by_model[ref.model]
    text = said = str(given).strip()
    tagged = re.search(r"#\s*([\w-]+)", text)
    # "#12" after an address is a flat, so it is an id only if no other number comes before it.
    if tagged and not re.search(r"\d", text[: tagged.start()]):
        text = tagged[1]
    else:
        tagged = None
    key = as_key(row, text)

    matches = []
    if key is not None:
        matches += await _find(scope, row, ref, Row(row, key).is_in(row.table))
    if row.external_id and not (matches and (tagged or isinstance(given, int))):
        found = await _find(scope, row, ref, row.table.c[row.external_id] == text)
        matches += [match for match in found if match not in matches]
    # A number is an id. Were it also a word, an unreadable row's id could land on another row.
    if not matches and not tagged and not text.lstrip("-").isdecimal():
        matches = await _search(scope, row, ref, text, pack.synonyms)
        if not matches and (shorter := _STATE.sub("", text)) != text:
            matches = await _search(scope, row, ref, shorter, pack.synonyms)

    message = f"{argument} matches more than one {row.noun}. Say which."
    if tagged and matches and not _fits(said.replace(tagged[0], " "), matches[0], row, pack):
        message = f"{argument} has an id and words that do not go together. Is it this {row.noun}?"
    elif len(matches) == 1:
        return Row(row, matches[0].id), matches[0].label
    if matches:
        candidates = [
            Candidate(
                id=match.id if isinstance(match.id, int) else str(match.id), label=match.label
            )
            for match in matches[:_MAX_CANDIDATES]
        ]
        raise Refusal(Reason.AMBIGUOUS, message, candidates=candidates)
    cause = await _true_cause(scope, row, key)
    raise Refusal(Reason.NOT_FOUND, f"No such {row.noun} ({argument}).", cause=cause)


def _words(text: str, synonyms: Mapping[str, str]) -> set[str]:
    found = re.findall(r"[^\W_]+", re.sub(r"['\u2019]s\b", "", text.lower()))
    return {synonyms.get(word, word) for word in found}


def _fits(said: str, match: _Match, row: RowType, pack: Pack) -> bool:
    known = _words(f"{match.text} {row.noun} id no number", pack.synonyms)
    return _words(said, pack.synonyms) <= known | _FILLER


def as_key(row: RowType, text: str) -> Id | None:
    kind = row.key.type.python_type
    if kind is int:
        return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
    try:
        return UUID(text) if kind is UUID else text
    except ValueError:
        return None


async def _true_cause(scope: Scope, row: RowType, key: Id | None) -> str:
    verdict = None if key is None else await scope.judge("read", Row(row, key))
    if key is None or verdict is None:
        return "nothing in scope matches"
    return f"{Row(row, key)} is unreadable: {verdict.rule or 'no rule allows it'}"


async def _search(
    scope: Scope, row: RowType, ref: RefersTo, text: str, synonyms: Mapping[str, str]
) -> list[_Match]:
    """Rows whose texts hold every word, whole. Open rows win, then a label that is all of it."""
    words = partial(_words, synonyms=synonyms)
    said = words(text)
    wanted = said - _FILLER - words(row.noun) or said - _FILLER
    if not 0 < len(wanted) <= _MAX_WORDS:
        return []
    texts = func.lower(_texts(row))
    conditions = [
        or_(*(texts.contains(w) for w in {word, *(k for k, v in synonyms.items() if v == word)}))
        for word in sorted(wanted)
        if word.isascii()  # SQLite lowers nothing else.
    ]
    found = await _find(scope, row, ref, *conditions)
    matches = [match for match in found if wanted <= words(match.text)]
    if len(found) == _MAX_MATCHES and len(matches) < 2:
        raise Refusal(Reason.AMBIGUOUS, f"That could name many a {row.noun}. Say more of its name.")
    matches = [match for match in matches if match.preferred] or matches
    return [match for match in matches if words(match.label) <= said] or matches


def _texts(row: RowType) -> ColumnElement[str]:
    joined: ColumnElement[str] = literal("")
    for column in _names(row).selected_columns.values()[1:]:
        joined = joined + " " + func.coalesce(cast(column, String), "")
    return joined


def _names(row: RowType) -> Any:
    return select(row.key) if row.names is None else row.names


async def _find(
    scope: Scope, row: RowType, ref: RefersTo, *conditions: ColumnElement[bool]
) -> list[_Match]:
    names = _names(row)
    columns: Sequence[ColumnElement[Any]] = [*names.selected_columns.values()[:2], _texts(row)]
    query = (
        names.with_only_columns(*columns, maintain_column_froms=True)
        .add_columns(literal(True) if ref.prefer is None else ref.prefer)
        .where(*conditions)
        .order_by(None)
        .order_by(row.key.desc())
        .limit(_MAX_MATCHES)
    )
    found = {
        key: _Match(key, label or f"{row.noun} #{key}", text, bool(preferred))
        for key, label, text, preferred in await scope.db.execute(query)
    }
    return list(found.values())
