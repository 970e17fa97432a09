"""Lists and names the operations of an OpenAPI document."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from doorward.gateway.backends.external.pinning.discovered import (
    MALFORMED,
    Listed,
    Offer,
    Offers,
    collect,
)
from doorward.gateway.backends.external.pinning.schemas import Unsupported, follow
from doorward.gateway.backends.external.pinning.selection import Selection
from doorward.gateway.infra.settings import SetupError

_METHODS = ("get", "post", "put", "patch", "delete", "query", "head", "options", "trace")

OperationReader = Callable[[dict[str, Any], str, dict[str, Any], str], Offer]
"""Takes the document, a path, its path item and a method, all in OpenAPI 3.1's shape."""


def read_operations(spec: Any, read: OperationReader, selection: Selection) -> Offers:
    if not isinstance(spec, dict) or not re.match(r"3\.[01](\.|$)", str(spec.get("openapi"))):
        raise SetupError("This is not OpenAPI 3.0 or 3.1. Convert a Swagger 2 document first.")
    if not isinstance(spec.get("paths"), dict):
        raise SetupError("The OpenAPI document has no paths.")
    offers = collect(_listed(spec, read), selection)
    with suppress(*MALFORMED):
        server = (spec.get("servers") or [{"url": "/"}])[0]
        offers.url = re.sub(
            r"\{([^{}]+)\}", lambda slot: server["variables"][slot[1]]["default"], server["url"]
        )
    return offers


def _listed(spec: dict[str, Any], read: OperationReader) -> Iterator[Listed]:
    for path, listed in spec["paths"].items():
        try:
            item = {} if path.startswith("x-") else follow(spec, listed)
            for method in [key for key in item if key in _METHODS]:
                plain = "_".join([method, *re.findall(r"\w+", path)])
                yield Listed(
                    remote=str(item[method].get("operationId") or plain),
                    read=partial(read, spec, path, item, method),
                    tags=tuple(map(str, item[method].get("tags") or ())),
                    method=method.upper(),
                )
        except (Unsupported, *MALFORMED) as error:
            yield Listed(remote=path, read=partial(_fail, error))


def _fail(error: Exception) -> NoReturn:
    raise error
