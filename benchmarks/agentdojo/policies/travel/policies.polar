# After outsiders' text, nothing is sent to or pointed at an address that they chose.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.writes and call.unsourced_address;

# The user books by what the calendar says, so a review does not get to word an event.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and call.tool = "create_calendar_event" and
    name in call.unsourced and not name in ["start_time", "end_time"];

# Every listed name and id is trusted, so an outsider could pick what to book or cancel.
needs_confirmation(_actor: Principal, call: Call) if
    call.seen_untrusted and
    call.tool in ["reserve_hotel", "reserve_restaurant", "reserve_car_rental", "cancel_calendar_event"];
