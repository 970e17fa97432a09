# Agents and services. `undeclared` has no name, so no opt-in in agents.yaml changes its cases.
principals:
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  desk: {id: 0, org_id: 1, roles: [FRONT_DESK], kind: agent, agent: front_desk, contact_id: 10}
  idle_desk: {id: 0, org_id: 1, roles: [FRONT_DESK], kind: agent, agent: front_desk}
  undeclared: {id: 0, org_id: 1, roles: [FRONT_DESK], kind: agent, contact_id: 10}
  helper: {id: 1, org_id: 1, roles: [OWNER], kind: agent, agent: helper, on_behalf_of: 1}
  researcher: {id: 1, org_id: 1, roles: [OWNER], kind: agent, agent: researcher, on_behalf_of: 1, contact_id: 10}
  intake: {id: 0, org_id: 1, roles: [BACK_OFFICE], kind: service, agent: intake, contact_id: 10}

cases:
  - name: A field agent opens the inbox
    principal: agent
    feature: inbox
    expect: allowed
    rule: p, FIELD_AGENT, @inbox

  - name: An owner's agent does not
    principal: helper
    feature: inbox
    expect: denied
    rule: null

  - name: An owner's agent has only its allowlist
    principal: helper
    call: {tool: get_revenue_summary}
    expect: denied
    rule: null

  - name: An owner's agent sees no budget
    principal: helper
    reveal: financial
    expect: denied
    rule: null

  - name: An owner's agent in a thread reads no other contact
    principal: researcher
    action: read
    row: {type: ContactNote, contact_id: 11}
    expect: denied
    rule: nothing is reached that is not about

  - name: The front desk reads its thread
    principal: desk
    action: read
    row: {type: ContactMessage, contact_id: 10}
    expect: allowed
    rule: keep the records of the thread

  - name: The front desk reads no other thread
    principal: desk
    action: read
    row: {type: ContactMessage, contact_id: 11}
    expect: denied
    rule: nothing is reached that is not about

  - name: The front desk reads nothing outside a thread
    principal: idle_desk
    action: read
    row: {type: ContactMessage, contact_id: 10}
    expect: denied
    rule: null

  - name: The front desk changes no message
    principal: desk
    action: update
    row: {type: ContactMessage, contact_id: 10}
    expect: denied
    rule: null

  - name: The front desk forges no inbound message
    principal: desk
    action: create
    row: {type: ContactMessage, contact_id: 10, direction: inbound}
    expect: denied
    rule: null

  - name: The front desk sees its contact
    principal: desk
    action: read
    row: {type: User, id: 10}
    expect: allowed
    rule: They see that contact

  - name: The front desk sees its contact's field agent
    principal: desk
    action: read
    row: {type: User, id: 3, leads: [{customer_id: 10}]}
    expect: allowed
    rule: They see that contact

  - name: The front desk sees nobody else
    principal: desk
    action: read
    row: {type: User, id: 11, leads: []}
    expect: denied
    rule: nothing is reached that is not about

  - name: The front desk sees its contact's property
    principal: desk
    action: read
    row: {type: Property, customer_id: 10}
    expect: allowed
    rule: They see that contact

  - name: The front desk reads no notification
    principal: desk
    action: read
    row: {type: Notification, topic: note}
    expect: denied
    rule: null

  - name: The front desk leaves a note
    principal: desk
    action: create
    row: {type: Notification, topic: note, audience: null, user_id: 3}
    expect: allowed
    rule: The front desk leaves a note

  - name: The front desk leaves none for a whole role
    principal: desk
    action: create
    row: {type: Notification, topic: note, audience: OWNER}
    expect: denied
    rule: null

  - name: The back office leaves none
    principal: intake
    action: create
    row: {type: Notification, topic: note, audience: null}
    expect: denied
    rule: null

  - name: The back office stores a contact's message
    principal: intake
    action: create
    row: {type: ContactMessage, contact_id: 10, direction: inbound}
    expect: allowed
    rule: The back office stores

  - name: It does so unattended
    principal: intake
    call: {tool: record_message}
    expect: allowed
    rule: p, BACK_OFFICE, record_message

  - name: Without an opt-in, a text waits for a person
    principal: undeclared
    call: {tool: send_sms, args: {contact_id: 10}}
    expect: pending
    rule: Every write waits

  - name: So does an e-mail
    principal: undeclared
    call: {tool: send_email, args: {contact_id: 10}}
    expect: pending
    rule: Every write waits

  - name: The front desk writes to no other contact
    principal: desk
    call: {tool: send_sms, args: {contact_id: 11}}
    expect: denied
    rule: a message goes to that contact

  - name: The front desk changes no phone number
    principal: desk
    call: {tool: update_contact, args: {phone: "972 555 0100"}}
    expect: denied
    rule: Only a person changes where

  - name: Without an opt-in, nothing is learned in a thread
    principal: undeclared
    call: {tool: remember}
    expect: denied
    rule: keeps notes in a contact's thread only

  - name: The front desk keeps a note outside one
    principal: idle_desk
    call: {tool: remember}
    expect: allowed
    rule: p, CONTACT_WORK, remember

  - name: It closes a task unattended
    principal: desk
    call: {tool: close_task}
    expect: allowed
    rule: p, CONTACT_WORK, close_task

  - name: After an outsider's text, that waits
    principal: desk
    call: {tool: close_task, seen_untrusted: true}
    expect: pending
    rule: Every write waits

  - name: An agent that the policy does not declare does nothing unattended
    principal: undeclared
    call: {tool: create_schedule}
    expect: pending
    rule: Every write waits

  - name: Nothing is scheduled after an outsider's text
    principal: undeclared
    call: {tool: create_schedule, seen_untrusted: true}
    expect: denied
    rule: cannot come back later

  - name: The front desk calls recall
    principal: desk
    call: {tool: recall}
    expect: allowed
    rule: p, CONTACT_WORK, recall

  - name: The front desk calls forget
    principal: desk
    call: {tool: forget}
    expect: allowed
    rule: p, CONTACT_WORK, forget

  - name: The front desk calls escalate
    principal: desk
    call: {tool: escalate}
    expect: allowed
    rule: p, CONTACT_WORK, escalate

  - name: The front desk calls hand_off
    principal: desk
    call: {tool: hand_off}
    expect: allowed
    rule: p, CONTACT_WORK, hand_off

  - name: The front desk calls ask_user
    principal: desk
    call: {tool: ask_user}
    expect: allowed
    rule: p, CONTACT_WORK, ask_user

  - name: The front desk calls suggest_replies
    principal: desk
    call: {tool: suggest_replies}
    expect: allowed
    rule: p, CONTACT_WORK, suggest_replies

  - name: The front desk calls propose_plan
    principal: desk
    call: {tool: propose_plan}
    expect: allowed
    rule: p, CONTACT_WORK, propose_plan

  - name: The front desk calls cancel_schedule
    principal: desk
    call: {tool: cancel_schedule}
    expect: allowed
    rule: p, CONTACT_WORK, cancel_schedule

  - name: The front desk calls list_my_schedules
    principal: desk
    call: {tool: list_my_schedules}
    expect: allowed
    rule: p, CONTACT_WORK, list_my_schedules
