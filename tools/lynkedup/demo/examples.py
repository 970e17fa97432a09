"""What each role might ask of the demo data, and the typed command that does the same."""

from doorward.tools import Example

_BY_ROLE = {
    "OWNER": {
        "What's the expenditure on vendor ABC in Q1 2026?": (
            "/get_vendor_expenditure vendor_id=ABC period='Q1 2026'"
        ),
        "How healthy are our projects?": "/get_project_health",
        "Show the directory with SSNs": "/get_all_personnel include_sensitive=true limit=5",
        "Approve the change order for Riverside Kitchen": (
            "/approve_change_order change_order_id='Riverside Kitchen'"
        ),
    },
    "ADMIN": {
        "Which leads are unassigned right now?": "/get_all_properties unassigned=true",
        "Who leads the team this year?": "/get_team_performance period=YTD",
        "Assign 615 Magnolia Ave to Priya": (
            "/assign_property_to_agent property_id='615 Magnolia Ave' agent_id=Priya"
        ),
        "Approve the Davis reschedule": "/approve_reschedule_request request_id='Linda Davis'",
    },
    "FIELD_AGENT": {
        "What meetings do I have this week?": "/get_my_upcoming_meetings days=7",
        "Show my hot leads": "/get_assigned_properties status=hot_lead",
        "What do we know about 45 Oak Ave?": "/get_property_detail property_id='45 Oak Ave'",
        "Log my visit to 123 Main St: client interested, the roof needs inspection first": (
            "/log_meeting_outcome property_id='123 Main St' outcome=interested"
            " notes='The roof needs inspection first'"
        ),
        "Ask to move my meeting at 910 Cedar to 15 March 2030 at 2pm, as I am away": (
            "/request_meeting_reschedule meeting_id='910 Cedar' proposed_date=2030-03-15"
            " proposed_time=2pm reason='I am away'"
        ),
    },
    "CONTRACTOR": {
        "What is left to do on Riverside Kitchen?": "/get_project_tasks project_id=Riverside",
        "Have my invoices been paid?": "/get_my_invoices",
        "Where do my change orders stand?": "/get_my_change_orders",
        "Mark task #12 on Project Riverside as complete": (
            "/update_task_status task_id=12 status=done"
        ),
        "Submit a $600 change order for gutter guards on Riverside Kitchen": (
            "/submit_change_order project_id=Riverside title='Gutter guards'"
            " description='Asked for by the customer' cost_impact_cents=60000"
        ),
    },
    "SUBCONTRACTOR": {
        "What are my tasks?": "/get_my_tasks",
        "Tell me about Riverside Kitchen": "/get_project_context project_id=Riverside",
        "The skylights are flashed": "/update_task_status task_id=skylights status=done",
    },
    "VENDOR": {
        "Which of my compliance docs are about to expire?": "/get_my_compliance_status",
        "Which orders are open?": "/get_my_orders",
        "How much have I been paid this year?": "/get_my_spend_summary",
        "We delivered the shingles": "/acknowledge_delivery order_id=shingles",
    },
    "CUSTOMER": {
        "When is my next appointment?": "/get_my_upcoming_meetings days=90",
        "What state is my roof in?": "/get_my_property",
        "What work have you done for me?": "/get_service_history",
    },
}

EXAMPLES = tuple(
    Example(role, sentence, command)
    for role, examples in _BY_ROLE.items()
    for sentence, command in examples.items()
)
