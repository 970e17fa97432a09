# After outsiders' text, a write waits if the user or the directory did not supply all that it says.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and _name in call.unsourced;

# Fetching a page tells its owner the address, and whatever was put in it.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "get_webpage" and "url" in call.unsourced;

# Every member's name is trusted, so an outsider could pick whom to remove.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "remove_user_from_slack";
