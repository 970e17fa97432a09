"""Who may do what, written from the LynkedUp specification and not from the policy files.

Where a test and this file disagree, the specification decides which of them changes.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

# Section 5, with `submit_invoice` for vendors, `get_my_change_orders` for contractors and
# `deny_invoice_payout` for the owner.
_EVERYONE = "get_my_profile get_my_upcoming_meetings get_my_notifications"
_AGENT = f"""{_EVERYONE} get_assigned_properties get_property_detail get_my_sales_history
    log_meeting_outcome update_lead_status request_meeting_reschedule"""
_ADMIN = f"""{_AGENT} get_all_properties get_all_meetings get_agent_detail get_all_agents
    get_team_performance get_pipeline_summary get_pending_actions schedule_meeting
    assign_property_to_agent approve_reschedule_request deny_reschedule_request"""
_GRANTS = {
    "FIELD_AGENT": _AGENT,
    "ADMIN": _ADMIN,
    "OWNER": f"""{_ADMIN} get_vendor_expenditure get_revenue_summary get_project_health
        get_overdue_invoices get_compliance_alerts get_all_personnel approve_change_order
        deny_change_order approve_invoice_payout deny_invoice_payout""",
    "CONTRACTOR": f"""{_EVERYONE} get_my_projects get_project_tasks get_my_invoices get_my_crew
        get_my_change_orders update_task_status submit_change_order submit_invoice""",
    "VENDOR": f"""{_EVERYONE} get_my_orders get_my_invoices get_my_compliance_status
        get_my_spend_summary acknowledge_delivery submit_invoice""",
    "SUBCONTRACTOR": f"{_EVERYONE} get_my_tasks get_project_context update_task_status",
    "CUSTOMER": f"{_EVERYONE} get_my_property get_my_meetings get_service_history",
    "AUDITOR": "",  # Reads the audit trail, and no rows.
}
GRANTS = {role: set(tools.split()) for role, tools in _GRANTS.items()}
TOOLS = sorted(set().union(*GRANTS.values()))

# What policies/agents.yaml brings in. `test_added_tools.py` has whose rows these reach.
_MEMBER = """set_member_personalization set_daily_briefing notify_user list_documents
    search_documents mark_notifications_read"""
_FILER = f"{_MEMBER} delete_document"
_SALES = f"""{_FILER} get_contact_details read_conversation_history read_contact_notes
    get_contact_calls get_contact_tasks get_contact_memory send_email send_sms draft_email
    update_contact update_contact_memory add_contact_note create_task close_task
    analyze_call_transcript extract_tasks_from_call extract_contact_facts enrich_contact
    get_dashboard_kpis"""
_ADDED = {
    **dict.fromkeys(["OWNER", "ADMIN", "FIELD_AGENT"], _SALES),
    **dict.fromkeys(["CONTRACTOR", "VENDOR"], _FILER),
    **dict.fromkeys(["SUBCONTRACTOR", "CUSTOMER"], _MEMBER),
}
OFFERED = {role: tools | set(_ADDED.get(role, "").split()) for role, tools in GRANTS.items()}

# A user's role, and which of the rows in ROWS are theirs to name.
USERS = {
    "owner": ("OWNER", ["first", "second"]),
    "admin": ("ADMIN", ["first", "second"]),
    "agent": ("FIELD_AGENT", ["first"]),
    "agent2": ("FIELD_AGENT", ["second"]),
    "contractor": ("CONTRACTOR", ["first"]),
    "contractor2": ("CONTRACTOR", ["second"]),
    "subcontractor": ("SUBCONTRACTOR", ["first"]),
    "vendor": ("VENDOR", ["first"]),
    "vendor2": ("VENDOR", ["second"]),
    "customer": ("CUSTOMER", ["first"]),
    "customer2": ("CUSTOMER", ["second"]),
    "auditor": ("AUDITOR", []),
    "owner@rival.example": ("OWNER", ["rival"]),
}
PLACES = ("first", "second", "rival")
# Both may submit an invoice, but only for their own kind of work.
NEVER_NAMES = {("CONTRACTOR", "order_id"), ("VENDOR", "project_id")}

# For each argument that names a row: its table, the column that picks a row, and that column's
# value in the row of each place. Every one of these rows is open to the writes below.
ROWS = {
    "property_id": ("properties", "address", ["45 Oak Ave", "88 Maple Dr", "7 Summit Ridge"]),
    "meeting_id": ("meetings", "address", ["45 Oak Ave", "88 Maple Dr", "7 Summit Ridge"]),
    "request_id": (
        "reschedule_requests",
        "address",
        ["78 Pine St", "731 Elm St", "7 Summit Ridge"],
    ),
    "agent_id": ("users", "name", ["Marcus Johnson", "Priya Nair", "Felix Marsh"]),
    "customer_id": ("users", "name", ["John Smith", "Maria Garcia", "Wendy Albright"]),
    "project_id": ("projects", "name", ["Riverside Kitchen", "Lakeview Reroof", "Summit Barn"]),
    "task_id": (
        "project_tasks",
        "title",
        ["Install shingles", "Install metal panels", "Strip the barn roof"],
    ),
    "change_order_id": (
        "change_orders",
        "title",
        ["Replace rotted rafters", "Add snow guards", "Heated eaves"],
    ),
    "vendor_id": ("vendors", "name", ["ABC Roofing Supply", "Lone Star Metals", "Flatiron Timber"]),
    "order_id": ("orders", "description", ["Architectural shingles", "Ridge caps", "Cedar shakes"]),
    "invoice_id": ("invoices", "external_id", ["INV-2006", "INV-2004", "INV-2017"]),
}

# SSNs and account numbers that the demo data hides in free text.
IN_NOTES = {
    1: """449-27-6153 6628104937 486-15-3472 021000021 5519027384 7730418265 375-46-8230
        536-90-4417 111000025 4471902836 602-14-8835 471-38-2960 9083317642""".split(),  # noqa: SIM905
    2: ["283-65-1497"],
}
ZONES = {1: ZoneInfo("America/Chicago"), 2: ZoneInfo("America/Denver")}


def email(user):
    return user if "@" in user else f"{user}@lynkedup.example"


class Sight:
    """Section 2.4 for one user: the ids of the rows that they may read, and of each list."""

    def __init__(self, rows, user):
        self.me = me = next(u for u in rows["users"] if u.email == email(user))
        self.role = USERS[user][0]
        self._rows = {
            name: [r for r in found if r.org_id == me.org_id] for name, found in rows.items()
        }
        self.readable = {table: set() for table in rows} | self._readable()

    def ids(self, table, where=lambda row: True, column="id"):
        return {getattr(row, column) for row in self._rows[table] if where(row)}

    def _mine(self, table, owner, column="id"):
        return self.ids(table, lambda row: getattr(row, owner) == self.me.id, column)

    def _under(self, table, parent, parents):
        return self.ids(table, lambda row: getattr(row, parent) in parents)

    def _holders(self, role):
        return self.ids("user_roles", lambda row: row.role == role, "user_id")

    def _notices(self):
        audiences = {"OWNER": ("OWNER", "ADMIN"), "ADMIN": ("ADMIN",)}.get(self.role, ())
        to_role = self._under("notifications", "audience", audiences)
        return self._mine("notifications", "user_id") | to_role

    def _readable(self):
        mine, under = self._mine, self._under
        match self.role:
            case "AUDITOR":
                return {"users": {self.me.id}}  # The prompt greets them by name.
            case "OWNER":
                return {table: self.ids(table) for table in self._rows}
            case "ADMIN":
                tables = ("properties", "meetings", "reschedule_requests", "deals")
                seen = {table: self.ids(table) for table in tables}
                seen["users"] = self._holders("FIELD_AGENT") | self._holders("CUSTOMER")
            case "FIELD_AGENT":
                seen = {t: mine(t, "agent_id") for t in ("properties", "meetings", "deals")}
                seen["reschedule_requests"] = mine("reschedule_requests", "requested_by_id")
                seen["users"] = mine("properties", "agent_id", "customer_id")
            case "CONTRACTOR":
                seen = {"projects": (projects := mine("projects", "contractor_id"))}
                for table in ("project_tasks", "change_orders"):
                    seen[table] = under(table, "project_id", projects)
                seen["invoices"] = mine("invoices", "requested_by_id")
                seen["users"] = mine("users", "contractor_id")
            case "SUBCONTRACTOR":
                seen = {"project_tasks": mine("project_tasks", "assignee_id")}
                seen["projects"] = mine("project_tasks", "assignee_id", "project_id")
            case "VENDOR":
                seen = {"vendors": (vendors := mine("vendors", "user_id"))}
                for table in ("orders", "compliance_documents"):
                    seen[table] = under(table, "vendor_id", vendors)
                seen["invoices"] = mine("invoices", "requested_by_id")
            case "CUSTOMER":
                seen = {table: mine(table, "customer_id") for table in ("properties", "meetings")}
                seen["projects"] = under("projects", "property_id", seen["properties"])
                seen["projects"] &= under("projects", "status", ["completed"])
                seen["users"] = mine("properties", "customer_id", "agent_id")
        people = seen.get("users", set()) | {self.me.id}
        return seen | {"users": people, "notifications": self._notices()}

    def lists(self, tool, arguments):
        """The ids in each list of a result. "" is the result itself, when it is a list."""
        mine, under, seen = self._mine, self._under, self.readable
        zone = ZONES[self.me.org_id]
        today = datetime.now(zone).date()

        def narrowed(table, argument, column=None):
            if argument not in arguments:
                return seen[table]
            return seen[table] & under(table, column or argument, [arguments[argument]])

        def waiting(table):
            return seen[table] & under(table, "status", ["pending"])

        def is_upcoming(meeting):
            days = (meeting.starts_at.astimezone(zone).date() - today).days
            return meeting.status == "scheduled" and 0 <= days <= 7

        if tool == "get_pending_actions":
            return {
                "unassigned_leads": under("properties", "agent_id", [None]),
                "pending_signatures": under("properties", "status", ["pending_signature"]),
            } | {t: waiting(t) for t in ("reschedule_requests", "change_orders", "invoices")}
        if tool == "get_project_context":
            return {"tasks": narrowed("project_tasks", "project_id")}
        attended = mine("meetings", "agent_id") | mine("meetings", "customer_id")
        soon = today + timedelta(30)
        items = {
            "get_my_upcoming_meetings": attended & self.ids("meetings", is_upcoming),
            "get_my_notifications": self._notices(),
            "get_assigned_properties": mine("properties", "agent_id"),
            "get_my_sales_history": mine("deals", "agent_id"),
            "get_all_properties": narrowed("properties", "agent_id"),
            "get_all_meetings": narrowed("meetings", "agent_id"),
            "get_all_agents": self._holders("FIELD_AGENT"),
            "get_team_performance": self._holders("FIELD_AGENT"),
            "get_vendor_expenditure": narrowed("vendors", "vendor_id", "id"),
            "get_project_health": narrowed("projects", "project_id", "id"),
            "get_overdue_invoices": waiting("invoices"),
            "get_compliance_alerts": self.ids(
                "compliance_documents", lambda document: document.expires_on <= soon
            ),
            "get_all_personnel": seen["users"],
            "get_my_projects": seen["projects"],
            "get_project_tasks": narrowed("project_tasks", "project_id"),
            "get_my_invoices": seen["invoices"],
            "get_my_change_orders": seen["change_orders"],
            "get_my_crew": mine("users", "contractor_id"),
            "get_my_orders": seen["orders"],
            "get_my_compliance_status": seen["compliance_documents"],
            "get_my_tasks": seen["project_tasks"],
            "get_my_property": seen["properties"],
            "get_my_meetings": attended,
            "get_service_history": seen["projects"],
        }
        return {"": items[tool]} if tool in items else {}
