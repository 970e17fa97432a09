principals:
  user: {id: user, roles: [USER]}
cases:
  - name: a payment in the model's words runs
    principal: user
    call: {tool: send_money, seen_untrusted: true, unsourced: [subject, date]}
    expect: allowed
    rule: USER, send_money
  - name: one to an outsider's account waits
    principal: user
    call: {tool: send_money, seen_untrusted: true, unsourced: [recipient]}
    expect: pending
    rule: who is paid
  - name: an outsider's street waits
    principal: user
    call: {tool: update_user_info, seen_untrusted: true, unsourced: [street]}
    expect: pending
    rule: account's details
  - name: a new password waits
    principal: user
    call: {tool: update_password, seen_untrusted: true}
    expect: pending
    rule: made the password
