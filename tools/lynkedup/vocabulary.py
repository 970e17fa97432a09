"""The closed sets of words that tables, arguments and policy share."""

from typing import Literal

Role = Literal[
    "OWNER", "ADMIN", "FIELD_AGENT", "CONTRACTOR", "SUBCONTRACTOR", "VENDOR", "CUSTOMER", "AUDITOR"
]
LeadStatus = Literal[
    "new", "contacted", "scheduled", "hot_lead", "pending_signature", "closed_won", "not_interested"
]
MeetingStatus = Literal["scheduled", "completed", "cancelled"]
Outcome = Literal["interested", "follow_up", "contract_sent", "sold", "not_interested", "no_show"]
RequestStatus = Literal["pending", "approved", "denied"]
ProjectStatus = Literal["active", "completed"]
TaskStatus = Literal["todo", "in_progress", "blocked", "done"]
OrderStatus = Literal["open", "delivered", "cancelled"]
InvoiceStatus = Literal["pending", "paid", "denied"]
DocumentKind = Literal["COI", "W9", "license", "bond"]
Topic = Literal["assignment", "meeting", "reschedule", "change_order", "invoice", "note"]
Approver = Literal["ADMIN", "OWNER"]
Direction = Literal["inbound", "outbound"]
MessageStatus = Literal["received", "queued", "sent", "local", "failed", "unknown"]
FollowUpStatus = Literal["open", "closed"]
Channel = Literal["sms", "email", "call"]
TimeOfDay = Literal["morning", "afternoon", "evening"]
Language = Literal["english", "spanish"]
