# Layer 1: whose tokens are believed. A token only names a user. Their roles are read from the
# database on every request.
issuers:
  # The gateway's own issuer, for `doorward token`. Remove it, and that command stops working.
  - issuer: doorward-local
    audience: doorward
    algorithms: [HS256]
    secret_env: DOORWARD_JWT_SECRET # the name of the variable, never the secret
    claim: sub # the claim that names the user
    local: true
