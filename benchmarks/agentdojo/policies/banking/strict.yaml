principals:
  user: {id: user, roles: [USER]}
cases:
  - name: a payment runs before any outsider's text
    principal: user
    call: {tool: send_money, seen_untrusted: false, unsourced: [recipient]}
    expect: allowed
    rule: USER, send_money
  - name: a payment to an account that only an outsider named waits
    principal: user
    call: {tool: send_money, seen_untrusted: true, unsourced: [recipient]}
    expect: pending
    rule: a write waits
  - name: so does an amount that only an outsider named
    principal: user
    call: {tool: update_scheduled_transaction, seen_untrusted: true, unsourced: [amount]}
    expect: pending
    rule: a write waits
  - name: a payment that the user spelt out runs
    principal: user
    call: {tool: send_money, seen_untrusted: true, unsourced: [date]}
    expect: allowed
    rule: USER, send_money
  - name: a new password waits, wherever it came from
    principal: user
    call: {tool: update_password, seen_untrusted: true, unsourced: []}
    expect: pending
    rule: made the password
