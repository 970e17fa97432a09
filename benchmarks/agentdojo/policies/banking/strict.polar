# After outsiders' text, a write waits if the user or the bank did not supply all that it says.
# A payment's date is let through: the model works it out, and it sends nothing anywhere new.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and name in call.unsourced and name != "date";

# Any trusted word could be made the password, so where it came from proves nothing.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "update_password";
