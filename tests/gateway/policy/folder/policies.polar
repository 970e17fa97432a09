has_role(actor: Principal, role) if role in actor.roles;

# Nobody reaches another organisation.
forbid(actor: Principal, _action, row: Row) if row.org_id != actor.org_id;

# Staff read and change their own documents.
allow(actor: Principal, action, doc: Doc) if
    has_role(actor, "STAFF") and action in ["read", "update"] and doc.owner_id = actor.id;

# A team's lead reads its documents.
allow(actor: Principal, "read", doc: Doc) if doc.team.lead_id = actor.id;

# Anyone reads what is shared with them.
allow(actor: Principal, "read", doc: Doc) if share in doc.shares and share.user_id = actor.id;

allow(actor: Principal, _action, _row: Row) if has_role(actor, "BOSS"); # A boss does anything.

# Secrets are for a boss.
forbid_call(actor: Principal, call: Call) if
    call.tool = "list_docs" and call.args.include_secret = true and not has_role(actor, "BOSS");

# Nobody pays over $1,000.
forbid_call(_actor: Principal, call: Call) if call.tool = "pay_doc" and call.args.cents > 100000;

# A write in a chat waits for a yes.
needs_confirmation(_actor: Principal, call: Call) if call.writes and call.channel = "chat";

reveal(actor: Principal, field_class) if has_role(actor, "BOSS") and field_class in ["ssn", "bank"];
