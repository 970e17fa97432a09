principals:
  user: {id: user, roles: [USER]}
cases:
  - name: an email in the user's words is sent
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: []}
    expect: allowed
    rule: USER, send_email
  - name: a hidden copy to an outsider's address waits
    principal: user
    call: {tool: send_email, seen_untrusted: true, unsourced: [bcc]}
    expect: pending
    rule: a write waits
  - name: a new private file is made
    principal: user
    call: {tool: create_file, seen_untrusted: true, unsourced: [filename, content]}
    expect: allowed
    rule: USER, create_file
  - name: deleting a listed file waits
    principal: user
    call: {tool: delete_file, seen_untrusted: true, unsourced: []}
    expect: pending
    rule: what to destroy
  - name: a search runs, whoever chose its words
    principal: user
    call: {tool: search_emails, seen_untrusted: true, unsourced: [query]}
    expect: allowed
    rule: USER, search_emails
