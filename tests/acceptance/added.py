"""For each tool beyond the specification, a call about John Smith or by his agent."""

_JOHN = {"contact_id": 10}
_MAIL = _JOHN | {"subject": "Your estimate", "body": "It is ready."}
_READS = """get_contact_details read_conversation_history read_contact_notes get_contact_calls
    get_contact_tasks get_contact_memory"""
_ON_A_CALL = "analyze_call_transcript extract_tasks_from_call extract_contact_facts enrich_contact"

DOCUMENT_TOOLS = {"add_document", "list_documents", "search_documents", "delete_document"}
ABOUT_JOHN = {
    **dict.fromkeys(_READS.split(), _JOHN),
    **{tool: {"call_id": 1} for tool in _ON_A_CALL.split()},
    "send_email": _MAIL,
    "draft_email": _MAIL,
    "send_sms": _JOHN | {"body": "It is ready."},
    "update_contact": _JOHN | {"best_time": "evening"},
    "update_contact_memory": _JOHN | {"topic": "pet", "value": "A dog"},
    "add_contact_note": _JOHN | {"text": "Prefers the side gate."},
    "create_task": _JOHN | {"title": "Call back"},
    "close_task": {"contact_task_id": 1},
}
ADDED = ABOUT_JOHN | {
    "set_member_personalization": {"instructions": "Be brief."},
    "set_daily_briefing": {"time": "07:30"},
    "notify_user": {"user_id": "Marcus Johnson", "message": "Clear the driveway."},
    "get_dashboard_kpis": {"period": "last 30 days"},
    "mark_notifications_read": {},
    "list_documents": {},
    "search_documents": {"query": "hail damage"},
    "delete_document": {"document_id": 5},
}
