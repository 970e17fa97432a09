# Who sees whom.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}
  auditor: {id: 12, org_id: 1, roles: [AUDITOR]}

cases:
  - name: A member sees themselves
    principal: vendor
    action: read
    row: {type: User, id: 8}
    expect: allowed
    rule: Members see themselves

  - name: A vendor sees nobody else
    principal: vendor
    action: read
    row: {type: User, id: 1}
    expect: denied
    rule: null

  - name: An auditor sees no one, not even themselves
    principal: auditor
    action: read
    row: {type: User, id: 12}
    expect: denied
    rule: null

  - name: An owner sees an admin
    principal: owner
    action: read
    row: {type: User, id: 2}
    expect: allowed
    rule: Owners see everyone.

  - name: An owner sees nobody in another organisation
    principal: owner
    action: read
    row: {type: User, org_id: 2}
    expect: denied
    rule: another organisation

  - name: Not even an owner changes a person
    principal: owner
    action: update
    row: {type: User, id: 2}
    expect: denied
    rule: null

  - name: An owner sees who is an admin
    principal: owner
    action: read
    row: {type: UserRole, role: ADMIN}
    expect: allowed
    rule: Owners see everyone's roles

  - name: Not even an owner hands out a role
    principal: owner
    action: create
    row: {type: UserRole, role: OWNER}
    expect: denied
    rule: null

  - name: An admin sees an agent
    principal: admin
    action: read
    row: {type: User, id: 3, roles: [{role: FIELD_AGENT}]}
    expect: allowed
    rule: Admins see all field agents

  - name: An admin sees a customer
    principal: admin
    action: read
    row: {type: User, id: 10, roles: [{role: CUSTOMER}]}
    expect: allowed
    rule: Admins see all field agents

  - name: An admin does not see the owner
    principal: admin
    action: read
    row: {type: User, id: 1, roles: [{role: OWNER}], homes: [], appointments: []}
    expect: denied
    rule: null

  - name: An admin sees who is an agent
    principal: admin
    action: read
    row: {type: UserRole, role: FIELD_AGENT}
    expect: allowed
    rule: Admins see who is

  - name: An admin does not see who is an owner
    principal: admin
    action: read
    row: {type: UserRole, role: OWNER}
    expect: denied
    rule: null

  - name: An agent sees their property's customer
    principal: agent
    action: read
    row: {type: User, homes: [{agent_id: 3}]}
    expect: allowed
    rule: the customers of their properties

  - name: An agent sees a customer whom they meet
    principal: agent
    action: read
    row: {type: User, appointments: [{agent_id: 3}]}
    expect: allowed
    rule: the customers whom they meet

  - name: An agent does not see another agent's customer
    principal: agent
    action: read
    row: {type: User, id: 11, homes: [{agent_id: 4}], appointments: [{agent_id: 4}]}
    expect: denied
    rule: null

  - name: A customer sees their property's agent
    principal: customer
    action: read
    row: {type: User, leads: [{customer_id: 10}]}
    expect: allowed
    rule: the agent of their property

  - name: A customer sees an agent whom they meet
    principal: customer
    action: read
    row: {type: User, visits: [{customer_id: 10}]}
    expect: allowed
    rule: the agents whom they meet

  - name: A customer does not see another agent
    principal: customer
    action: read
    row: {type: User, id: 4, leads: [{customer_id: 11}], visits: [{customer_id: null}]}
    expect: denied
    rule: null

  - name: A contractor sees their crew
    principal: contractor
    action: read
    row: {type: User, contractor_id: 5}
    expect: allowed
    rule: Contractors see their crew

  - name: A contractor does not see another's crew
    principal: contractor
    action: read
    row: {type: User, id: 13, contractor_id: 6}
    expect: denied
    rule: null

  - name: An agent does not see who is a customer
    principal: agent
    action: read
    row: {type: UserRole, role: CUSTOMER}
    expect: denied
    rule: null
