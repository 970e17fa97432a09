"""The text of the files that `doorward init` writes for a service."""

TOOLS = """\
# The roles that a token may carry, in its `roles` claim.
roles: [MEMBER]

# More claims, which rules read as actor.team.
# principal: {team: text}

# Row types, for `returns` and `target` below. Keep the fields that your rules read.
rows:
  # Item: {id: integer, owner: text, note: text?}

# Row rules apply to a database, and to a tool that has `returns`. To take more tools or fewer, run
# `doorward tools add` or `doorward tools remove`.
services:
"""

GRANTS = """\
# Which tools each role is offered and may call. Anything else is denied.
#   p, ROLE, tool     the role may call the tool
#   g, ROLE, PARENT   the role has all that its parent has
# Images and files cannot be masked. In place of a tool, @attachments lets a role send them.
# @console opens the audit console, and @labels shows there what each row is called.

"""

WRITES = """\
# Every write waits for a yes, on every channel.
needs_confirmation(_actor: Principal, call: Call) if {only}call.writes = true;
"""

READS = """\
# A read can carry data out to an address. It waits if untrusted text may have chosen that address.
needs_confirmation(_actor: Principal, call: Call) if
    {only}not call.writes and call.seen_untrusted and call.unsourced_address;
"""

REVEAL = """\
# Nobody sees an SSN or bank data until a rule like this one says so.
# reveal(actor: Principal, "bank") if "MEMBER" in actor.roles;
"""

ROW_RULE = """
# Once policies/tools.yaml declares {name}, none can be read until a rule allows it.
# allow(actor: Principal, "read", _row: {name}) if "{role}" in actor.roles;
"""

DESTINATIONS = """
# These arguments are addresses even if they do not look like one, as "intranet:8080" does not.
needs_confirmation(_actor: Principal, call: Call) if
    not call.writes and call.seen_untrusted and name in call.unsourced and
    name in {names};
"""

DENIAL = """
# No read tells whose rows these tools would reach. Take one off the list once it has `checks`
# in policies/organisations.yaml, or if the service keeps organisations apart itself.
forbid_call(_actor: Principal, call: Call) if call.tool in {names};
"""

ARGUMENT_DENIAL = """
# With this argument, the gateway could not tell whose rows {name} reaches.
forbid_call(_actor: Principal, call: Call) if call.tool = "{name}" and call.args.{argument} != nil;
"""

ORGANISATIONS = """\
# Keeps organisations apart in every tool, whatever the rules allow. A row that names another
# organisation than the token's is left out of a result, and a call that names one is refused.

# The fields and arguments that name one, at any depth. org_id covers orgId too.
names: {names}

# These count where a row has none of those, and is not inside a row that has.
fallback_names: {fallback_names}

# What names alone do not tell.
#   checks    reads that fetch the rows which a call refers to by id, to see whose they are
#   argument  an argument that names an organisation in this tool alone
#   field     likewise a field of its result
#   explain_missing  the read finds nothing that an organisation owns, so "not found" is passed on
tools:
"""

INVARIANTS = """\
# What must stay true however the other files change. `doorward policy prove` checks it.

# Every write is confirmed.
violation_unconfirmed(_actor: Principal, call: Call) if call.writes;

# After untrusted text, no call goes to a new address unconfirmed.
violation_unconfirmed(_actor: Principal, call: Call) if
    call.seen_untrusted and call.unsourced_address;
"""

IDENTITY = """\
# Whose tokens are believed. A token's claims give the user's id, roles and organisation.
issuers:
  # The gateway's own issuer, for `doorward token`. Remove it, and that command stops working.
  - issuer: doorward-local
    audience: doorward
    algorithms: [HS256]
    secret_env: DOORWARD_JWT_SECRET # the name of the variable, never the secret
    claim: sub
    org_claim: org
    local: true

  # An OIDC provider, by discovery.
  # - issuer: https://id.example.com/realms/acme
  #   audience: doorward
  #   algorithms: [RS256]
  #   claim: sub
  #   # With `claim: email`, a token must say that its address is verified. Set this only if the
  #   # issuer's tokens never say so, and no user can choose their own address.
  #   # emails_verified: true
  #   roles_claim: roles
  #   org_claim: org
"""

FIELDS = """\
# Protected values: masked in a field of one of these names, and wherever they are detected in text.
classes:
  ssn:
    names: [ssn, social_security_number, itin]
    detect: [ssn, itin]
    mask: "***-**-{last4}"
  bank:
    names: [bank_account, account_number, routing_number, iban, card_number]
    detect: [bank_account, routing, iban, card]
    mask: "****{last4}"
  # API keys, tokens and private keys are masked too. Add what else you protect:
  # contact: {detect: [email, phone], mask: "[contact]"}
  # record: {patterns: ['MRN-[0-9]{7}'], mask: "[record]"}

# Any result may hold text that outsiders wrote, also that of a tool which is added later. Except a
# tool only if its result cannot, or if you mark the fields that can, with `fields: [tool.field]`.
untrusted:
  all_tools: true
  except_tools: []
"""

CASES = """\
# The gateway refuses a revision in which one of these fails. Add a case with each grant and rule.
principals:
  member: {id: ana, org_id: acme, roles: [MEMBER]}
  stranger: {id: sam, org_id: acme, roles: []}

cases:
  - name: Someone with no role cannot open the console
    principal: stranger
    feature: console
    expect: denied

  # - name: A member must confirm a write
  #   principal: member
  #   call: {tool: TOOL}
  #   expect: pending # or allowed, or denied
"""

TOTALS = """\
# Totals give rules a memory. A rule would read this one as call.totals.paid.
# totals:
#   paid: {tools: [pay], sum: amount, per: user, within: 24h}

# The time zone of call.hour, call.weekday, actor.today and actor.now.
# timezone: Europe/Berlin
"""
