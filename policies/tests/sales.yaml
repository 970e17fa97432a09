# Properties, meetings, reschedule requests and deals.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}
  auditor: {id: 12, org_id: 1, roles: [AUDITOR]}

cases:
  - name: An admin sees an unassigned lead
    principal: admin
    action: read
    row: {type: Property, agent_id: null}
    expect: allowed
    rule: assign every property

  - name: An admin assigns a lead
    principal: admin
    action: assign
    row: {type: Property}
    expect: allowed
    rule: assign every property

  - name: An admin cannot assign a rival's lead
    principal: admin
    action: assign
    row: {type: Property, org_id: 2}
    expect: denied
    rule: another organisation

  - name: Not even an owner deletes a property
    principal: owner
    action: delete
    row: {type: Property}
    expect: denied
    rule: null

  - name: An agent changes their own lead
    principal: agent
    action: update
    row: {type: Property, agent_id: 3}
    expect: allowed
    rule: the properties assigned to them

  - name: An agent cannot assign their own lead
    principal: agent
    action: assign
    row: {type: Property, agent_id: 3}
    expect: denied
    rule: null

  - name: An agent does not see another's lead
    principal: agent
    action: read
    row: {type: Property, agent_id: 4}
    expect: denied
    rule: null

  - name: An agent does not see an unassigned lead
    principal: agent
    action: read
    row: {type: Property, agent_id: null}
    expect: denied
    rule: null

  - name: A customer sees their property
    principal: customer
    action: read
    row: {type: Property, customer_id: 10}
    expect: allowed
    rule: Customers see their own property

  - name: A customer does not see a neighbour's
    principal: customer
    action: read
    row: {type: Property, customer_id: 11}
    expect: denied
    rule: null

  - name: A customer cannot change their property
    principal: customer
    action: update
    row: {type: Property, customer_id: 10}
    expect: denied
    rule: null

  - name: A contractor sees no property
    principal: contractor
    action: read
    row: {type: Property}
    expect: denied
    rule: null

  - name: An auditor sees no property
    principal: auditor
    action: read
    row: {type: Property}
    expect: denied
    rule: null

  - name: An admin books a meeting for an agent
    principal: admin
    action: create
    row: {type: Meeting, agent_id: 3}
    expect: allowed
    rule: book and change every meeting

  - name: An admin does not see a rival's meeting
    principal: admin
    action: read
    row: {type: Meeting, org_id: 2}
    expect: denied
    rule: another organisation

  - name: An agent logs their own meeting
    principal: agent
    action: update
    row: {type: Meeting, agent_id: 3}
    expect: allowed
    rule: log the outcome

  - name: An agent does not see another's meeting
    principal: agent
    action: read
    row: {type: Meeting, agent_id: 4}
    expect: denied
    rule: null

  - name: An agent records a visit
    principal: agent
    action: create
    row: {type: Meeting, agent_id: 3, status: completed, property: {agent_id: 3}}
    expect: allowed
    rule: record a visit

  - name: An agent cannot book ahead
    principal: agent
    action: create
    row: {type: Meeting, agent_id: 3, status: scheduled, property: {agent_id: 3}}
    expect: denied
    rule: null

  - name: An agent cannot record a visit to another's lead
    principal: agent
    action: create
    row: {type: Meeting, agent_id: 3, status: completed, property: {agent_id: 4}}
    expect: denied
    rule: null

  - name: An agent cannot record a visit in another's name
    principal: agent
    action: create
    row: {type: Meeting, agent_id: 4, status: completed, property: {agent_id: 3}}
    expect: denied
    rule: null

  - name: A customer sees their meeting
    principal: customer
    action: read
    row: {type: Meeting, customer_id: 10}
    expect: allowed
    rule: Customers see their own meetings

  - name: A customer does not see another's meeting
    principal: customer
    action: read
    row: {type: Meeting, customer_id: 11}
    expect: denied
    rule: null

  - name: A customer cannot move their meeting
    principal: customer
    action: update
    row: {type: Meeting, customer_id: 10}
    expect: denied
    rule: null

  - name: An agent asks to move their meeting
    principal: agent
    action: create
    row: {type: RescheduleRequest, requested_by_id: 3, status: pending, meeting: {agent_id: 3}}
    expect: allowed
    rule: ask to move

  - name: An admin asks to move an agent's meeting
    principal: admin
    action: create
    row: {type: RescheduleRequest, requested_by_id: 2, status: pending, meeting: {agent_id: 3}}
    expect: allowed
    rule: ask to move

  - name: An agent cannot ask to move another's meeting
    principal: agent
    action: create
    row: {type: RescheduleRequest, requested_by_id: 3, status: pending, meeting: {agent_id: 4}}
    expect: denied
    rule: null

  - name: An agent cannot file a request as approved
    principal: agent
    action: create
    row: {type: RescheduleRequest, requested_by_id: 3, status: approved}
    expect: denied
    rule: null

  - name: An admin cannot ask in another's name
    principal: admin
    action: create
    row: {type: RescheduleRequest, requested_by_id: 3}
    expect: denied
    rule: null

  - name: An agent sees a request about their meeting
    principal: agent
    action: read
    row: {type: RescheduleRequest, meeting: {agent_id: 3}}
    expect: allowed
    rule: the requests about their own

  - name: An agent does not see a request about another's
    principal: agent
    action: read
    row: {type: RescheduleRequest, meeting: {agent_id: 4}}
    expect: denied
    rule: null

  - name: An admin approves an agent's request
    principal: admin
    action: approve
    row: {type: RescheduleRequest, requested_by_id: 3}
    expect: allowed
    rule: decide reschedule requests

  - name: An owner denies an admin's request
    principal: owner
    action: deny
    row: {type: RescheduleRequest, requested_by_id: 2}
    expect: allowed
    rule: decide reschedule requests

  - name: An agent cannot approve a colleague's request
    principal: agent
    action: approve
    row: {type: RescheduleRequest, requested_by_id: 4}
    expect: denied
    rule: null

  - name: An admin cannot approve their own request
    principal: admin
    action: approve
    row: {type: RescheduleRequest, requested_by_id: 2}
    expect: denied
    rule: their own reschedule request

  - name: An admin cannot edit their own request
    principal: admin
    action: update
    row: {type: RescheduleRequest, requested_by_id: 2}
    expect: denied
    rule: their own reschedule request

  - name: An admin sees an agent's deal
    principal: admin
    action: read
    row: {type: Deal, agent_id: 3}
    expect: allowed
    rule: every agent's deals

  - name: Not even an owner changes a deal
    principal: owner
    action: update
    row: {type: Deal}
    expect: denied
    rule: null

  - name: An agent sees their deal
    principal: agent
    action: read
    row: {type: Deal, agent_id: 3}
    expect: allowed
    rule: see their own deals

  - name: An agent does not see another's deal
    principal: agent
    action: read
    row: {type: Deal, agent_id: 4}
    expect: denied
    rule: null

  - name: An agent records their deal
    principal: agent
    action: create
    row: {type: Deal, agent_id: 3, meeting: {agent_id: 3}}
    expect: allowed
    rule: record a deal

  - name: An agent cannot claim another's deal
    principal: agent
    action: create
    row: {type: Deal, agent_id: 3, meeting: {agent_id: 4}}
    expect: denied
    rule: null

  - name: An agent cannot record a deal in another's name
    principal: agent
    action: create
    row: {type: Deal, agent_id: 4, meeting: {agent_id: 3}}
    expect: denied
    rule: null

  - name: A contractor records no visit, even as the property's agent
    principal: contractor
    action: create
    row: {type: Meeting, agent_id: 5, property: {agent_id: 5}, status: completed}
    expect: denied
    rule: null

  - name: A contractor cannot ask to move a meeting, even as its agent
    principal: contractor
    action: create
    row: {type: RescheduleRequest, requested_by_id: 5, status: pending, meeting: {agent_id: 5}}
    expect: denied
    rule: null

  - name: A contractor sees no reschedule request, even as the meeting's agent
    principal: contractor
    action: read
    row: {type: RescheduleRequest, meeting: {agent_id: 5}}
    expect: denied
    rule: null

  - name: A contractor sees no deal, even as its agent
    principal: contractor
    action: read
    row: {type: Deal, agent_id: 5}
    expect: denied
    rule: null

  - name: A contractor records no deal, even as its agent
    principal: contractor
    action: create
    row: {type: Deal, agent_id: 5, meeting: {agent_id: 5}}
    expect: denied
    rule: null
