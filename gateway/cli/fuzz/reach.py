"""Says how far a run got, since a run whose calls are all refused passes too."""

import json

from sqlalchemy import select

from doorward.gateway.cli.output import counted, some_of
from doorward.gateway.infra.errors import Reason
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs


async def describe_reach(database: Database) -> list[str]:
    """Lines about the direct tool calls in a scratch gateway's audit trail."""
    query = select(audit_logs.c.outcome, audit_logs.c.new_value)
    async with database.read() as db:
        records = (await db.execute(query.where(audit_logs.c.action == "tool.call"))).all()
    granted: set[str] = set()
    accepted: list[str] = []
    protected = 0
    for outcome, stored in records:
        details = json.loads(stored)
        if details["channel"] != "api" or details["reason"] == Reason.NOT_GRANTED:
            continue
        granted.add(details["tool"])
        if outcome in ("allowed", "pending"):
            accepted.append(details["tool"])
        if details.get("protected"):
            protected += 1

    if not granted:
        return ["No granted tool was called."]
    lines = [f"Tool calls that ran or were held: {len(accepted):,}."]
    if refused := sorted(granted.difference(accepted)):
        lines.append(f"Refused at every call: {some_of(refused)}.")
    if protected:
        lines.append(f"{counted(protected, 'result')} held a protected value before masking.")
    else:
        lines.append("No result held a protected value, so masking was not tried.")
    return lines
