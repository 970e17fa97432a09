"""Where in an HTTP request each argument of a pinned OpenAPI operation goes, and in what form."""

import re
from typing import Literal

from pydantic import BaseModel, Field

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
MEDIA_TYPE = r"^[\w.+-]+/[\w.+-]+(;[ -~]*)?$"
NAMES_A_ROW = re.compile(r"(?i)(id|org|organi[sz]ation|owner|tenant|account|workspace)$")
"""A rule or a fetch judges a parameter of such a name, so the body must not name another row."""


class Style(BaseModel, frozen=True, extra="forbid"):
    """How a value is written as text. The names are OpenAPI's, but for `json` and `file`."""

    name: Literal[
        "simple", "label", "matrix",
        "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject",
        "json", "file",
    ]  # fmt: skip
    explode: bool = False


class Body(BaseModel, frozen=True, extra="forbid"):
    media_type: str = Field(default=JSON, pattern=MEDIA_TYPE)
    argument: str | None = None
    """The one argument that is the whole body. Without it, each argument is a field."""
    styles: dict[str, Style] = {}
    """The style of a form's fields, by their names in the form."""
    repeats: tuple[str, ...] = ()
    """The fields that take the value of the parameter of the same name, unless they are given."""


class Operation(BaseModel, frozen=True, extra="forbid"):
    method: Literal["GET", "QUERY", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    """The path under the service's URL, with `{argument}` where one goes."""
    server: str | None = None
    """The operation's own server, as its document names it. Only a setting says where that is."""
    query: tuple[str, ...] = ()
    """The arguments that go in the query. All others that the path lacks make the body."""
    styles: dict[str, Style] = {}
    """The style of each path or query argument that is more than one plain value or its repeats."""
    sent_as: dict[str, str] = {}
    """The service's name for each argument that was renamed because its name was taken."""
    required_headers: tuple[str, ...] = ()
    """The headers that the settings, or arguments declared in tools.yaml, must give."""
    body: Body | None = None
    """Without it, a tool that has other arguments sends them as a JSON object."""


def is_about_new_member(method: str, path: str, name: str) -> bool:
    """Whether a body's field, though named like a path argument, is about what a POST adds.

    In `POST /teams/{id}/members`, a body's `id` is the member's. A `team_id` is still the team's.
    """
    rest = path.partition(f"{{{name}}}")[2]
    adds_to_a_list = method == "POST" and re.search(r"^/[\w/-]*[^su/]s/?$", rest)
    return bool(adds_to_a_list) and (name == "id" or not NAMES_A_ROW.search(name))


def essence(media_type: str) -> str:
    """A media type without its parameters, in lower case."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))
