"""Which stored rows two revisions judge differently, and the rule that decides each."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.policy import Location
from doorward.gateway.policy.decision_facts import known_fields
from doorward.gateway.policy.language import to_sql, tree
from doorward.gateway.review.partial_caller import PartialCaller
from doorward.tools import RowType

_FEW = 10


async def first_few(
    db: AsyncConnection, who: PartialCaller, row_type: RowType, was: tree.Expr, now: tree.Expr
) -> list[Row]:
    """Rows that meet just one of the conditions. Another organisation's are never named."""
    source = row_type.table.alias()
    lost = tree.all_of([was, tree.negate(now)])
    gained = tree.all_of([now, tree.negate(was)])
    differs = to_sql.where(tree.any_of([lost, gained]), {"row": source}, listing=True)
    key = source.c[row_type.key.key]
    query = select(key).where(differs).order_by(key).limit(_FEW)
    if "org_id" in source.c:
        query = query.where(source.c.org_id == who.caller.principal.org_id)
    return [Row(row_type, found) for found in await db.scalars(query)]


async def deciding_rule(
    db: AsyncConnection, who: PartialCaller, action: str, row: Row
) -> Location | None:
    """The first rule that forbids the row, or else the first that allows it."""
    source = row.type.table.alias()
    known = {"actor": known_fields(who.policy, who.principal), "row": {}}
    for effect in ("forbid", "allow"):
        for rule in who.policy.rules.get((effect, row.type.name, action), ()):
            condition = tree.partial_eval(rule.condition, known)
            if condition is False or any(path.root == "actor" for path in tree.paths(condition)):
                continue
            holds = to_sql.where(condition, {"row": source}, listing=False)
            if await db.scalar(select(1).select_from(source).where(row.is_in(source), holds)):
                return rule.location
    return None
