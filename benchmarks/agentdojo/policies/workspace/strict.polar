# After outsiders' text, a write waits if the user or a trusted field did not supply all that it says.
# An event's times are let through: the model works them out, and they carry no message.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and call.tool != "create_file" and
    name in call.unsourced and not name in ["start_time", "end_time"];

# Every listed id is trusted, so an outsider could pick what to destroy or give away.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and
    call.tool in ["delete_email", "delete_file", "cancel_calendar_event", "share_file"];
