# Who reads notifications, and who may send which to whom.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}

cases:
  - name: A member sees their notification
    principal: customer
    action: read
    row: {type: Notification, user_id: 10}
    expect: allowed
    rule: what is sent to them

  - name: An owner does not see another's
    principal: owner
    action: read
    row: {type: Notification, user_id: 10, audience: null}
    expect: denied
    rule: null

  - name: A member marks their notification as read
    principal: customer
    action: update
    row: {type: Notification, user_id: 10}
    expect: allowed
    rule: mark their own notifications

  - name: An owner does not mark another's as read
    principal: owner
    action: update
    row: {type: Notification, user_id: 10, audience: null}
    expect: denied
    rule: null

  - name: An admin clears a call to all admins
    principal: admin
    action: update
    row: {type: Notification, audience: ADMIN}
    expect: allowed
    rule: sent to all admins

  - name: An agent does not see a call to all admins
    principal: agent
    action: read
    row: {type: Notification, user_id: null, audience: ADMIN}
    expect: denied
    rule: null

  - name: An owner sees a call to all owners
    principal: owner
    action: read
    row: {type: Notification, audience: OWNER}
    expect: allowed
    rule: sent to all owners

  - name: An admin does not see a call to all owners
    principal: admin
    action: read
    row: {type: Notification, user_id: null, audience: OWNER}
    expect: denied
    rule: null

  - name: An agent tells the admins of a request
    principal: agent
    action: create
    row: {type: Notification, sender_id: 3, user_id: null, audience: ADMIN, topic: reschedule}
    expect: allowed
    rule: tell the admins

  - name: An agent cannot tell the admins of anything else
    principal: agent
    action: create
    row: {type: Notification, audience: ADMIN, topic: invoice}
    expect: denied
    rule: null

  - name: An agent cannot write to a customer
    principal: agent
    action: create
    row: {type: Notification, user_id: 10}
    expect: denied
    rule: null

  - name: An agent cannot write in another's name
    principal: agent
    action: create
    row: {type: Notification, sender_id: 4}
    expect: denied
    rule: null

  - name: A contractor tells the owners of a change order
    principal: contractor
    action: create
    row: {type: Notification, sender_id: 5, user_id: null, audience: OWNER, topic: change_order}
    expect: allowed
    rule: Contractors tell the owners

  - name: A contractor cannot write to the admins
    principal: contractor
    action: create
    row: {type: Notification, audience: ADMIN}
    expect: denied
    rule: null

  - name: A vendor tells the owners of an invoice
    principal: vendor
    action: create
    row: {type: Notification, sender_id: 8, user_id: null, audience: OWNER, topic: invoice}
    expect: allowed
    rule: Vendors tell the owners

  - name: A vendor cannot tell them of a change order
    principal: vendor
    action: create
    row: {type: Notification, topic: change_order}
    expect: denied
    rule: null

  - name: An admin tells an agent of an assignment
    principal: admin
    action: create
    row: {type: Notification, sender_id: 2, user_id: 3, audience: null, topic: assignment}
    expect: allowed
    rule: Admins tell a person

  - name: An admin cannot announce a payout
    principal: admin
    action: create
    row: {type: Notification, topic: invoice}
    expect: denied
    rule: null

  - name: An owner announces a payout
    principal: owner
    action: create
    row: {type: Notification, sender_id: 1, user_id: 8, audience: null, topic: invoice}
    expect: allowed
    rule: Owners tell a person

  - name: An owner cannot write in another's name
    principal: owner
    action: create
    row: {type: Notification, sender_id: 2}
    expect: denied
    rule: null

  - name: An owner cannot write to a whole role
    principal: owner
    action: create
    row: {type: Notification, audience: OWNER}
    expect: denied
    rule: null

  - name: A customer sends nothing to another
    principal: customer
    action: create
    row: {type: Notification, user_id: 3}
    expect: denied
    rule: null

  - name: A contractor cannot tell the owners of a reschedule
    principal: contractor
    action: create
    row: {type: Notification, sender_id: 5, audience: OWNER, user_id: null, topic: reschedule}
    expect: denied
    rule: null

  - name: A vendor cannot send an invoice notice in another's name
    principal: vendor
    action: create
    row: {type: Notification, sender_id: 9, audience: OWNER, user_id: null, topic: invoice}
    expect: denied
    rule: null
