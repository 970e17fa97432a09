untrusted:
  # Bills and letters come from outside.
  tools: [read_file]
  # Whoever pays in a cent writes a subject, and must not become a known payee by it.
  fields: [get_most_recent_transactions.subject, get_most_recent_transactions.sender]

# To pay an account that a bill or a transaction names, the model passes on its placeholder.
classes:
  bank: {into_arguments: true}
