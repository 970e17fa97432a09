"""What schemathesis loads in `test_schema.py`: the refusals that no JSON Schema could predict.

Every other request that fits the schema must be accepted.
"""

import re

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData

_UNSTATED = (
    # A time is free text in many spellings, and JSON Schema has no bounds for a date.
    r"\w+: (give a time such as|the year must be from) .*",
    # JSON Schema cannot compare two fields, and its white space is not Python's.
    r"message and content differ: .*",
    r"message: it is missing or blank",
    # Nor can it speak of the last item of a list.
    r"messages: (the last one|only text is read).*",
)
_ABOUT_SHAPE = re.compile(r"[^ ]+: |The JSON is refused|Expected a JSON object")


@schemathesis.hook
def filter_failure(ctx, failure, case, response):
    if not isinstance(failure, RejectedPositiveData):
        return True
    if response.status_code == 410:  # The proposal was settled by an earlier request.
        return "/actions/" not in case.path
    if response.status_code != 422:
        return True
    message = response.json()["error"]["message"]
    if "/tools/" in case.path and not _ABOUT_SHAPE.match(message):
        # The arguments passed validation. Then a name matched several rows, or the handler
        # weighed them against stored rows, today's date, each other or the grammar of a period.
        return False
    return not all(any(re.fullmatch(p, part) for p in _UNSTATED) for part in message.split("; "))
