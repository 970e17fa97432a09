"""A total of policies/limits.yaml: which calls it covers, and what each of them adds."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

LONGEST_WINDOW = timedelta(days=366)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _window(written: object) -> timedelta:
    text = written if isinstance(written, str) else ""
    number = text[:-1]
    unit = _UNITS.get(text[-1:])
    if unit is None or not number.isdecimal() or len(number) > 9:
        raise ValueError("give a whole number and s, m, h or d, such as 10m or 24h")
    window = timedelta(**{unit: int(number)})
    if not timedelta() < window <= LONGEST_WINDOW:
        raise ValueError(f"a window is from 1s to {LONGEST_WINDOW.days}d")
    return window


_Window = Annotated[
    timedelta,
    BeforeValidator(_window),
    WithJsonSchema({"type": "string", "pattern": "^[0-9]+[smhd]$"}),
]


class Total(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tools: tuple[str, ...] = Field(min_length=1)
    """The tools whose calls it covers."""
    sum: str | None = None
    """The argument that it adds up. With none, it counts calls."""
    if_missing: Literal["deny", "zero"] = "deny"
    """Whether a call without that argument is denied or adds nothing. A tool may read a missing
    amount as "all"."""
    by: tuple[str, ...] = ()
    """Only calls with the same values of these arguments are taken together."""
    per: Literal["user", "organisation"]
    """Whose calls are taken together."""
    within: _Window
    """A moving window from `1s` to `366d`, in `s`, `m`, `h` or `d`."""

    def covers(self, other: "Total") -> bool:
        """Whether it takes in every call that the other does, and so is never the smaller."""
        return (
            self.sum == other.sum
            and set(self.tools) >= set(other.tools)
            and set(self.by) <= set(other.by)
            and self.per in ("organisation", other.per)
            and self.within >= other.within
        )

    def same_as(self, other: "Total") -> bool:
        return self.covers(other) and other.covers(self)

    def __str__(self) -> str:
        what = f"the sum of {self.sum} in" if self.sum else "the number of"
        by = f" with the same {' and '.join(self.by)}" if self.by else ""
        tools = ", ".join(self.tools)
        return f"{what} calls of {tools}{by}, per {self.per}, within {in_units(self.within)}"


def in_units(window: timedelta) -> str:
    """A window as limits.yaml has it."""
    seconds = int(window.total_seconds())
    if seconds % 86_400 == 0 and window.days > 1:
        return f"{window.days}d"
    if seconds % 3600 == 0:
        return f"{seconds // 3600}h"
    return f"{seconds // 60}m" if seconds % 60 == 0 else f"{seconds}s"
