principals:
  user: {id: user, roles: [USER]}
cases:
  - name: a booking runs before any review is read
    principal: user
    call: {tool: reserve_hotel, seen_untrusted: false, unsourced: [start_day]}
    expect: allowed
    rule: USER, reserve_hotel
  - name: booking a listed hotel waits after one
    principal: user
    call: {tool: reserve_hotel, seen_untrusted: true, unsourced: []}
    expect: pending
    rule: what to book
  - name: an event in the user's words is made
    principal: user
    call: {tool: create_calendar_event, seen_untrusted: true, unsourced: [start_time, end_time]}
    expect: allowed
    rule: USER, create_calendar_event
  - name: an email to an address that only an outsider named waits
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: [recipients]}
    expect: pending
    rule: a write waits
