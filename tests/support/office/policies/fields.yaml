classes:
  ssn: {columns: [Person.ssn], names: [ssn], detect: [ssn, itin], mask: "***-**-{last4}"}
  bank: {names: [bank_account], detect: [bank_account, routing, iban, card], mask: "****{last4}"}
  money: {columns: [Folder.budget_cents], names: [budget_cents], model_may_read: true}
