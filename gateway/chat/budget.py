"""Fitting results and history into the model's context."""

import json
from collections.abc import Iterator
from typing import Any

_ADVICE = "Say that this is partial. For the rest, add filters or page with a smaller limit."


def tokens(text: str) -> int:
    """An estimate that errs high for prose and JSON, so it needs no provider's tokenizer."""
    return len(text.encode()) // 3 + 4


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def fit(result: dict[str, Any], budget: int) -> str:
    """A result as JSON within the budget. Its longest lists lose their ends, and it says so."""
    kept = _without_nulls(result)
    lengths: dict[str, int] = {}
    cuts: dict[str, str] = {}
    while tokens(text := compact(kept)) > budget:
        lists = [found for found in _lists(kept, "") if len(found[2]) > 1]
        if not lists:
            return compact({"left_out": "All of the result, which is too large. Ask for less."})
        path, owner, items = max(lists, key=lambda found: len(compact(found[2])))
        lengths.setdefault(path, len(items))
        del items[max(1, len(items) * 4 // 5) :]
        owner.pop("next_cursor", None)  # It would skip what was cut.
        cuts[path] = f"the last {lengths[path] - len(items)} of {lengths[path]} in {path}"
        kept["left_out"] = f"Too large, so left out: {'; '.join(cuts.values())}. {_ADVICE}"
    return text


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value


def _lists(value: Any, path: str) -> Iterator[tuple[str, dict[str, Any], list[Any]]]:
    for key, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, list):
            yield path + key, value, item
            for index, entry in enumerate(item):
                yield from _lists(entry, f"{path}{key}[{index}].")
        else:
            yield from _lists(item, f"{path}{key}.")
