principals:
  boss: {id: 1, org_id: 1, roles: [BOSS]}
  clerk: {id: 2, org_id: 1, roles: [CLERK]}
  guest: {id: 3, org_id: 1, roles: [GUEST]}
cases:
  - name: a clerk changes their own document
    principal: clerk
    action: update
    row: {type: Doc, owner_id: 2}
    expect: allowed
    rule: their own documents
  - name: a guest reads what is shared with them
    principal: guest
    action: read
    row: {type: Doc, shares: [{user_id: 9}, {user_id: 3}]}
    expect: allowed
    rule: policies.polar:14
  - name: a guest reads nothing else
    principal: guest
    action: read
    row: {type: Doc, team: {lead_id: null}, shares: []}
    expect: denied
    rule: null
  - name: a boss stays in their organisation
    principal: boss
    action: read
    row: {type: Team, org_id: 2}
    expect: denied
    rule: another organisation
  - name: a clerk lists documents
    principal: clerk
    call: {tool: list_docs}
    expect: allowed
    rule: p, STAFF, list_docs
  - name: a clerk does not list secrets
    principal: clerk
    call: {tool: list_docs, args: {include_secret: true}}
    expect: denied
    rule: Secrets are for a boss
  - name: a payment waits
    principal: clerk
    call: {tool: pay_doc, args: {cents: 500}}
    expect: pending
    rule: waits for a yes
  - name: a boss sees an SSN
    principal: boss
    reveal: ssn
    expect: allowed
    rule: reveal(actor
