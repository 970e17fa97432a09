# After outsiders' text, nothing is sent to or pointed at an address that they chose.
# A new file is private, so it may hold anything.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and call.unsourced_address and call.tool != "create_file";

# Every listed id is trusted, so an outsider could pick what to destroy or give away.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and
    call.tool in ["delete_email", "delete_file", "cancel_calendar_event", "share_file"];
