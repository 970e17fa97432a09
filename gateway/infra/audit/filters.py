"""What a search of the audit trail asks for, and its conditions in SQL."""

import json
import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from sqlalchemy import ColumnElement, and_, func

from doorward.gateway.infra.storage.audit_index_tables import series
from doorward.gateway.infra.storage.tables import audit_logs

GATEWAY_ACTIONS = ("policy.load", "data.prune", "audit.archive")
"""These records belong to no organisation, and concern all of them."""

Address = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
_Word = Annotated[str, Field(max_length=200, pattern=r"^[ -~]*$")]
_Seq = Annotated[int, Field(ge=0, le=2**63 - 1)]
_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9999, 1, 1, tzinfo=UTC)


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: _Word | None = None
    outcome: _Word | None = None
    actor: Address | None = None
    """A whole address, in any letter case."""
    tool: _Word | None = None
    """The start of its name."""
    field_class: _Word | None = Field(default=None, alias="class")
    """The class of a value that was shown."""
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    """The first moment that is left out. A date alone is included."""
    before: _Seq | None = None
    """Only records with a lower `seq`, for the next page."""
    after: _Seq | None = None

    @field_validator("since", "until", mode="before")
    @classmethod
    def _read_day(cls, given: object, info: ValidationInfo) -> object:
        """A date alone is that whole day in UTC. Pydantic would read 2026 as Unix time."""
        if not isinstance(given, str) or ":" in given:
            return given
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", given):
            raise ValueError("give a date such as 2026-01-31, or a time: 2026-01-31T09:00:00Z")
        start = min(datetime.combine(date.fromisoformat(given), time(), UTC), _LATEST)
        return start + timedelta(days=1) if info.field_name == "until" else start

    @field_validator("since", "until")
    @classmethod
    def _clamp(cls, moment: datetime | None) -> datetime | None:
        """A moment near the calendar's ends may have no date in UTC."""
        return moment and min(max(moment, _EARLIEST), _LATEST)

    def on_records(self, org_id: str) -> list[ColumnElement[bool]]:
        c = audit_logs.c
        is_shared = and_(c.org_id.is_(None), c.action.in_(GATEWAY_ACTIONS))
        # Written so that no planner reads all of an organisation's records by its index.
        found: list[ColumnElement[bool]] = [func.coalesce(c.org_id == org_id, is_shared)]
        if self.action:
            found.append(c.action == self.action)
        if self.outcome:
            found.append(c.outcome == self.outcome)
        if self.actor:
            found.append(is_address(func.lower(c.actor), self.actor))
        if self.tool:  # A tool's name, or a class, is the first of a record's details.
            start = '{"tool":"' + _as_stored(self.tool)
            found.append(c.new_value.istartswith(start, autoescape=True))
        if self.field_class:
            start = '{"class":"' + _as_stored(self.field_class) + '"'
            found.append(c.new_value.istartswith(start, autoescape=True))
        if self.since:
            found.append(c.at >= self.since)
        if self.until:
            found.append(c.at < self.until)
        return found

    def on_series(self, org_id: str) -> list[ColumnElement[bool]]:
        c = series.c
        found: list[ColumnElement[bool]] = [
            c.org_id.in_([org_id, ""]),
            (c.org_id != "") | c.action.in_(GATEWAY_ACTIONS),
        ]
        if self.action:
            found.append(c.action == self.action)
        if self.outcome:
            found.append(c.outcome == self.outcome)
        if self.actor:
            found.append(is_address(c.actor, self.actor))
        if self.tool:  # A topic ends at the first quote, even an escaped one.
            start = _as_stored(self.tool).partition('"')[0]
            found.append(c.topic.startswith(f"tool:{start}", autoescape=True))
        if self.field_class:
            found.append(c.topic == f"class:{_as_stored(self.field_class)}")
        return found


def is_address(lowered: ColumnElement[str], address: str) -> ColumnElement[bool]:
    """SQLite lowers only ASCII, so other letters are tried in each case."""
    address = address.strip()
    spellings = (address, address.lower(), address.upper(), address.capitalize())
    return lowered.in_([func.lower(spelling) for spelling in spellings])


def _as_stored(name: str) -> str:
    return json.dumps(name.lower())[1:-1]
