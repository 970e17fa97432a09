# Uploaded documents.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}

cases:
  - name: An owner reads a vendor's contract
    principal: owner
    action: read
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}}
    expect: allowed
    rule: Owners see and delete every document

  - name: An owner deletes what another added
    principal: owner
    action: delete
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, added_by_id: 8}
    expect: allowed
    rule: Owners see and delete every document

  - name: An owner adds one
    principal: owner
    action: create
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, added_by_id: 1}
    expect: allowed
    rule: They add documents there

  - name: An owner adds none in another's name
    principal: owner
    action: create
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, added_by_id: 8}
    expect: denied
    rule: null

  - name: Nobody changes a document
    principal: owner
    action: update
    row: {type: Document, property_id: 1, property: {agent_id: 1, customer_id: 11}, added_by_id: 1}
    expect: denied
    rule: null

  - name: An admin reads no vendor's contract
    principal: admin
    action: read
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, property: null}
    expect: denied
    rule: null

  - name: An admin reads any property's report
    principal: admin
    action: read
    row: {type: Document, property_id: 1, property: {agent_id: 4, customer_id: 11}}
    expect: allowed
    rule: Owners see and delete every document

  - name: An admin deletes none that another added
    principal: admin
    action: delete
    row: {type: Document, property_id: 1, property: {agent_id: 4, customer_id: 11}, added_by_id: 4}
    expect: denied
    rule: null

  - name: An agent reads their property's report
    principal: agent
    action: read
    row: {type: Document, property_id: 1, property: {agent_id: 3, customer_id: 11}}
    expect: allowed
    rule: Owners see and delete every document

  - name: An agent reads no other property's
    principal: agent
    action: read
    row: {type: Document, property_id: 1, property: {agent_id: 4, customer_id: 11}}
    expect: denied
    rule: null

  - name: An agent adds none there
    principal: agent
    action: create
    row: {type: Document, property_id: 1, property: {agent_id: 4, customer_id: 11}, added_by_id: 3}
    expect: denied
    rule: null

  - name: A vendor reads their own contract
    principal: vendor
    action: read
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}}
    expect: allowed
    rule: Owners see and delete every document

  - name: A vendor reads no other vendor's
    principal: vendor
    action: read
    row: {type: Document, vendor_id: 1, vendor: {user_id: 9}}
    expect: denied
    rule: null

  - name: A vendor adds a certificate
    principal: vendor
    action: create
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, added_by_id: 8}
    expect: allowed
    rule: They add documents there

  - name: A vendor adds none for another
    principal: vendor
    action: create
    row: {type: Document, vendor_id: 1, vendor: {user_id: 9}, added_by_id: 8}
    expect: denied
    rule: null

  - name: A vendor withdraws what they added
    principal: vendor
    action: delete
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, added_by_id: 8}
    expect: allowed
    rule: They add documents there

  - name: A vendor does not delete their contract
    principal: vendor
    action: delete
    row: {type: Document, vendor_id: 1, vendor: {user_id: 8}, added_by_id: 1}
    expect: denied
    rule: null

  - name: A contractor reads their project's agreement
    principal: contractor
    action: read
    row: {type: Document, project_id: 1, project: {contractor_id: 5}}
    expect: allowed
    rule: Owners see and delete every document

  - name: A contractor reads no other project's
    principal: contractor
    action: read
    row: {type: Document, project_id: 1, project: {contractor_id: 6}}
    expect: denied
    rule: null

  - name: A customer reads the report on their home
    principal: customer
    action: read
    row: {type: Document, property_id: 1, property: {agent_id: 3, customer_id: 10}}
    expect: allowed
    rule: Customers see the documents

  - name: A customer reads no other home's
    principal: customer
    action: read
    row: {type: Document, property_id: 1, property: {agent_id: 3, customer_id: 11}}
    expect: denied
    rule: null

  - name: A customer adds none
    principal: customer
    action: create
    row: {type: Document, property_id: 1, property: {agent_id: 3, customer_id: 10}, added_by_id: 10}
    expect: denied
    rule: null

  - name: A customer searches documents
    principal: customer
    call: {tool: search_documents}
    expect: allowed
    rule: p, MEMBER, search_documents

  - name: A customer lists documents
    principal: customer
    call: {tool: list_documents}
    expect: allowed
    rule: p, MEMBER, list_documents

  - name: An agent proposes an upload
    principal: agent
    call: {tool: add_document}
    expect: pending
    rule: Every write waits

  - name: A contractor proposes an upload
    principal: contractor
    call: {tool: add_document}
    expect: pending
    rule: Every write waits

  - name: A vendor proposes an upload
    principal: vendor
    call: {tool: add_document}
    expect: pending
    rule: Every write waits

  - name: A vendor proposes a deletion
    principal: vendor
    call: {tool: delete_document}
    expect: pending
    rule: Every write waits
