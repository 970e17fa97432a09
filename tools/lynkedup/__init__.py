"""LynkedUp Pro, a roofing company's CRM: the reference pack.

Its reports use these figures:

- Revenue is the value of deals, by the day they closed.
- Vendor expenditure is the paid invoices for the vendor's orders, by the day they were paid.
- Quota attainment is revenue over the monthly quota, prorated to the period.
- Budget variance is the budget and approved change orders, less paid invoices.
- The health score is 100, less 10 per overdue task (at most 40), 2 per percent over budget (at most
  40), and 20 if the project is active past its due date.

A period includes both its ends, and a week starts on Monday. A phone number with no country is
taken to be in the United States. An approved invoice is recorded as paid, but no money moves. A
list's pages are counted by position, so a row that is added in between shifts them.
"""

from pathlib import Path
from typing import get_args

from doorward.tools import Pack, People
from doorward.tools.lynkedup import (
    change_orders,
    documents,
    health,
    invoices,
    leads,
    meetings,
    notifications,
    pending,
    people,
    projects,
    reschedules,
    sales,
    vendors,
)
from doorward.tools.lynkedup.agency import AGENCY
from doorward.tools.lynkedup.collect import tools_in
from doorward.tools.lynkedup.demo import DEMO
from doorward.tools.lynkedup.names import ROWS, SYNONYMS
from doorward.tools.lynkedup.principal import Member, find_principal
from doorward.tools.lynkedup.snapshot import SNAPSHOT
from doorward.tools.lynkedup.tables import Organisation, User, UserRole
from doorward.tools.lynkedup.vocabulary import Role

__all__ = ["pack"]

_TOOL_MODULES = (
    people,
    notifications,
    leads,
    meetings,
    reschedules,
    pending,
    sales,
    projects,
    health,
    change_orders,
    invoices,
    vendors,
    documents,
)

pack = Pack(
    name="lynkedup",
    prompt=(
        "You are the LynkedUp Pro AI Assistant, for a roofing company. Be professional, "
        "data-driven and concise, and use markdown. Tools count money in cents; show it in dollars."
    ),
    roles=get_args(Role),
    principal_type=Member,
    find_principal=find_principal,
    rows=ROWS,
    tools=tools_in(_TOOL_MODULES),
    migrations=Path(__file__).with_name("migrations"),
    snapshot=SNAPSHOT,
    synonyms=SYNONYMS,
    demo=DEMO,
    people=People(organisation=Organisation, user=User, role=UserRole),
    library=documents.LIBRARY,
    agency=AGENCY,
)
