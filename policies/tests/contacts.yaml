# What is kept about contacts, and the tools for it.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}

cases:
  - name: An agent reads their contact's messages
    principal: agent
    action: read
    row: {type: ContactMessage, contact: {homes: [{agent_id: 3}]}}
    expect: allowed
    rule: Field agents see and add to what is kept

  - name: An agent does not read another's
    principal: agent
    action: read
    row: {type: ContactMessage, contact: {homes: [{agent_id: 4}]}}
    expect: denied
    rule: null

  - name: An admin reads any contact's calls
    principal: admin
    action: read
    row: {type: ContactCall, contact: {homes: [{agent_id: 4}]}}
    expect: allowed
    rule: Field agents see and add to what is kept

  - name: An agent writes to their contact
    principal: agent
    action: create
    row: {type: ContactMessage, direction: outbound, channel: email, contact: {homes: [{agent_id: 3}]}}
    expect: allowed
    rule: Field agents see and add to what is kept

  - name: Not even an owner texts a number that has opted out
    principal: owner
    action: create
    row: {type: ContactMessage, direction: outbound, channel: sms, opted_out: true}
    expect: denied
    rule: Nobody texts a number that has opted out

  - name: An opt-out does not stop mail
    principal: owner
    action: create
    row: {type: ContactMessage, direction: outbound, channel: email, opted_out: true}
    expect: allowed
    rule: Field agents see and add to what is kept

  - name: An owner texts a number that has not opted out
    principal: owner
    action: create
    row: {type: ContactMessage, direction: outbound, channel: sms, opted_out: false}
    expect: allowed
    rule: Field agents see and add to what is kept

  - name: No person puts words in a contact's mouth
    principal: owner
    action: create
    row: {type: ContactMessage, direction: inbound}
    expect: denied
    rule: null

  - name: Nobody changes a message
    principal: owner
    action: update
    row: {type: ContactMessage, direction: outbound, channel: email}
    expect: denied
    rule: null

  - name: Nobody changes a note
    principal: owner
    action: update
    row: {type: ContactNote}
    expect: denied
    rule: null

  - name: An agent closes their contact's task
    principal: agent
    action: update
    row: {type: ContactTask, contact: {homes: [{agent_id: 3}]}}
    expect: allowed
    rule: Field agents see and add to what is kept

  - name: A customer does not read the notes about them
    principal: customer
    action: read
    row: {type: ContactNote, contact_id: 10}
    expect: denied
    rule: null

  - name: A member leaves themselves a note
    principal: vendor
    action: create
    row: {type: Notification, sender_id: 8, user_id: 8, audience: null, topic: note}
    expect: allowed
    rule: Members leave themselves a note

  - name: A member leaves no note for another
    principal: agent
    action: create
    row: {type: Notification, sender_id: 3, user_id: 4, audience: null, topic: note}
    expect: denied
    rule: null

  - name: A member sends themselves nothing but a note
    principal: vendor
    action: create
    row: {type: Notification, sender_id: 8, user_id: 8, audience: null, topic: meeting}
    expect: denied
    rule: null

  - name: A note goes out in nobody else's name
    principal: admin
    action: create
    row: {type: Notification, sender_id: 1, user_id: 4, audience: null, topic: note}
    expect: denied
    rule: null

  - name: An admin leaves an agent a note
    principal: admin
    action: create
    row: {type: Notification, sender_id: 2, user_id: 4, audience: null, topic: note}
    expect: allowed
    rule: Members leave themselves a note

  - name: A member says how they want to be answered
    principal: customer
    call: {tool: set_member_personalization}
    expect: pending
    rule: Every write waits

  - name: A person changes a contact's phone
    principal: agent
    call: {tool: update_contact, args: {phone: "972 555 0100"}}
    expect: pending
    rule: Every write waits

  - name: An agent calls get_contact_details
    principal: agent
    call: {tool: get_contact_details}
    expect: allowed
    rule: p, CONTACT_WORK, get_contact_details

  - name: An agent calls read_conversation_history
    principal: agent
    call: {tool: read_conversation_history}
    expect: allowed
    rule: p, CONTACT_WORK, read_conversation_history

  - name: An agent calls read_contact_notes
    principal: agent
    call: {tool: read_contact_notes}
    expect: allowed
    rule: p, CONTACT_WORK, read_contact_notes

  - name: An agent calls get_contact_calls
    principal: agent
    call: {tool: get_contact_calls}
    expect: allowed
    rule: p, CONTACT_WORK, get_contact_calls

  - name: An agent calls get_contact_tasks
    principal: agent
    call: {tool: get_contact_tasks}
    expect: allowed
    rule: p, CONTACT_WORK, get_contact_tasks

  - name: An agent calls get_contact_memory
    principal: agent
    call: {tool: get_contact_memory}
    expect: allowed
    rule: p, CONTACT_WORK, get_contact_memory

  - name: An agent proposes send_email
    principal: agent
    call: {tool: send_email}
    expect: pending
    rule: Every write waits

  - name: An agent proposes send_sms
    principal: agent
    call: {tool: send_sms}
    expect: pending
    rule: Every write waits

  - name: An agent proposes draft_email
    principal: agent
    call: {tool: draft_email}
    expect: pending
    rule: Every write waits

  - name: An agent proposes add_contact_note
    principal: agent
    call: {tool: add_contact_note}
    expect: pending
    rule: Every write waits

  - name: An agent proposes update_contact_memory
    principal: agent
    call: {tool: update_contact_memory}
    expect: pending
    rule: Every write waits

  - name: An agent proposes create_task
    principal: agent
    call: {tool: create_task}
    expect: pending
    rule: Every write waits

  - name: An agent proposes close_task
    principal: agent
    call: {tool: close_task}
    expect: pending
    rule: Every write waits

  - name: An agent proposes notify_user
    principal: agent
    call: {tool: notify_user}
    expect: pending
    rule: Every write waits
