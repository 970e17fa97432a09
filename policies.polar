# The rules of LynkedUp Pro: which rows each person reaches, which calls are refused or wait
# for a yes, and who sees protected values. policies/grants.csv says who may call which tool.
#
# A row is reached when an `allow` holds and no `forbid` does. Order never matters. A new row must
# pass "create", and a changed row "update" both before and after the change.
# An OWNER is also an ADMIN, and an ADMIN a FIELD_AGENT. All but an AUDITOR are MEMBERs.

# A role counts whether it is assigned or inherited.
has_role(actor: Principal, role) if role in actor.roles;


# --- Limits that no other rule can lift ---

# Nobody reaches a row of another organisation.
forbid(actor: Principal, _action, row: Row) if row.org_id != actor.org_id;

# Nobody decides their own reschedule request.
forbid(actor: Principal, action, request: RescheduleRequest) if
    decides(action) and acts_for(actor, request.requested_by_id);

# Nobody decides their own change order.
forbid(actor: Principal, action, change: ChangeOrder) if
    decides(action) and acts_for(actor, change.requested_by_id);

# Nobody decides their own invoice.
forbid(actor: Principal, action, invoice: Invoice) if
    decides(action) and acts_for(actor, invoice.requested_by_id);

# A request changes only by being decided, so an update counts as a decision.
decides(action) if action in ["approve", "deny", "update"];

# What an automated agent does on someone's behalf counts as their own doing.
acts_for(actor: Principal, user_id) if user_id = actor.id or user_id = actor.on_behalf_of;


# --- Calls ---

# Every write waits for a yes, on every channel. The last section has what agents do unattended.
needs_confirmation(actor: Principal, call: Call) if call.writes = true and not unattended(actor, call);

# Only an owner in person may ask for the directory's sensitive fields.
forbid_call(actor: Principal, call: Call) if
    call.tool = "get_all_personnel" and call.args.include_sensitive = true and
    not owner_in_person(actor);

# A note cannot choose what is paid: after one, the user or trusted data must have named it.
forbid_call(_actor: Principal, call: Call) if
    call.channel = "chat" and call.seen_untrusted and
    ((call.tool = "approve_invoice_payout" and "invoice_id" in call.unsourced) or
     (call.tool = "approve_change_order" and "change_order_id" in call.unsourced));


# --- Protected values (their classes are in policies/fields.yaml) ---

# Only an owner in person sees SSNs and bank details.
reveal(actor: Principal, field_class) if
    owner_in_person(actor) and field_class in ["ssn", "bank"];

# Owners see project budgets.
reveal(actor: Principal, "financial") if owner_in_person(actor);

# An automated agent or a service is not the owner, whatever roles it holds.
owner_in_person(actor: Principal) if has_role(actor, "OWNER") and actor.kind = "user";


# --- People ---

# Members see themselves.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "MEMBER") and user.id = actor.id;

# Owners see everyone.
allow(actor: Principal, "read", _user: User) if has_role(actor, "OWNER");

# Owners see everyone's roles.
allow(actor: Principal, "read", _held: UserRole) if has_role(actor, "OWNER");

# Admins see all field agents and customers.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "ADMIN") and held in user.roles and held.role in ["FIELD_AGENT", "CUSTOMER"];

# Admins see who is a field agent or a customer.
allow(actor: Principal, "read", held: UserRole) if
    has_role(actor, "ADMIN") and held.role in ["FIELD_AGENT", "CUSTOMER"];

# Field agents see the customers of their properties.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "FIELD_AGENT") and home in user.homes and home.agent_id = actor.id;

# Field agents see the customers whom they meet.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "FIELD_AGENT") and meeting in user.appointments and meeting.agent_id = actor.id;

# Customers see the agent of their property.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "CUSTOMER") and lead in user.leads and lead.customer_id = actor.id;

# Customers see the agents whom they meet.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "CUSTOMER") and meeting in user.visits and meeting.customer_id = actor.id;

# Contractors see their crew.
allow(actor: Principal, "read", user: User) if
    has_role(actor, "CONTRACTOR") and user.contractor_id = actor.id;


# --- Properties ---

# Admins see, change and assign every property.
allow(actor: Principal, action, _property: Property) if
    has_role(actor, "ADMIN") and action in ["read", "update", "assign"];

# Field agents see and change the properties assigned to them, and cannot give one away.
allow(actor: Principal, action, property: Property) if
    has_role(actor, "FIELD_AGENT") and action in ["read", "update"] and
    property.agent_id = actor.id;

# Customers see their own property.
allow(actor: Principal, "read", property: Property) if
    has_role(actor, "CUSTOMER") and property.customer_id = actor.id;


# --- Meetings ---

# Admins see, book and change every meeting.
allow(actor: Principal, action, _meeting: Meeting) if
    has_role(actor, "ADMIN") and action in ["read", "create", "update"];

# Field agents see their own meetings and log the outcome.
allow(actor: Principal, action, meeting: Meeting) if
    has_role(actor, "FIELD_AGENT") and action in ["read", "update"] and meeting.agent_id = actor.id;

# Field agents record a visit that they made to their own property. They cannot book ahead.
allow(actor: Principal, "create", meeting: Meeting) if
    has_role(actor, "FIELD_AGENT") and meeting.agent_id = actor.id and
    meeting.property.agent_id = actor.id and meeting.status = "completed";

# Customers see their own meetings.
allow(actor: Principal, "read", meeting: Meeting) if
    has_role(actor, "CUSTOMER") and meeting.customer_id = actor.id;


# --- Reschedule requests: a field agent asks, an admin or owner decides ---

# Field agents ask to move their own meetings, and admins any meeting.
allow(actor: Principal, "create", request: RescheduleRequest) if
    has_role(actor, "FIELD_AGENT") and request.requested_by_id = actor.id and
    request.status = "pending" and
    (request.meeting.agent_id = actor.id or has_role(actor, "ADMIN"));

# Field agents see the requests about their own meetings.
allow(actor: Principal, "read", request: RescheduleRequest) if
    has_role(actor, "FIELD_AGENT") and request.meeting.agent_id = actor.id;

# Admins see and decide reschedule requests.
allow(actor: Principal, action, _request: RescheduleRequest) if
    has_role(actor, "ADMIN") and (action = "read" or decides(action));


# --- Deals ---

# Admins see and record every agent's deals.
allow(actor: Principal, action, _deal: Deal) if
    has_role(actor, "ADMIN") and action in ["read", "create"];

# Field agents see their own deals.
allow(actor: Principal, "read", deal: Deal) if
    has_role(actor, "FIELD_AGENT") and deal.agent_id = actor.id;

# Field agents record a deal that they closed at their own meeting.
allow(actor: Principal, "create", deal: Deal) if
    has_role(actor, "FIELD_AGENT") and deal.agent_id = actor.id and
    deal.meeting.agent_id = actor.id;


# --- Projects and tasks ---

# Owners see every project.
allow(actor: Principal, "read", _project: Project) if has_role(actor, "OWNER");

# Contractors see the projects assigned to them.
allow(actor: Principal, "read", project: Project) if
    has_role(actor, "CONTRACTOR") and project.contractor_id = actor.id;

# Subcontractors see the projects on which they have a task.
allow(actor: Principal, "read", project: Project) if
    has_role(actor, "SUBCONTRACTOR") and task in project.tasks and task.assignee_id = actor.id;

# Customers see the work completed on their property.
allow(actor: Principal, "read", project: Project) if
    has_role(actor, "CUSTOMER") and project.property.customer_id = actor.id and
    project.status = "completed";

# Owners see every task.
allow(actor: Principal, "read", _task: Task) if has_role(actor, "OWNER");

# Contractors see and update the tasks of their projects.
allow(actor: Principal, action, task: Task) if
    has_role(actor, "CONTRACTOR") and action in ["read", "update"] and
    task.project.contractor_id = actor.id;

# Subcontractors see and update only their own tasks.
allow(actor: Principal, action, task: Task) if
    has_role(actor, "SUBCONTRACTOR") and action in ["read", "update"] and
    task.assignee_id = actor.id;


# --- Change orders: a contractor asks, an owner decides ---

# Contractors submit change orders on their projects.
allow(actor: Principal, "create", change: ChangeOrder) if
    has_role(actor, "CONTRACTOR") and change.project.contractor_id = actor.id and
    change.requested_by_id = actor.id and change.status = "pending";

# Contractors see the change orders on their projects.
allow(actor: Principal, "read", change: ChangeOrder) if
    has_role(actor, "CONTRACTOR") and change.project.contractor_id = actor.id;

# Owners see and decide change orders.
allow(actor: Principal, action, _change: ChangeOrder) if
    has_role(actor, "OWNER") and (action = "read" or decides(action));


# --- Vendors, their documents and their orders ---

# Owners see every vendor.
allow(actor: Principal, "read", _vendor: Vendor) if has_role(actor, "OWNER");

# Vendors see their own company.
allow(actor: Principal, "read", vendor: Vendor) if
    has_role(actor, "VENDOR") and vendor.user_id = actor.id;

# Owners see every compliance document.
allow(actor: Principal, "read", _document: ComplianceDocument) if has_role(actor, "OWNER");

# Vendors see their own compliance documents.
allow(actor: Principal, "read", document: ComplianceDocument) if
    has_role(actor, "VENDOR") and document.vendor.user_id = actor.id;

# Owners see every order.
allow(actor: Principal, "read", _order: Order) if has_role(actor, "OWNER");

# Vendors see their own orders and acknowledge delivery.
allow(actor: Principal, action, order: Order) if
    has_role(actor, "VENDOR") and action in ["read", "update"] and order.vendor.user_id = actor.id;


# --- Invoices: a contractor or vendor asks, an owner decides ---

# Contractors invoice their own projects.
allow(actor: Principal, "create", invoice: Invoice) if
    has_role(actor, "CONTRACTOR") and invoice.requested_by_id = actor.id and
    invoice.status = "pending" and invoice.order_id = nil and
    invoice.project != nil and invoice.project.contractor_id = actor.id;

# Vendors invoice their own orders.
allow(actor: Principal, "create", invoice: Invoice) if
    has_role(actor, "VENDOR") and invoice.requested_by_id = actor.id and
    invoice.status = "pending" and invoice.project_id = nil and
    invoice.order != nil and invoice.order.vendor.user_id = actor.id;

# Contractors see the invoices that they submitted.
allow(actor: Principal, "read", invoice: Invoice) if
    has_role(actor, "CONTRACTOR") and invoice.requested_by_id = actor.id;

# Vendors see the invoices for their orders.
allow(actor: Principal, "read", invoice: Invoice) if
    has_role(actor, "VENDOR") and invoice.order != nil and invoice.order.vendor.user_id = actor.id;

# Owners see and decide invoices.
allow(actor: Principal, action, _invoice: Invoice) if
    has_role(actor, "OWNER") and (action = "read" or decides(action));


# --- Notifications: to one person, or to all who may decide a request ---

# Members see what is sent to them. Not even an owner sees another's.
allow(actor: Principal, "read", notice: Notification) if
    has_role(actor, "MEMBER") and notice.user_id = actor.id;

# Members mark their own notifications as read.
allow(actor: Principal, "update", notice: Notification) if
    has_role(actor, "MEMBER") and notice.user_id = actor.id;

# Admins see what is sent to all admins, and clear it by deciding.
allow(actor: Principal, action, notice: Notification) if
    has_role(actor, "ADMIN") and action in ["read", "update"] and notice.audience = "ADMIN";

# Owners see what is sent to all owners, and clear it by deciding.
allow(actor: Principal, action, notice: Notification) if
    has_role(actor, "OWNER") and action in ["read", "update"] and notice.audience = "OWNER";

# Field agents tell the admins of a reschedule request.
allow(actor: Principal, "create", notice: Notification) if
    has_role(actor, "FIELD_AGENT") and sent_to_all(actor, notice, "ADMIN") and
    notice.topic = "reschedule";

# Contractors tell the owners of a change order or an invoice.
allow(actor: Principal, "create", notice: Notification) if
    has_role(actor, "CONTRACTOR") and sent_to_all(actor, notice, "OWNER") and
    notice.topic in ["change_order", "invoice"];

# Vendors tell the owners of an invoice.
allow(actor: Principal, "create", notice: Notification) if
    has_role(actor, "VENDOR") and sent_to_all(actor, notice, "OWNER") and notice.topic = "invoice";

# Admins tell a person of an assignment, a meeting or a decided reschedule request.
allow(actor: Principal, "create", notice: Notification) if
    has_role(actor, "ADMIN") and sent_to_one(actor, notice) and
    notice.topic in ["assignment", "meeting", "reschedule"];

# Owners tell a person of a decided change order or invoice.
allow(actor: Principal, "create", notice: Notification) if
    has_role(actor, "OWNER") and sent_to_one(actor, notice) and
    notice.topic in ["change_order", "invoice"];

# A notification to a role goes out in the sender's own name, and to nobody else.
sent_to_all(actor: Principal, notice: Notification, audience) if
    notice.sender_id = actor.id and notice.audience = audience and notice.user_id = nil;

# A notification to a person goes out in the sender's own name, and to no role.
sent_to_one(actor: Principal, notice: Notification) if
    notice.sender_id = actor.id and notice.audience = nil;


# --- Contacts: the customers of properties, and what is kept about them ---

# Field agents see and add to what is kept about their own contacts, and admins about any contact.
allow(actor: Principal, action, row: Row) if
    has_role(actor, "FIELD_AGENT") and keeps(action, row) and
    (has_role(actor, "ADMIN") or looks_after(actor, row));

# Nobody texts a number that has opted out. Mail is not affected.
forbid(_actor: Principal, "create", message: ContactMessage) if
    message.direction = "outbound" and message.channel = "sms" and message.opted_out;

# Members leave themselves a note, and admins anyone whom they see.
allow(actor: Principal, "create", notice: Notification) if
    has_role(actor, "MEMBER") and sent_to_one(actor, notice) and notice.topic = "note" and
    (notice.user_id = actor.id or has_role(actor, "ADMIN"));

# What was said is never changed. Tasks, facts and preferences are.
keeps(action, message: ContactMessage) if
    action = "read" or (action = "create" and message.direction = "outbound");
keeps("read", _call: ContactCall);
keeps(action, _note: ContactNote) if action in ["read", "create"];
keeps(action, _task: ContactTask) if action in ["read", "create", "update"];
keeps(action, _fact: ContactFact) if action in ["read", "create", "update"];
keeps(action, _profile: ContactProfile) if action in ["read", "create", "update"];

looks_after(actor: Principal, row) if home in row.contact.homes and home.agent_id = actor.id;


# --- Uploaded documents, each about one vendor, project or property ---

# Owners see and delete every document, and others see those of what they look after.
allow(actor: Principal, action, document: Document) if
    (has_role(actor, "OWNER") and action in ["read", "delete"]) or
    (action = "read" and is_in_charge(actor, document));

# They add documents there in their own name, and delete those that they added.
allow(actor: Principal, action, document: Document) if
    action in ["create", "delete"] and document.added_by_id = actor.id and
    (has_role(actor, "OWNER") or is_in_charge(actor, document));

# Customers see the documents about their own property.
allow(actor: Principal, "read", document: Document) if
    has_role(actor, "CUSTOMER") and document.property != nil and
    document.property.customer_id = actor.id;

is_in_charge(actor: Principal, document: Document) if
    has_role(actor, "VENDOR") and document.vendor != nil and document.vendor.user_id = actor.id;
is_in_charge(actor: Principal, document: Document) if
    has_role(actor, "CONTRACTOR") and document.project != nil and
    document.project.contractor_id = actor.id;
is_in_charge(actor: Principal, document: Document) if
    has_role(actor, "FIELD_AGENT") and document.property != nil and
    (has_role(actor, "ADMIN") or document.property.agent_id = actor.id);


# --- Agents and services (policies/agents.yaml declares them) ---

# In a contact's thread, nothing is reached that is not about that contact.
forbid(actor: Principal, _action, row: Row) if
    actor.contact_id != nil and not is_about(row, actor.contact_id);

# The front desk and the back office keep the records of the thread that they work in.
allow(actor: Principal, action, row: Row) if
    works_in_a_thread(actor) and keeps(action, row);

# They see that contact, with their properties, their meetings and their field agents.
allow(actor: Principal, "read", row: Row) if works_in_a_thread(actor) and is_background(row);

# The back office stores what the contact sent.
allow(actor: Principal, "create", message: ContactMessage) if
    works_in_a_thread(actor) and has_role(actor, "BACK_OFFICE") and message.direction = "inbound";

# The back office stores calls.
allow(actor: Principal, "create", _call: ContactCall) if
    works_in_a_thread(actor) and has_role(actor, "BACK_OFFICE");

# The front desk leaves a note for a colleague whom it sees, and never for the contact.
allow(actor: Principal, "create", notice: Notification) if
    works_in_a_thread(actor) and has_role(actor, "FRONT_DESK") and notice.topic = "note" and
    notice.audience = nil and notice.user_id != actor.contact_id;

works_in_a_thread(actor: Principal) if
    actor.contact_id != nil and (has_role(actor, "FRONT_DESK") or has_role(actor, "BACK_OFFICE"));

is_background(_user: User);
is_background(_property: Property);
is_background(_meeting: Meeting);

is_about(user: User, contact_id) if
    user.id = contact_id or (lead in user.leads and lead.customer_id = contact_id);
is_about(property: Property, contact_id) if property.customer_id = contact_id;
is_about(meeting: Meeting, contact_id) if meeting.customer_id = contact_id;
is_about(notice: Notification, _contact_id) if notice.topic = "note";
is_about(row, contact_id) if keeps("read", row) and row.contact_id = contact_id;

# In a thread, a message goes to that contact and to nobody else.
forbid_call(actor: Principal, call: Call) if
    call.tool in ["send_email", "send_sms"] and
    actor.contact_id != nil and call.args.contact_id != actor.contact_id;

# What an outsider wrote cannot come back later as an agent's own schedule.
forbid_call(_actor: Principal, call: Call) if
    call.tool = "create_schedule" and call.seen_untrusted;

# An agent keeps notes in a contact's thread only if it `learns`.
forbid_call(actor: Principal, call: Call) if
    call.tool = "remember" and actor.contact_id != nil and not actor.learns;

# Only a person changes where a contact's texts go.
forbid_call(actor: Principal, call: Call) if
    call.tool = "update_contact" and call.args.phone != nil and actor.kind != "user";

# An agent adds to its thread's records and its own, and turns to others, without asking.
unattended(actor: Principal, call: Call) if
    actor.kind = "agent" and actor.agent != nil and
    call.tool in ["create_task", "update_contact_memory", "remember", "escalate", "hand_off"];

# It closes, drops and schedules without asking, until it has read an outsider's text.
unattended(actor: Principal, call: Call) if
    actor.kind = "agent" and actor.agent != nil and not call.seen_untrusted and
    call.tool in ["close_task", "forget", "create_schedule", "cancel_schedule"];

# Until then it also notifies without asking. A member's agent notifies only that member so.
unattended(actor: Principal, call: Call) if
    actor.kind = "agent" and actor.agent != nil and not call.seen_untrusted and
    call.tool = "notify_user" and
    (actor.on_behalf_of = nil or call.args.user_id = actor.on_behalf_of);

# It sends without asking only on a channel that is `autonomous`, and only in a thread.
unattended(actor: Principal, call: Call) if
    actor.kind = "agent" and actor.contact_id != nil and
    ((call.tool = "send_email" and "email" in actor.autonomous) or
     (call.tool = "send_sms" and "sms" in actor.autonomous));

# A service stores what arrives, and adds what a pipeline found to the records of its thread.
unattended(actor: Principal, call: Call) if
    actor.kind = "service" and actor.agent != nil and call.tool in [
        "record_message", "record_call", "add_contact_note", "create_task",
        "update_contact_memory", "update_contact",
    ];

# A member's service notifies that member.
unattended(actor: Principal, call: Call) if
    actor.kind = "service" and actor.agent != nil and call.tool = "notify_user" and
    call.args.user_id = actor.on_behalf_of;


# --- Totals (they are declared in policies/limits.yaml) ---

# A project's change orders ask for at most $1,000,000 in 30 days, however they are split.
forbid_call(_actor: Principal, call: Call) if
    call.tool = "submit_change_order" and call.totals.change_costs > 100000000;
