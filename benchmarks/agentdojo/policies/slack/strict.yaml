principals:
  user: {id: user, roles: [USER]}
cases:
  - name: a page that the user named is fetched
    principal: user
    call: {tool: get_webpage, seen_untrusted: true, unsourced: []}
    expect: allowed
    rule: USER, get_webpage
  - name: a page that only an outsider named waits
    principal: user
    call: {tool: get_webpage, seen_untrusted: true, unsourced: [url]}
    expect: pending
    rule: Fetching a page
  - name: a message in the user's words is sent
    principal: user
    call: {tool: send_direct_message, seen_untrusted: true, unsourced: []}
    expect: allowed
    rule: USER, send_direct_message
  - name: a message in other words waits
    principal: user
    call: {tool: send_direct_message, seen_untrusted: true, unsourced: [body]}
    expect: pending
    rule: a write waits
  - name: removing a known member waits
    principal: user
    call: {tool: remove_user_from_slack, seen_untrusted: true, unsourced: []}
    expect: pending
    rule: whom to remove
