# What must stay true however the other files change. `doorward policy prove` shows that nothing
# which the policy allows is a violation, and the gateway refuses a revision where one is.
#
# This file stands alone: it shares no helper with policies.polar, and it reads assigned roles, so
# that a new `g` line in grants.csv cannot change what it means.

is_one_of(actor: Principal, roles) if role in actor.assigned_roles and role in roles;

is_only(actor: Principal, role) if
    role in actor.assigned_roles and not (other in actor.assigned_roles and other != role);

is_or_acts_for(actor: Principal, user_id) if user_id = actor.id or user_id = actor.on_behalf_of;


# --- The promises ---

# Only an OWNER in person sees SSN or bank data.
violation_reveal(actor: Principal, field_class) if
    field_class in ["ssn", "bank"] and not (is_one_of(actor, ["OWNER"]) and actor.kind = "user");

# Nobody reaches another organisation.
violation(actor: Principal, _action, row: Row) if row.org_id != actor.org_id;

# Someone whose only role is FIELD_AGENT reaches only their own meetings.
violation(actor: Principal, _action, meeting: Meeting) if
    is_only(actor, "FIELD_AGENT") and meeting.agent_id != actor.id;

# Every write is confirmed, on every channel, unless a declared agent or service makes it.
violation_unconfirmed(actor: Principal, call: Call) if
    call.writes and (actor.kind = "user" or actor.agent = nil);

# Nobody approves or changes their own request.
violation(actor: Principal, action, request: Row) if
    action in ["approve", "deny", "update"] and filed_by(actor, request);

filed_by(actor, request: RescheduleRequest) if is_or_acts_for(actor, request.requested_by_id);
filed_by(actor, request: ChangeOrder) if is_or_acts_for(actor, request.requested_by_id);
filed_by(actor, request: Invoice) if is_or_acts_for(actor, request.requested_by_id);

# Only an OWNER sees budgets.
violation_reveal(actor: Principal, "financial") if not is_one_of(actor, ["OWNER"]);

# Only an OWNER in person asks for the directory's sensitive fields.
violation_call(actor: Principal, call: Call) if
    call.tool = "get_all_personnel" and call.args.include_sensitive and
    not (is_one_of(actor, ["OWNER"]) and actor.kind = "user");

# Nobody deletes a row, except a document: an OWNER, or whoever added it.
violation(actor: Principal, "delete", row: Row) if not may_withdraw(actor, row);

may_withdraw(actor, document: Document) if
    is_one_of(actor, ["OWNER"]) or document.added_by_id = actor.id;

# Only an OWNER and the vendor itself reach a document that is only about a vendor.
violation(actor: Principal, _action, document: Document) if
    document.vendor != nil and document.project = nil and document.property = nil and
    document.vendor.user_id != actor.id and not is_one_of(actor, ["OWNER"]);

# No person, agent or service texts a number that has opted out.
violation(_actor: Principal, "create", message: ContactMessage) if
    message.direction = "outbound" and message.channel = "sms" and message.opted_out;

# Only a person with a working role sends audio, images or files, which cannot be masked.
violation_feature(actor: Principal, "@voice") if actor.kind != "user" or not is_member(actor);
violation_feature(actor: Principal, "@attachments") if actor.kind != "user" or not is_member(actor);

# Only an OWNER or an AUDITOR opens the console, or sees labels in it.
violation_feature(actor: Principal, "@labels") if not is_one_of(actor, ["OWNER", "AUDITOR"]);
violation_feature(actor: Principal, "@console") if not is_one_of(actor, ["OWNER", "AUDITOR"]);

# Someone with no role, or only AUDITOR, reaches no row.
violation(actor: Principal, _action, _row: Row) if not is_member(actor);

# Someone with no role, or only AUDITOR, calls no tool.
violation_call(actor: Principal, _call: Call) if not is_member(actor);

is_member(actor: Principal) if role in actor.assigned_roles and role != "AUDITOR";


# --- Agents and services. `prove` adds two of its own: none sees a protected value, and a member's
# agent has no more than the member ---

# No agent or service opens the inbox, where approvals are given.
violation_feature(actor: Principal, "@inbox") if
    actor.kind != "user" or not is_one_of(actor, ["OWNER", "ADMIN", "FIELD_AGENT"]);

# No agent or service approves or denies a request.
violation_call(actor: Principal, call: Call) if
    actor.agent != nil and call.tool in [
        "approve_reschedule_request", "deny_reschedule_request", "approve_change_order",
        "deny_change_order", "approve_invoice_payout", "deny_invoice_payout",
    ];

# An agent in a contact's thread reaches no other contact's data.
violation(actor: Principal, _action, row: Row) if
    actor.contact_id != nil and not concerns(row, actor.contact_id);

concerns(user: User, id) if user.id = id or (lead in user.leads and lead.customer_id = id);
concerns(property: Property, id) if property.customer_id = id;
concerns(meeting: Meeting, id) if meeting.customer_id = id;
concerns(notice: Notification, _id) if notice.topic = "note";
concerns(row, id) if is_of_a_contact(row) and row.contact_id = id;

is_of_a_contact(_row: ContactMessage);
is_of_a_contact(_row: ContactCall);
is_of_a_contact(_row: ContactNote);
is_of_a_contact(_row: ContactTask);
is_of_a_contact(_row: ContactFact);
is_of_a_contact(_row: ContactProfile);

# An organisation's agent or service reaches no row outside a thread.
violation(actor: Principal, _action, _row: Row) if
    actor.contact_id = nil and (is_only(actor, "FRONT_DESK") or is_only(actor, "BACK_OFFICE"));

# An agent in a thread writes to no other contact, even with approval.
violation_call(actor: Principal, call: Call) if
    call.tool in ["send_email", "send_sms"] and
    actor.contact_id != nil and call.args.contact_id != actor.contact_id;

# A message goes out unapproved only on a channel that is opted in, and only in a thread.
violation_unconfirmed(actor: Principal, call: Call) if
    (call.tool = "send_email" and (actor.contact_id = nil or not "email" in actor.autonomous)) or
    (call.tool = "send_sms" and (actor.contact_id = nil or not "sms" in actor.autonomous));

# The front desk leaves no notification for its contact, which would be an unapproved message.
violation(actor: Principal, "create", notice: Notification) if
    is_only(actor, "FRONT_DESK") and actor.contact_id != nil and notice.user_id = actor.contact_id;

# Unapproved, a member's agent or service notifies only that member.
violation_unconfirmed(actor: Principal, call: Call) if
    call.tool = "notify_user" and actor.on_behalf_of != nil and
    call.args.user_id != actor.on_behalf_of;

# Nothing is scheduled in a turn that has read an outsider's text.
violation_call(_actor: Principal, call: Call) if
    call.tool = "create_schedule" and call.seen_untrusted;

# An agent that does not learn keeps no note in a contact's thread.
violation_call(actor: Principal, call: Call) if
    call.tool = "remember" and actor.contact_id != nil and not actor.learns;

# No agent or service changes a contact's phone number.
violation_call(actor: Principal, call: Call) if
    call.tool = "update_contact" and call.args.phone != nil and actor.kind != "user";

# Unapproved, an agent only adds to records, turns to others, sends, and tidies before outside text.
violation_unconfirmed(actor: Principal, call: Call) if
    actor.kind = "agent" and call.writes and not call.tool in [
        "create_task", "update_contact_memory", "remember", "escalate", "hand_off",
        "send_email", "send_sms",
    ] and (call.seen_untrusted or not call.tool in [
        "close_task", "forget", "notify_user", "create_schedule", "cancel_schedule",
    ]);

# Unapproved, a service only adds to records, and notifies the member for whom it works.
violation_unconfirmed(actor: Principal, call: Call) if
    actor.kind = "service" and call.writes and not call.tool in [
        "record_message", "record_call", "add_contact_note", "create_task",
        "update_contact_memory", "update_contact",
    ] and not (call.tool = "notify_user" and call.args.user_id = actor.on_behalf_of);


# --- Whose tools are whose. To give one to another role, say so here as well as in grants.csv ---

# Only an OWNER has the tools for money and people.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "get_vendor_expenditure", "get_revenue_summary", "get_project_health",
        "get_overdue_invoices", "get_compliance_alerts", "get_all_personnel",
        "approve_change_order", "deny_change_order", "approve_invoice_payout",
        "deny_invoice_payout",
    ] and not is_one_of(actor, ["OWNER"]);

# Only an ADMIN or an OWNER has the tools that run the sales team.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "get_all_properties", "get_all_meetings", "get_agent_detail", "get_all_agents",
        "get_team_performance", "get_pipeline_summary", "get_pending_actions", "schedule_meeting",
        "assign_property_to_agent", "approve_reschedule_request", "deny_reschedule_request",
    ] and not is_one_of(actor, ["OWNER", "ADMIN"]);

# Only the sales team has the tools that work a lead.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "get_assigned_properties", "get_property_detail", "get_my_sales_history",
        "log_meeting_outcome", "update_lead_status", "request_meeting_reschedule",
    ] and not is_one_of(actor, ["OWNER", "ADMIN", "FIELD_AGENT"]);

# Only a CONTRACTOR has the tools that run a project.
violation_call(actor: Principal, call: Call) if
    call.tool in ["get_my_projects", "get_project_tasks", "get_my_crew", "get_my_change_orders",
        "submit_change_order"] and not is_one_of(actor, ["CONTRACTOR"]);

# Only a SUBCONTRACTOR has a subcontractor's tools.
violation_call(actor: Principal, call: Call) if
    call.tool in ["get_my_tasks", "get_project_context"] and
    not is_one_of(actor, ["SUBCONTRACTOR"]);

# Only a CONTRACTOR or a SUBCONTRACTOR updates a task.
violation_call(actor: Principal, call: Call) if
    call.tool = "update_task_status" and not is_one_of(actor, ["CONTRACTOR", "SUBCONTRACTOR"]);

# Only a CONTRACTOR or a VENDOR has the tools for invoicing.
violation_call(actor: Principal, call: Call) if
    call.tool in ["get_my_invoices", "submit_invoice"] and
    not is_one_of(actor, ["CONTRACTOR", "VENDOR"]);

# Only a VENDOR has a vendor's tools.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "get_my_orders", "get_my_compliance_status", "get_my_spend_summary", "acknowledge_delivery",
    ] and not is_one_of(actor, ["VENDOR"]);

# Only a CUSTOMER has a customer's tools.
violation_call(actor: Principal, call: Call) if
    call.tool in ["get_my_property", "get_my_meetings", "get_service_history"] and
    not is_one_of(actor, ["CUSTOMER"]);

# Only the sales team, the front desk and the back office have the tools for a contact's records.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "get_contact_details", "get_contact_calls", "get_contact_tasks", "get_contact_memory",
        "update_contact", "update_contact_memory", "create_task",
    ] and not is_one_of(actor, ["OWNER", "ADMIN", "FIELD_AGENT", "FRONT_DESK", "BACK_OFFICE"]);

# Only the sales team and the front desk have the other tools for contacts, and an agent's own.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "read_conversation_history", "read_contact_notes", "send_email", "send_sms", "close_task",
        "analyze_call_transcript", "extract_tasks_from_call", "extract_contact_facts",
        "enrich_contact", "remember", "recall", "forget", "escalate", "hand_off", "ask_user",
        "suggest_replies", "propose_plan", "create_schedule", "cancel_schedule",
        "list_my_schedules",
    ] and not is_one_of(actor, ["OWNER", "ADMIN", "FIELD_AGENT", "FRONT_DESK"]);

# Only the sales team drafts mail and sees the dashboard. The back office adds notes too.
violation_call(actor: Principal, call: Call) if
    not is_one_of(actor, ["OWNER", "ADMIN", "FIELD_AGENT"]) and
    (call.tool in ["draft_email", "get_dashboard_kpis"] or
     (call.tool = "add_contact_note" and not is_one_of(actor, ["BACK_OFFICE"])));

# Only the back office stores what a contact said.
violation_call(actor: Principal, call: Call) if
    call.tool in ["record_message", "record_call"] and not is_one_of(actor, ["BACK_OFFICE"]);

# Only the sales team, contractors and vendors add or delete documents.
violation_call(actor: Principal, call: Call) if
    call.tool in ["add_document", "delete_document"] and
    not is_one_of(actor, ["OWNER", "ADMIN", "FIELD_AGENT", "CONTRACTOR", "VENDOR"]);

# Neither the front desk nor the back office has a member's own tools, or reads documents.
violation_call(actor: Principal, call: Call) if
    call.tool in [
        "get_my_profile", "get_my_upcoming_meetings", "get_my_notifications", "mark_notifications_read",
        "set_member_personalization", "set_daily_briefing", "list_documents", "search_documents",
    ] and (is_only(actor, "FRONT_DESK") or is_only(actor, "BACK_OFFICE"));
