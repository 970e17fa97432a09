"""Cleans the text of a service's error, before the gate masks it."""

import html
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from doorward.gateway.gate.masking.names import HIDDEN

# Each branch takes an unclosed part to the end of the text, so that the search stays linear.
_MARKUP = re.compile(
    r"<(script|style|svg)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|<[a-z/!?][^>]*+>?", re.I | re.S
)
_SHORTEST_SECRET = 4


def without_markup(page: str) -> str:
    """The words of an HTML page."""
    return " ".join(html.unescape(_MARKUP.sub(" ", page)).split())


def without_secrets(error: Any, secrets: Iterable[str]) -> Any:
    """Removes each secret from JSON data, as it was sent and as services quote it."""
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= _SHORTEST_SECRET
        for spelling in _spellings(secret)
    }
    if not spellings:
        return error
    longest_first = sorted(spellings, key=len, reverse=True)
    return _replaced(error, re.compile("|".join(map(re.escape, longest_first)), re.I))


def _spellings(secret: str) -> list[str]:
    in_json = json.dumps(secret)[1:-1]
    in_urls = [quote(secret), quote(secret, safe=""), quote_plus(secret)]
    return [secret, html.escape(secret), in_json, in_json.replace("/", "\\/"), *in_urls]


def _replaced(value: Any, secret: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, secret): _replaced(item, secret) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, secret) for item in value]
    if secret.search(str(value)):
        return secret.sub(HIDDEN, str(value))
    return value
