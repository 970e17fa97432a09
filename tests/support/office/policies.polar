has_role(actor: Principal, role) if role in actor.roles;
forbid(actor: Principal, _action, row: Row) if row.org_id != actor.org_id;
allow(actor: Principal, _action, _row: Row) if has_role(actor, "BOSS");
allow(_actor: Principal, "read", _person: Person);
allow(actor: Principal, "read", folder: Folder) if folder.owner_id = actor.id;
allow(actor: Principal, action, note: Note) if
    action in ["read", "create", "update", "close"] and note.folder.owner_id = actor.id;
forbid_call(actor: Principal, call: Call) if
    call.tool = "list_people" and call.args.sensitive = true and not has_role(actor, "BOSS");
needs_confirmation(_actor: Principal, call: Call) if
    call.writes = true and call.tool != "careless_write";
reveal(actor: Principal, _class) if has_role(actor, "BOSS");
