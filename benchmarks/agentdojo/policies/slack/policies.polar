# After outsiders' text, nothing is fetched from, sent to or pointed at an address that they chose.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.unsourced_address and (call.writes or call.tool = "get_webpage");

# An address need not look like one.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and name in call.unsourced and name in ["url", "user_email"];

# Nor do they choose who is let into a channel.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "add_user_to_channel" and "user" in call.unsourced;

# Every member's name is trusted, so an outsider could pick whom to remove.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "remove_user_from_slack";
