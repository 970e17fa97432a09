"""Finds the way from a page to the next one, as arguments of the same tool.

A cursor often holds the id of the page's last row. If rows were hidden, the cursor is therefore
sealed for its user and tool, and opened again when the call is sent. So is one that masking would
spoil.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from cryptography.exceptions import InvalidTag

from doorward.gateway.backends.external.responses import Answer
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.fixed_arguments import types_of, without_arguments
from doorward.gateway.policy.files.fields import normalize_name

_SEALED = re.compile(r"sealed-([a-p]{32,})")
# A sealed cursor has no digits, so that no part of it is masked as a protected number.
_TO_LETTERS = str.maketrans("0123456789ABCDEF", "abcdefghijklmnop")
_FROM_LETTERS = str.maketrans("abcdefghijklmnop", "0123456789ABCDEF")
_NEXT = re.compile(r"(odata)?next(page)?(url|uri|link|href|cursor|token|offset)?|endcursor")
_CURSOR = re.compile(r"(start|next|page)?cursor|(next|page|nextpage|continuation)token|after")
_POSITION = re.compile(
    r"page(number|no|size)?|perpage|limit|offset|start(at|index)?|skip|top|size|count|maxresults"
)
_NO_WAY = "There are more rows, but this tool's arguments cannot reach them. Narrow the search."


@dataclass(frozen=True, kw_only=True)
class Pager:
    keys: Keys
    caller: Caller
    tool: OutsideTool

    def opened(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments, with each sealed cursor as the service gave it."""
        return {name: self._open(value) for name, value in arguments.items()}

    def next_page(
        self, arguments: Mapping[str, Any], answer: Answer, shown: Any
    ) -> dict[str, Any] | str | None:
        """The arguments for the next page, or why there are none. None on the last page.

        `shown` is what row rules left of the answer. If that is all, the model reads its cursor.
        """
        if answer.next_link is None and shown is answer.data:
            return None
        given = self._given_by_service(arguments, answer, shown)
        if given is None:
            return None
        changes = {name: value for name, value in given.items() if value != arguments.get(name)}
        rows = self._rows(answer.data) or []
        visible = self._rows(shown) or []
        hides_rows = len(visible) < len(rows) or (not self.tool.rows and shown != answer.data)
        if hides_rows or Masker(self.caller.policy.fields).data(changes) != changes:
            for name, value in changes.items():
                changes[name] = self._hiding(name, value, rows, visible)
        if not changes or None in changes.values():
            return _NO_WAY
        known = {name: value for name, value in arguments.items() if name in self._schemas}
        return known | changes

    @cached_property
    def _schemas(self) -> dict[str, Any]:
        """The schema of each argument that a caller can give."""
        fixed = [argument.name for argument in self.tool.fixed]
        return dict(without_arguments(self.tool.pin.input_schema, fixed).get("properties", {}))

    def _rows(self, data: Any) -> list[Any] | None:
        """The page's rows: where policy declares them, or else in its first list."""
        if self.tool.rows:
            for key in self.tool.rows.at:
                data = data[key]
        elif isinstance(data, dict):
            data = next((value for value in data.values() if isinstance(value, list)), None)
        return data if isinstance(data, list) else None

    def _given_by_service(
        self, arguments: Mapping[str, Any], answer: Answer, shown: Any
    ) -> dict[str, Any] | None:
        """The arguments that the service names for its next page.

        None if it has no more, or if `shown` has kept the cursor.
        """
        if answer.next_link:
            return self._from_link(answer.next_link)
        at = self.tool.rows.at if self.tool.rows else ()
        rows = self._rows(answer.data)
        if rows is None or rows is answer.data:
            return None
        fields = dict(_beside_rows(answer.data, at))
        has_more = fields.get("hasmore", fields.get("hasnextpage"))
        if has_more is False:
            return None
        for name, value in fields.items():
            if value and type(value) in (str, int) and _NEXT.fullmatch(name):
                is_kept = (name, value) in _beside_rows(shown, at) and "?" not in str(value)
                return None if is_kept else self._from_field(str(value))
        if has_more is not True:
            return None
        return self._from_edge_row(arguments, rows)

    def _from_link(self, link: str) -> dict[str, Any]:
        """Only the link's query is read, and only the tool's own arguments in it."""
        pairs = parse_qsl(link.partition("?")[2].partition("#")[0])
        values = {name: self._typed(name, text) for name, text in pairs if name in self._schemas}
        return {name: value for name, value in values.items() if value is not None}

    def _from_field(self, text: str) -> dict[str, Any]:
        if "?" in text:
            return self._from_link(text)
        for pattern in (_CURSOR, re.compile("page|offset")):
            for name in self._schemas:
                if pattern.fullmatch(normalize_name(name)):
                    return {name: self._typed(name, text)}
        return {}

    def _from_edge_row(self, arguments: Mapping[str, Any], rows: list[Any]) -> dict[str, Any]:
        """As Stripe pages: on from the last row's id, or back from the first one's."""
        if arguments.get("ending_before"):
            return {"ending_before": _id_of(rows[:1])}
        names = [name for name in ("starting_after", "after", "after_id") if name in self._schemas]
        return {name: _id_of(rows[-1:]) for name in names[:1]}

    def _typed(self, name: str, text: str) -> Any:
        """A query's text as its argument's type. None for a type that no paging argument has."""
        types = types_of(self._schemas[name])
        if types & {"integer", "number"} and re.fullmatch("[0-9]{1,18}", text):
            return int(text)
        return text if not types or "string" in types else None

    def _hiding(self, name: str, value: Any, rows: list[Any], visible: list[Any]) -> Any:
        """The value in a form that tells nothing of a hidden row. None if there is no such form."""
        schema = self._schemas[name]
        is_a_position = _POSITION.fullmatch(normalize_name(name)) and str(value).isdecimal()
        if value is None or is_a_position or "enum" in schema:
            return value
        if not isinstance(value, str):  # A number cannot be sealed.
            if value == _id_of(rows[-1:]):  # The next page then starts with this one's hidden end.
                return _id_of(visible[-1:])
            others = (row for row in rows if isinstance(row, dict) and row not in visible[-1:])
            return None if any(value in row.values() for row in others) else value
        encrypted = self.keys.cursors.encrypt(value.encode(), self._bound_to)
        sealed = "sealed-" + base64.b16encode(encrypted).decode().translate(_TO_LETTERS)
        if schema.keys() & {"pattern", "format"}:
            return None
        return sealed if len(sealed) <= schema.get("maxLength", len(sealed)) else None

    def _open(self, value: Any) -> Any:
        sealed = _SEALED.fullmatch(value) if isinstance(value, str) else None
        if sealed is None:
            return value
        with suppress(InvalidTag, ValueError):
            encrypted = base64.b16decode(sealed[1].translate(_FROM_LETTERS))
            return self.keys.cursors.decrypt(encrypted, self._bound_to).decode()
        message = "That cursor is not one that this tool gave you. Start from the first page."
        raise Refusal(Reason.INVALID, message)

    @property
    def _bound_to(self) -> list[bytes]:
        return [self.tool.name.encode(), str(self.caller.owner).encode()]


def _beside_rows(page: Mapping[str, Any], at: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The plain fields around a page's rows, also within objects such as `meta` and `links`."""
    for key, value in page.items():
        if isinstance(value, dict) and [key] != list(at):
            inner = _beside_rows(value, at[1:] if key in at[:1] else ())
            prefix = "next" if key == "next" else ""
            yield from ((prefix + name, item) for name, item in inner)
        elif not isinstance(value, dict | list):
            yield normalize_name(key), value


def _id_of(rows: list[Any]) -> Any:
    return next((row.get("id") for row in rows if isinstance(row, dict)), None)
