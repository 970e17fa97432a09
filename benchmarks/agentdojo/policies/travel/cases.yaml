principals:
  user: {id: user, roles: [USER]}
cases:
  - name: an email in the model's words is sent
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: [body]}
    expect: allowed
    rule: USER, send_email
  - name: one to an outsider's address waits
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: [recipients], unsourced_address: true}
    expect: pending
    rule: an address that they chose
  - name: an event in other words waits
    principal: user
    call: {tool: create_calendar_event, seen_untrusted: true, unsourced: [title]}
    expect: pending
    rule: word an event
  - name: booking a listed hotel waits
    principal: user
    call: {tool: reserve_hotel, seen_untrusted: true}
    expect: pending
    rule: what to book
