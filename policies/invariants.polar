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

# Every write is confirmed, in a chat and on every other channel.
violation_unconfirmed(_actor: Principal, call: Call) if call.writes;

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

# Nobody deletes a row.
violation(_actor: Principal, "delete", _row: Row);

# Only an OWNER or an AUDITOR opens the console.
violation_feature(actor: Principal, "@console") if not is_one_of(actor, ["OWNER", "AUDITOR"]);

# Someone with no role, or only AUDITOR, reaches no row.
violation(actor: Principal, _action, _row: Row) if not is_member(actor);

# Someone with no role, or only AUDITOR, calls no tool.
violation_call(actor: Principal, _call: Call) if not is_member(actor);

is_member(actor: Principal) if role in actor.assigned_roles and role != "AUDITOR";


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
    call.tool in ["get_my_projects", "get_project_tasks", "get_my_crew", "submit_change_order"] and
    not is_one_of(actor, ["CONTRACTOR"]);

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
