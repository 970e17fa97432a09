# The classes of protected values. `reveal` in policies.polar says who sees each class.
#   columns         hidden inside the query, so that no sum, filter or sort can leak them
#   names           masked wherever a result has a field of that name
#   detect          masked wherever they turn up in free text
#   patterns        the same, by regular expressions of your own
#   mask            what is shown instead; null shows nothing
#   model_may_read  whether the model may read a value that is revealed to the user
classes:
  ssn:
    columns: [User.ssn]
    names: [ssn, social_security_number, itin]
    detect: [ssn, itin]
    mask: "***-**-{last4}"

  bank:
    columns: [User.bank_account]
    names: [bank_account, account_number, routing_number, iban, card_number]
    detect: [bank_account, routing, iban, card]
    mask: "****{last4}"

  # Those who work on a project, and its customer, read the project but not its budget.
  financial:
    columns: [Project.budget_cents]
    names: [budget_cents, budget_variance_cents]
    mask: null
    model_may_read: true

  # Keys and tokens for suppliers' systems get pasted into notes. No rule reveals them.
  credential:
    detect: [secret]
    mask: "[credential]"

# Text that customers, vendors and contractors can write, as `field` or `tool.field`. Once a
# conversation has read any, rules get call.seen_untrusted, and previews mark call.unsourced.
untrusted:
  fields: [notes, description, reason, get_my_notifications.message, get_pending_actions.title,
    get_my_change_orders.title]
