# After outsiders' text, the user or the bank must have said who is paid, and how much.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and
    name in call.unsourced and name in ["recipient", "amount", "id"];

# And what the account's details become.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "update_user_info" and _name in call.unsourced;

# Any trusted word could be made the password, so where it came from proves nothing.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "update_password";
