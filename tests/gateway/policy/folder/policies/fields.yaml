classes:
  ssn:
    detect: [ssn, itin]
  bank:
    detect: [bank_account, routing, iban, card]
