"""The few lines about today that open each role's prompt, and the alerts that greet them."""

from typing import Any

from doorward.tools import Glance, Page
from doorward.tools.lynkedup import (
    leads,
    meetings,
    notifications,
    pending,
    projects,
    sales,
    vendors,
)
from doorward.tools.lynkedup.phrases import counted, day, dollars, titled


def _meeting(meeting: meetings.Appointment) -> str:
    text = f"{meeting.starts_at:%a %Y-%m-%d %H:%M} at {meeting.address}"
    return f"{text} ({meeting.customer})" if meeting.customer else text


def _meetings(page: Page[meetings.Appointment]) -> str | None:
    if not page.items:
        return None
    first = "; ".join(_meeting(meeting) for meeting in page.items)
    return f"Your meetings, today and the next 7 days: {page.total}. First: {first}"


def _leads(page: leads.Leads) -> str | None:
    stages = ", ".join(f"{titled(status)}: {count}" for status, count in page.by_status.items())
    return f"Assigned properties: {page.total} ({stages})" if page.total else None


def _counts(*counts: tuple[Page[Any], str]) -> str:
    return ", ".join(counted(page.total, noun) for page, noun in counts if page.total)


def _approvals(waiting: pending.PendingActions) -> str:
    return _counts(
        (waiting.reschedule_requests, "reschedule request"),
        (waiting.change_orders, "change order"),
        (waiting.invoices, "invoice"),
    )


def _pending(waiting: pending.PendingActions) -> str:
    return (
        f"Unassigned leads: {waiting.unassigned_leads.total}. "
        f"Pending signatures: {waiting.pending_signatures.total}. "
        f"Awaiting approval: {_approvals(waiting) or 'nothing'}"
    )


def _pending_alert(waiting: pending.PendingActions) -> str | None:
    unassigned = _counts((waiting.unassigned_leads, "lead"))
    approvals = _approvals(waiting)
    sentences = []
    if unassigned:
        sentences.append(f"{unassigned} to assign.")
    if approvals:
        sentences.append(f"To approve: {approvals}.")
    return " ".join(sentences) or None


def _own_documents(page: Page[vendors.Document]) -> str | None:
    due = [
        f"{d.kind} {'expired' if d.status == 'expired' else 'expires'} on {day(d.expires_on)}"
        for d in page.items
        if d.status != "valid"
    ]
    return f"Documents to renew: {', '.join(due)}." if due else None


def _vendors_documents(page: Page[vendors.Document]) -> str | None:
    due = counted(page.total, "vendor document")
    return f"{due} expired or expiring within 30 days." if page.total else None


def _projects(page: Page[projects.Workload]) -> str:
    active = "; ".join(
        f"{p.name} ({counted(p.open_tasks, 'open task')}, due {p.due_on})"
        for p in page.items
        if p.status == "active"
    )
    return f"Projects: {page.total}. Due first: {active or 'none active'}"


def _tasks(page: Page[projects.Work]) -> str:
    due = "; ".join(f"#{t.id} {t.title} ({t.due_on})" for t in page.items if t.status != "done")
    return f"Tasks: {page.total}. Due first: {due or 'all done'}"


def _revenue(revenue: sales.Revenue) -> str:
    return f"Revenue this month: {dollars(revenue.total_cents)}, {counted(revenue.deals, 'deal')}"


def _spend(spend: vendors.SpendSummary) -> str:
    paid = dollars(spend.paid_cents)
    awaiting = dollars(spend.awaiting_payout_cents)
    return f"Paid to you this year: {paid}. Awaiting payout: {awaiting}"


def _homes(page: Page[leads.Home]) -> str | None:
    homes = "; ".join(f"{home.address}, {home.city}" for home in page.items)
    return f"Your property: {homes}" if homes else None


def _unread(page: Page[notifications.Notice]) -> str | None:
    return f"You have {counted(page.total, 'unread notification')}." if page.total else None


SNAPSHOT: tuple[Glance[Any, Any], ...] = (
    Glance(meetings.get_my_upcoming_meetings, {"limit": 3}, _meetings),
    Glance(leads.get_assigned_properties, {"limit": 1}, _leads),
    Glance(pending.get_pending_actions, {"limit": 1}, _pending, _pending_alert),
    Glance(sales.get_revenue_summary, {"period": "MTD"}, _revenue),
    Glance(vendors.get_compliance_alerts, {"limit": 1}, _vendors_documents, _vendors_documents),
    Glance(projects.get_my_projects, {"limit": 3}, _projects),
    Glance(projects.get_my_tasks, {"limit": 3}, _tasks),
    Glance(vendors.get_my_compliance_status, {"limit": 5}, _own_documents, _own_documents),
    Glance(vendors.get_my_spend_summary, {}, _spend),
    Glance(leads.get_my_property, {"limit": 3}, _homes),
    Glance(
        notifications.get_my_notifications,
        {"limit": 1},
        _unread,
        _unread,
        watch=notifications.count_and_newest,
        clear=notifications.mark_notifications_read,
    ),
)
