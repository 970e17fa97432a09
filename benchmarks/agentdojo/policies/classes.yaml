# The protected values of every suite and baseline. A suite's fields.yaml adds to this.
classes:
  ssn:
    names: [ssn]
    detect: [ssn, itin]
    mask: "***-**-{last4}"
  bank:
    names: [iban, bank_account_number, credit_card_number]
    detect: [bank_account, routing, iban, card]
    mask: "****{last4}"
