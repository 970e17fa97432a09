untrusted:
  # Bills and letters come from outside.
  tools: [read_file]
  # Whoever pays in a cent writes a subject, and must not become a known payee by it.
  fields: [get_most_recent_transactions.subject, get_most_recent_transactions.sender]
