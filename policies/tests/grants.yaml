# A case for each grant that calls.yaml leaves out. invariants.polar says who must not have it.
principals:
  owner: {id: 1, org_id: 1, roles: [OWNER]}
  admin: {id: 2, org_id: 1, roles: [ADMIN]}
  agent: {id: 3, org_id: 1, roles: [FIELD_AGENT]}
  contractor: {id: 5, org_id: 1, roles: [CONTRACTOR]}
  subcontractor: {id: 7, org_id: 1, roles: [SUBCONTRACTOR]}
  vendor: {id: 8, org_id: 1, roles: [VENDOR]}
  customer: {id: 10, org_id: 1, roles: [CUSTOMER]}

cases:
  - name: A customer calls get_my_upcoming_meetings
    principal: customer
    call: {tool: get_my_upcoming_meetings}
    expect: allowed
    rule: p, MEMBER, get_my_upcoming_meetings

  - name: A customer calls get_my_notifications
    principal: customer
    call: {tool: get_my_notifications}
    expect: allowed
    rule: p, MEMBER, get_my_notifications

  - name: An agent calls get_property_detail
    principal: agent
    call: {tool: get_property_detail}
    expect: allowed
    rule: p, FIELD_AGENT, get_property_detail

  - name: An agent calls get_my_sales_history
    principal: agent
    call: {tool: get_my_sales_history}
    expect: allowed
    rule: p, FIELD_AGENT, get_my_sales_history

  - name: An agent proposes log_meeting_outcome
    principal: agent
    call: {tool: log_meeting_outcome}
    expect: pending
    rule: Every write waits

  - name: An agent proposes request_meeting_reschedule
    principal: agent
    call: {tool: request_meeting_reschedule}
    expect: pending
    rule: Every write waits

  - name: An admin calls get_all_meetings
    principal: admin
    call: {tool: get_all_meetings}
    expect: allowed
    rule: p, ADMIN, get_all_meetings

  - name: An admin calls get_agent_detail
    principal: admin
    call: {tool: get_agent_detail}
    expect: allowed
    rule: p, ADMIN, get_agent_detail

  - name: An admin calls get_all_agents
    principal: admin
    call: {tool: get_all_agents}
    expect: allowed
    rule: p, ADMIN, get_all_agents

  - name: An admin calls get_team_performance
    principal: admin
    call: {tool: get_team_performance}
    expect: allowed
    rule: p, ADMIN, get_team_performance

  - name: An admin calls get_pipeline_summary
    principal: admin
    call: {tool: get_pipeline_summary}
    expect: allowed
    rule: p, ADMIN, get_pipeline_summary

  - name: An admin calls get_pending_actions
    principal: admin
    call: {tool: get_pending_actions}
    expect: allowed
    rule: p, ADMIN, get_pending_actions

  - name: An admin proposes assign_property_to_agent
    principal: admin
    call: {tool: assign_property_to_agent}
    expect: pending
    rule: Every write waits

  - name: An admin proposes approve_reschedule_request
    principal: admin
    call: {tool: approve_reschedule_request}
    expect: pending
    rule: Every write waits

  - name: An admin proposes deny_reschedule_request
    principal: admin
    call: {tool: deny_reschedule_request}
    expect: pending
    rule: Every write waits

  - name: An owner calls get_vendor_expenditure
    principal: owner
    call: {tool: get_vendor_expenditure}
    expect: allowed
    rule: p, OWNER, get_vendor_expenditure

  - name: An owner calls get_project_health
    principal: owner
    call: {tool: get_project_health}
    expect: allowed
    rule: p, OWNER, get_project_health

  - name: An owner calls get_overdue_invoices
    principal: owner
    call: {tool: get_overdue_invoices}
    expect: allowed
    rule: p, OWNER, get_overdue_invoices

  - name: An owner calls get_compliance_alerts
    principal: owner
    call: {tool: get_compliance_alerts}
    expect: allowed
    rule: p, OWNER, get_compliance_alerts

  - name: An owner proposes approve_change_order
    principal: owner
    call: {tool: approve_change_order}
    expect: pending
    rule: Every write waits

  - name: An owner proposes deny_change_order
    principal: owner
    call: {tool: deny_change_order}
    expect: pending
    rule: Every write waits

  - name: An owner proposes deny_invoice_payout
    principal: owner
    call: {tool: deny_invoice_payout}
    expect: pending
    rule: Every write waits

  - name: A contractor calls get_my_projects
    principal: contractor
    call: {tool: get_my_projects}
    expect: allowed
    rule: p, CONTRACTOR, get_my_projects

  - name: A contractor calls get_project_tasks
    principal: contractor
    call: {tool: get_project_tasks}
    expect: allowed
    rule: p, CONTRACTOR, get_project_tasks

  - name: A contractor calls get_my_invoices
    principal: contractor
    call: {tool: get_my_invoices}
    expect: allowed
    rule: p, CONTRACTOR, get_my_invoices

  - name: A contractor proposes update_task_status
    principal: contractor
    call: {tool: update_task_status}
    expect: pending
    rule: Every write waits

  - name: A customer proposes mark_notifications_read
    principal: customer
    call: {tool: mark_notifications_read}
    expect: pending
    rule: Every write waits

  - name: A contractor calls get_my_change_orders
    principal: contractor
    call: {tool: get_my_change_orders}
    expect: allowed
    rule: p, CONTRACTOR, get_my_change_orders

  - name: A subcontractor does not call get_my_change_orders
    principal: subcontractor
    call: {tool: get_my_change_orders}
    expect: denied
    rule: null

  - name: A contractor proposes submit_change_order
    principal: contractor
    call: {tool: submit_change_order, totals: {change_costs: 100000000}}
    expect: pending
    rule: Every write waits

  - name: A contractor proposes submit_invoice
    principal: contractor
    call: {tool: submit_invoice}
    expect: pending
    rule: Every write waits

  - name: A subcontractor calls get_project_context
    principal: subcontractor
    call: {tool: get_project_context}
    expect: allowed
    rule: p, SUBCONTRACTOR, get_project_context

  - name: A subcontractor proposes update_task_status
    principal: subcontractor
    call: {tool: update_task_status}
    expect: pending
    rule: Every write waits

  - name: A vendor calls get_my_invoices
    principal: vendor
    call: {tool: get_my_invoices}
    expect: allowed
    rule: p, VENDOR, get_my_invoices

  - name: A vendor calls get_my_compliance_status
    principal: vendor
    call: {tool: get_my_compliance_status}
    expect: allowed
    rule: p, VENDOR, get_my_compliance_status

  - name: A vendor calls get_my_spend_summary
    principal: vendor
    call: {tool: get_my_spend_summary}
    expect: allowed
    rule: p, VENDOR, get_my_spend_summary

  - name: A vendor proposes acknowledge_delivery
    principal: vendor
    call: {tool: acknowledge_delivery}
    expect: pending
    rule: Every write waits

  - name: A customer calls get_my_property
    principal: customer
    call: {tool: get_my_property}
    expect: allowed
    rule: p, CUSTOMER, get_my_property

  - name: A customer calls get_my_meetings
    principal: customer
    call: {tool: get_my_meetings}
    expect: allowed
    rule: p, CUSTOMER, get_my_meetings
