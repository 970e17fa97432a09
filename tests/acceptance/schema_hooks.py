"""What schemathesis loads in `test_schema.py`: the hooks of `doorward fuzz`, and the refusals
that no JSON Schema could predict. Every other request that fits the schema must be accepted.
"""

import re

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData

import doorward.gateway.cli.fuzz.hooks  # noqa: F401

_UNSTATED = (
    # A time is free text in many spellings, and JSON Schema has no bounds for a date.
    r"\w+: (give a time such as|the year must be from) .*",
    # JSON Schema cannot compare two fields, and its white space is not Python's.
    r"message and content differ: .*",
    r"message: it is missing or blank",
    r"value: with its topic, it must be under .*",
    # Nor can it speak of the last item of a list.
    r"messages: (the last one|audio is not read|a file must|an image).*",
    # The fields that a tool, an item or a format needs depend on its type, which may be any text.
    r"\w+: `.*` is refused, because the gateway could not judge its calls.*",
    r"input: a message needs a role.|(text.format.schema|tool_choice.name): Field required",
    r"response_format.json_schema: it is required for this type.|The .* must be a word, .*",
    r"(background|conversation|prompt): it is not supported: .*",
    # It allows any number in a field that is ignored, and the gateway refuses a huge one anywhere.
    r"The JSON is refused: .* does not fit in 64 bits.",
    # It knows neither what the policy declares nor what a file holds.
    r"page: the policy has .*",
    r"template names no plan.*|A briefing needs a contact.|Give a prompt, or .*",
    r"The file (has no text|is neither a PDF).*|give one of vendor_id.*|title: .*",
)
_ABOUT_SHAPE = re.compile(r"[^ ]+: |The JSON is refused|Expected a JSON object")


@schemathesis.hook
def filter_failure(ctx, failure, case, response):
    if not isinstance(failure, RejectedPositiveData):
        return True
    if response.status_code == 410:  # The proposal was settled by an earlier request.
        return "/actions/" not in case.path
    if response.status_code not in (400, 422):
        return True
    message = response.json()["error"]["message"]
    if "/tools/" in case.path and not _ABOUT_SHAPE.match(message):
        # The arguments passed validation. Then a name matched several rows, or the handler
        # weighed them against stored rows, today's date, each other or the grammar of a period.
        return False
    return not all(any(re.fullmatch(p, part) for p in _UNSTATED) for part in message.split("; "))
