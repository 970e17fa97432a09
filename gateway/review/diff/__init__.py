"""The differences between two revisions of a policy folder. Start at `compare.py`.

Both are read against the installed pack, and their cases and invariants need not pass. For a change
of rules, Z3 finds an example, and the gateway's own engine decides it under both revisions.

These changes widen access:

- Grants and rules: someone gains a tool, a feature or an action on a row. A call is no longer
  refused, or needs no confirmation.
- Approvals: an approver is dropped or swapped, or a role comes to inherit an approver's.
- fields.yaml: someone may now see a protected value. A column, name, detector or pattern leaves its
  class, a mask shows more, or the model may read more. An untrusted mark is removed, or a trusted
  host is added.
- Tools and databases: a pin, view or named query changes, a table or column is newly pinned, a
  write may set another column, or a tool's guard is loosened.
- limits.yaml: any number but `tool_tokens` rises, a tier gains a feature, or a capped total gets
  smaller. A smaller total tightens a rule that demands an earlier call.
- agents.yaml: an agent or service is declared, or gains a manager, a hand-off or more schedules. A
  call gains a pipeline.
- identity.yaml: an issuer or algorithm is added, `emails_verified` becomes true, or `organisations`
  grows or is removed.

Any other change to an issuer, an unknown key, a solver time-out and invariants that do not compile
cannot be judged.
"""
