"""Masks a reply that a program will parse, so that JSON stays JSON.

It works on the text, value by value, so a reply that was cut off is masked as far as it goes.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from doorward.gateway.gate.masking.names import HIDDEN, PLACEHOLDER
from doorward.gateway.gate.masking.placeholders import Placeholders, PlaceholderValue
from doorward.gateway.gate.masking.reply import FilteredText, ReplyFilter
from doorward.gateway.gate.masking.values import Masker
from doorward.redaction.detectors.search import Detection, Found

_FENCED = re.compile(
    r"\s*+```(?:json)?\s*+(?P<json>[\[{].*?)(?:\n```\s*)?", re.DOTALL | re.IGNORECASE
)
_ESCAPE = re.compile(r"\\u(?P<code>[0-9a-fA-F]{4})|\\.")
_VALUE = re.compile(
    rf"""
      "(?P<inner>(?:[^"\\]++|\\(?!u[0-9a-fA-F]{{0,3}}\Z).)*+)(?:(?P<closed>")|.*)
    | (?P<bare>-?[0-9][0-9.eE+-]*+|{PLACEHOLDER.pattern})
    """,
    re.VERBOSE | re.DOTALL,
)
_STRUCTURE = re.compile(r"(?:[\s\[\]{}:,]++|true|false|null)*+(?:-|[a-z]{1,4})?")
_FRACTION_OR_EXPONENT = re.compile(
    r"-?[0-9]{1,40}(?=[.eE])(?:\.[0-9]{1,40})?(?:[eE][+-]?0*[0-9]{1,2})?"
)
_CONTEXT = 100


def plainly_written(reply: str) -> str:
    """The reply with no code fence around it, and no escape that could hide a digit or a letter."""

    def character(escape: re.Match[str]) -> str:
        decoded = chr(int(escape["code"], 16)) if escape["code"] else '"'
        return decoded if decoded.isprintable() and decoded not in '"\\' else escape[0]

    fenced = _FENCED.fullmatch(reply)
    return _ESCAPE.sub(character, fenced["json"] if fenced else reply)


def is_json(text: str) -> bool:
    """Whether the text has nothing but JSON's values and punctuation. It may be unfinished."""
    return bool(text) and _STRUCTURE.fullmatch(_VALUE.sub(" ", text)) is not None


def filter_json(
    text: str, masker: Masker, placeholders: Placeholders, guard: Callable[[str], str]
) -> FilteredText:
    """Filters each value as a reply is filtered, and puts each string through `guard`.

    A number that is masked becomes a string.
    """
    shown: list[str] = []
    masked: list[str] = []
    released: list[PlaceholderValue] = []
    position = 0
    in_digits = _with_findings(_VALUE.sub(_in_digits, text), masker.fields.detection)
    for value, (read, findings) in zip(_VALUE.finditer(text), in_digits, strict=True):
        between = text[position : value.start()]
        position = value.end()
        decoded = _decoded(read, findings, masker)
        if read["bare"] == decoded and not PLACEHOLDER.match(decoded):
            shown += [between, value[0]]
            masked += [between, value[0]]
            continue
        # The key tells whether a value that is filled in can be detected again without a label.
        key = text[max(0, value.start() - _CONTEXT) : value.start()] + '"'
        filtered = ReplyFilter(masker, placeholders, key=key).feed(decoded, last=True)
        shown += [between, _encoded(guard(filtered.text), value)]
        masked += [between, _encoded(guard(filtered.masked), value)]
        released += filtered.released
    rest = text[position:]
    return FilteredText(
        text="".join(shown) + rest, masked="".join(masked) + rest, released=tuple(released)
    )


def _in_digits(value: re.Match[str]) -> str:
    """A whole number such as 2.7483195e8 in the digits that detection knows. Others are kept."""
    if not _FRACTION_OR_EXPONENT.fullmatch(value[0]):
        return value[0]
    number = Decimal(value[0])
    if number == int(number) and abs(number) >= 1:
        return str(int(number))
    return value[0]


def _with_findings(text: str, detection: Detection) -> Iterator[tuple[re.Match[str], list[Found]]]:
    """Each value, with what detection finds in it when it reads the keys around it too."""
    ahead = list(detection.finditer(text))[::-1]
    for value in _VALUE.finditer(text):
        found = []
        while ahead and ahead[-1].start < value.end():
            found.append(ahead.pop())
        if found and found[-1].end > value.end():  # It goes on in the next value.
            ahead.append(found[-1])
        yield value, found


def _decoded(value: re.Match[str], findings: Sequence[Found], masker: Masker) -> str:
    """The value's text, with a mask for each finding."""
    if value["bare"]:
        return masker.finding(findings[0]) if findings else value["bare"]
    start, end = value.span("inner")
    written = ""
    for finding in findings:
        written += value.string[start : finding.start] + json.dumps(masker.finding(finding))[1:-1]
        start = finding.end
    try:
        return str(json.loads(f'"{written}{value.string[start:end]}"', strict=False))
    except ValueError:  # It has an escape that JSON lacks.
        return HIDDEN


def _encoded(string: str, value: re.Match[str]) -> str:
    """A string as JSON. It is left open if the value was."""
    written = json.dumps(string, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return written if value["bare"] or value["closed"] else written[:-1]
