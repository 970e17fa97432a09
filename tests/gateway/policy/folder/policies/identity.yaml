issuers:
  - issuer: office
    audience: doorward
    algorithms: [HS256]
    secret_env: OFFICE_SECRET
