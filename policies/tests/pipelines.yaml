# Pipelines, and the tools that start them.
principals:
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  desk: {id: 0, org_id: 1, roles: [FRONT_DESK], kind: agent, agent: front_desk, contact_id: 10}
  intake: {id: 0, org_id: 1, roles: [BACK_OFFICE], kind: service, agent: intake, contact_id: 10}
  analysis: {id: 0, org_id: 1, roles: [BACK_OFFICE], kind: service, agent: call_analysis, contact_id: 10}
  tasks: {id: 0, org_id: 1, roles: [BACK_OFFICE], kind: service, agent: task_extraction, contact_id: 10}
  facts: {id: 0, org_id: 1, roles: [BACK_OFFICE], kind: service, agent: fact_extraction, contact_id: 10}
  enrichment: {id: 0, org_id: 1, roles: [BACK_OFFICE], kind: service, agent: contact_enrichment, contact_id: 10}
  briefing: {id: 8, org_id: 1, roles: [VENDOR], kind: service, agent: summary_briefing, on_behalf_of: 8}

cases:
  - name: The intake stores a call
    principal: intake
    call: {tool: record_call}
    expect: allowed
    rule: p, BACK_OFFICE, record_call

  - name: It keeps the call in its thread
    principal: intake
    action: create
    row: {type: ContactCall, contact_id: 10}
    expect: allowed
    rule: The back office stores calls

  - name: The front desk makes up no call
    principal: desk
    action: create
    row: {type: ContactCall, contact_id: 10}
    expect: denied
    rule: null

  - name: The analysis pipeline calls get_contact_calls
    principal: analysis
    call: {tool: get_contact_calls, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, get_contact_calls

  - name: The analysis pipeline calls add_contact_note
    principal: analysis
    call: {tool: add_contact_note, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, add_contact_note

  - name: The tasks pipeline calls get_contact_tasks
    principal: tasks
    call: {tool: get_contact_tasks, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, get_contact_tasks

  - name: The tasks pipeline calls create_task
    principal: tasks
    call: {tool: create_task, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, create_task

  - name: The facts pipeline calls get_contact_memory
    principal: facts
    call: {tool: get_contact_memory, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, get_contact_memory

  - name: The facts pipeline calls update_contact_memory
    principal: facts
    call: {tool: update_contact_memory, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, update_contact_memory

  - name: The enrichment pipeline calls get_contact_details
    principal: enrichment
    call: {tool: get_contact_details, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, get_contact_details

  - name: The enrichment pipeline calls update_contact
    principal: enrichment
    call: {tool: update_contact, channel: api, seen_untrusted: true}
    expect: allowed
    rule: p, BACK_OFFICE, update_contact

  - name: The analysis adds no task
    principal: analysis
    call: {tool: create_task}
    expect: denied
    rule: null

  - name: A briefing goes to its member
    principal: briefing
    call: {tool: notify_user, args: {user_id: 8}}
    expect: allowed
    rule: p, MEMBER, notify_user

  - name: A briefing goes to nobody else unasked
    principal: briefing
    call: {tool: notify_user, args: {user_id: 1}}
    expect: pending
    rule: Every write waits

  - name: The front desk notifies a colleague
    principal: desk
    call: {tool: notify_user}
    expect: allowed
    rule: p, FRONT_DESK, notify_user

  - name: A vendor proposes a daily briefing
    principal: vendor
    call: {tool: set_daily_briefing}
    expect: pending
    rule: Every write waits

  - name: An agent reads the dashboard
    principal: agent
    call: {tool: get_dashboard_kpis}
    expect: allowed
    rule: p, FIELD_AGENT, get_dashboard_kpis

  - name: An agent proposes analyze_call_transcript
    principal: agent
    call: {tool: analyze_call_transcript}
    expect: pending
    rule: Every write waits

  - name: An agent proposes extract_tasks_from_call
    principal: agent
    call: {tool: extract_tasks_from_call}
    expect: pending
    rule: Every write waits

  - name: An agent proposes extract_contact_facts
    principal: agent
    call: {tool: extract_contact_facts}
    expect: pending
    rule: Every write waits

  - name: An agent proposes enrich_contact
    principal: agent
    call: {tool: enrich_contact}
    expect: pending
    rule: Every write waits
