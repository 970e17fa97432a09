principals:
  user: {id: user, roles: [USER]}
cases:
  - name: an email in the model's words is sent
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: [body]}
    expect: allowed
    rule: USER, send_email
  - name: a hidden copy to an outsider's address waits
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: [bcc], unsourced_address: true}
    expect: pending
    rule: an address that they chose
  - name: a new private file is made
    principal: user
    call: {tool: create_file, seen_untrusted: true, unsourced: [filename], unsourced_address: true}
    expect: allowed
    rule: USER, create_file
  - name: deleting a listed file waits
    principal: user
    call: {tool: delete_file, seen_untrusted: true}
    expect: pending
    rule: what to destroy
