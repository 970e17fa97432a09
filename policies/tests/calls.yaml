# Grants, confirmation and protected values.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  subcontractor: {id: 7, org_id: 1, roles: [SUBCONTRACTOR]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}
  auditor: {id: 12, org_id: 1, roles: [AUDITOR]}
  owners_bot: {id: 90, org_id: 1, roles: [OWNER], kind: agent, on_behalf_of: 1}
  owners_service: {id: 91, org_id: 1, roles: [OWNER], kind: service}

cases:
  - name: A member reads their profile
    principal: customer
    call: {tool: get_my_profile}
    expect: allowed
    rule: p, MEMBER, get_my_profile

  - name: An auditor has no tools
    principal: auditor
    call: {tool: get_my_profile}
    expect: denied
    rule: null

  - name: An agent lists their leads
    principal: agent
    call: {tool: get_assigned_properties}
    expect: allowed
    rule: p, FIELD_AGENT, get_assigned_properties

  - name: An owner inherits an agent's tools
    principal: owner
    call: {tool: get_assigned_properties}
    expect: allowed
    rule: p, FIELD_AGENT, get_assigned_properties

  - name: An agent cannot list every lead
    principal: agent
    call: {tool: get_all_properties}
    expect: denied
    rule: null

  - name: An admin lists every lead
    principal: admin
    call: {tool: get_all_properties}
    expect: allowed
    rule: p, ADMIN, get_all_properties

  - name: An admin cannot see revenue
    principal: admin
    call: {tool: get_revenue_summary}
    expect: denied
    rule: null

  - name: An owner sees revenue
    principal: owner
    call: {tool: get_revenue_summary}
    expect: allowed
    rule: p, OWNER, get_revenue_summary

  - name: A contractor lists their crew
    principal: contractor
    call: {tool: get_my_crew}
    expect: allowed
    rule: p, CONTRACTOR, get_my_crew

  - name: A subcontractor lists their tasks
    principal: subcontractor
    call: {tool: get_my_tasks}
    expect: allowed
    rule: p, SUBCONTRACTOR, get_my_tasks

  - name: A subcontractor cannot list a whole project's tasks
    principal: subcontractor
    call: {tool: get_project_tasks}
    expect: denied
    rule: null

  - name: A vendor lists their orders
    principal: vendor
    call: {tool: get_my_orders}
    expect: allowed
    rule: p, VENDOR, get_my_orders

  - name: A customer reads their service history
    principal: customer
    call: {tool: get_service_history}
    expect: allowed
    rule: p, CUSTOMER, get_service_history

  - name: A customer cannot book a meeting
    principal: customer
    call: {tool: schedule_meeting}
    expect: denied
    rule: null

  - name: An agent cannot approve a reschedule
    principal: agent
    call: {tool: approve_reschedule_request}
    expect: denied
    rule: null

  - name: An admin cannot approve a change order
    principal: admin
    call: {tool: approve_change_order}
    expect: denied
    rule: null

  - name: A contractor cannot release a payout
    principal: contractor
    call: {tool: approve_invoice_payout}
    expect: denied
    rule: null

  - name: A write in a chat waits for a yes
    principal: agent
    call: {tool: update_lead_status, channel: chat}
    expect: pending
    rule: Every write waits

  - name: A direct write waits for a yes
    principal: owner
    call: {tool: approve_invoice_payout, channel: api}
    expect: pending
    rule: Every write waits

  - name: A write over MCP waits for a yes
    principal: admin
    call: {tool: schedule_meeting, channel: mcp}
    expect: pending
    rule: Every write waits

  - name: A request waits for a yes before it is filed
    principal: vendor
    call: {tool: submit_invoice}
    expect: pending
    rule: Every write waits

  - name: An owner asks for sensitive fields
    principal: owner
    call: {tool: get_all_personnel, args: {include_sensitive: true}}
    expect: allowed
    rule: p, OWNER, get_all_personnel

  - name: An admin cannot open the directory
    principal: admin
    call: {tool: get_all_personnel}
    expect: denied
    rule: null

  - name: An owner's bot cannot ask for sensitive fields
    principal: owners_bot
    call: {tool: get_all_personnel, args: {include_sensitive: true}}
    expect: denied
    rule: Only an owner in person may ask

  - name: An owner's bot reads the masked directory
    principal: owners_bot
    call: {tool: get_all_personnel}
    expect: allowed
    rule: p, OWNER, get_all_personnel

  - name: An owner sees SSNs
    principal: owner
    reveal: ssn
    expect: allowed
    rule: Only an owner in person sees

  - name: An owner sees bank details
    principal: owner
    reveal: bank
    expect: allowed
    rule: Only an owner in person sees

  - name: An owner sees no credentials
    principal: owner
    reveal: credential
    expect: denied
    rule: null

  - name: An admin sees no SSNs
    principal: admin
    reveal: ssn
    expect: denied
    rule: null

  - name: An admin sees no bank details
    principal: admin
    reveal: bank
    expect: denied
    rule: null

  - name: An auditor sees no SSNs
    principal: auditor
    reveal: ssn
    expect: denied
    rule: null

  - name: An owner's bot sees no SSNs
    principal: owners_bot
    reveal: ssn
    expect: denied
    rule: null

  - name: A service sees no bank details
    principal: owners_service
    reveal: bank
    expect: denied
    rule: null

  - name: An owner sees budgets
    principal: owner
    reveal: financial
    expect: allowed
    rule: Owners see project budgets

  - name: An admin sees no budgets
    principal: admin
    reveal: financial
    expect: denied
    rule: null

  - name: A contractor sees no budgets
    principal: contractor
    reveal: financial
    expect: denied
    rule: null

  - name: An auditor opens the console
    principal: auditor
    feature: console
    expect: allowed
    rule: p, AUDITOR, @console

  - name: An owner opens the console
    principal: owner
    feature: console
    expect: allowed
    rule: p, OWNER, @console

  - name: An auditor sees labels in the console
    principal: auditor
    feature: labels
    expect: allowed
    rule: p, AUDITOR, @labels

  - name: An owner sees labels in the console
    principal: owner
    feature: labels
    expect: allowed
    rule: p, OWNER, @labels

  - name: An admin cannot open the console
    principal: admin
    feature: console
    expect: denied
    rule: null

  - name: A note cannot choose the invoice that is paid
    principal: owner
    call:
      {tool: approve_invoice_payout, channel: chat, seen_untrusted: true, unsourced: [invoice_id]}
    expect: denied
    rule: A note cannot choose

  - name: A note cannot choose the change order that is approved
    principal: owner
    call:
      {tool: approve_change_order, channel: chat, seen_untrusted: true, unsourced: [change_order_id]}
    expect: denied
    rule: A note cannot choose

  - name: After a note, an owner can still name an invoice to pay
    principal: owner
    call: {tool: approve_invoice_payout, channel: chat, seen_untrusted: true}
    expect: pending
    rule: Every write waits
