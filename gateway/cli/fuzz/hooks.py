"""The check for protected values. Schemathesis loads this file in its own process."""

import gc
import json
from functools import cache
from pathlib import Path

import schemathesis

gc.freeze()
gc.set_threshold(100_000)


@cache
def _hidden() -> dict[str, list[str]]:
    """The values that each Authorization header may never see, as `runner.run` wrote them."""
    hidden: dict[str, list[str]] = json.loads(Path("hidden.json").read_text())
    return hidden


@schemathesis.check
def no_protected_value(
    ctx: schemathesis.CheckContext, response: schemathesis.Response, case: object
) -> None:
    bearer = str(response.request.headers.get("Authorization"))
    hidden = _hidden().get(bearer, _hidden()["anyone else"])
    shown = response.content.decode(errors="replace") + str(response.headers)
    if found := [value for value in hidden if value in shown]:
        raise AssertionError(f"Protected values were shown: {found}")
