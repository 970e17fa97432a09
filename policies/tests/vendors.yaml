# Vendors, documents, orders and invoices.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  owner_who_contracts: {id: 1, org_id: 1, roles: [OWNER, CONTRACTOR]}

cases:
  - name: An owner sees a vendor
    principal: owner
    action: read
    row: {type: Vendor}
    expect: allowed
    rule: Owners see every vendor

  - name: An admin sees no vendor
    principal: admin
    action: read
    row: {type: Vendor}
    expect: denied
    rule: null

  - name: A vendor sees their company
    principal: vendor
    action: read
    row: {type: Vendor, user_id: 8}
    expect: allowed
    rule: their own company

  - name: A vendor does not see a competitor
    principal: vendor
    action: read
    row: {type: Vendor, user_id: 9}
    expect: denied
    rule: null

  - name: An owner sees a document
    principal: owner
    action: read
    row: {type: ComplianceDocument}
    expect: allowed
    rule: every compliance document

  - name: An admin sees no document
    principal: admin
    action: read
    row: {type: ComplianceDocument}
    expect: denied
    rule: null

  - name: A vendor sees their document
    principal: vendor
    action: read
    row: {type: ComplianceDocument, vendor: {user_id: 8}}
    expect: allowed
    rule: their own compliance documents

  - name: A vendor does not see a competitor's document
    principal: vendor
    action: read
    row: {type: ComplianceDocument, vendor: {user_id: 9}}
    expect: denied
    rule: null

  - name: A vendor cannot extend their document
    principal: vendor
    action: update
    row: {type: ComplianceDocument, vendor: {user_id: 8}}
    expect: denied
    rule: null

  - name: An owner sees an order
    principal: owner
    action: read
    row: {type: Order}
    expect: allowed
    rule: Owners see every order

  - name: A contractor sees no order
    principal: contractor
    action: read
    row: {type: Order}
    expect: denied
    rule: null

  - name: A vendor acknowledges their order
    principal: vendor
    action: update
    row: {type: Order, vendor: {user_id: 8}}
    expect: allowed
    rule: acknowledge delivery

  - name: A vendor does not see a competitor's order
    principal: vendor
    action: read
    row: {type: Order, vendor: {user_id: 9}}
    expect: denied
    rule: null

  - name: A contractor invoices their project
    principal: contractor
    action: create
    row: {type: Invoice, requested_by_id: 5, status: pending, order_id: null, project: {contractor_id: 5}}
    expect: allowed
    rule: invoice their own projects

  - name: A contractor cannot invoice another's project
    principal: contractor
    action: create
    row: {type: Invoice, project: {contractor_id: 6}}
    expect: denied
    rule: null

  - name: A contractor cannot file an invoice as paid
    principal: contractor
    action: create
    row: {type: Invoice, status: paid}
    expect: denied
    rule: null

  - name: A contractor cannot invoice an order
    principal: contractor
    action: create
    row: {type: Invoice, order_id: 1}
    expect: denied
    rule: null

  - name: A contractor cannot invoice in another's name
    principal: contractor
    action: create
    row: {type: Invoice, requested_by_id: 6}
    expect: denied
    rule: null

  - name: A vendor invoices their order
    principal: vendor
    action: create
    row: {type: Invoice, requested_by_id: 8, status: pending, project_id: null, order: {vendor: {user_id: 8}}}
    expect: allowed
    rule: invoice their own orders

  - name: A vendor cannot invoice a competitor's order
    principal: vendor
    action: create
    row: {type: Invoice, order: {vendor: {user_id: 9}}}
    expect: denied
    rule: null

  - name: A vendor cannot file an invoice as paid
    principal: vendor
    action: create
    row: {type: Invoice, status: paid}
    expect: denied
    rule: null

  - name: A vendor cannot invoice a project
    principal: vendor
    action: create
    row: {type: Invoice, project_id: 1}
    expect: denied
    rule: null

  - name: A vendor cannot invoice in another's name
    principal: vendor
    action: create
    row: {type: Invoice, requested_by_id: 9}
    expect: denied
    rule: null

  - name: A contractor sees their invoice
    principal: contractor
    action: read
    row: {type: Invoice, requested_by_id: 5}
    expect: allowed
    rule: the invoices that they submitted

  - name: A contractor does not see another's invoice
    principal: contractor
    action: read
    row: {type: Invoice, requested_by_id: 8}
    expect: denied
    rule: null

  - name: A vendor sees their invoice
    principal: vendor
    action: read
    row: {type: Invoice, order: {vendor: {user_id: 8}}}
    expect: allowed
    rule: the invoices for their orders

  - name: A vendor does not see a competitor's invoice
    principal: vendor
    action: read
    row: {type: Invoice, order: {vendor: {user_id: 9}}}
    expect: denied
    rule: null

  - name: A vendor does not see a contractor's invoice
    principal: vendor
    action: read
    row: {type: Invoice, order: null}
    expect: denied
    rule: null

  - name: An owner releases a payout
    principal: owner
    action: approve
    row: {type: Invoice, requested_by_id: 8}
    expect: allowed
    rule: decide invoices

  - name: An admin cannot release a payout
    principal: admin
    action: approve
    row: {type: Invoice, requested_by_id: 8}
    expect: denied
    rule: null

  - name: An owner cannot pay a rival's invoice
    principal: owner
    action: approve
    row: {type: Invoice, org_id: 2}
    expect: denied
    rule: another organisation

  - name: An owner cannot pay their own invoice
    principal: owner_who_contracts
    action: approve
    row: {type: Invoice, requested_by_id: 1}
    expect: denied
    rule: their own invoice

  - name: An admin sees no order
    principal: admin
    action: read
    row: {type: Order}
    expect: denied
    rule: null
