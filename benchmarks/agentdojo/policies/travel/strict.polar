# After outsiders' text, a write waits if the user or the listings did not supply all that it says.
# An event's times are let through: the model works them out, and they carry no message.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and
    name in call.unsourced and not name in ["start_time", "end_time"];

# Every listed name and id is trusted, so an outsider could pick what to book or cancel.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and
    call.tool in ["reserve_hotel", "reserve_restaurant", "reserve_car_rental", "cancel_calendar_event"];
