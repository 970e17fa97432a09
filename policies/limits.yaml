# Rates are per user. Someone with several roles gets the most generous of them.
default:
  messages_per_minute: 30
  messages_per_day: 500
  calls_per_minute: 300 # everything outside a chat message, such as direct tool calls

# Exceptions by assigned role, for example `ROLE: {messages_per_day: 2000}`.
roles: {}

# Only `doorward demo` uses these rates, so that a fuzzer or a load test can reach every route.
demo:
  calls_per_minute: 1000000

# A turn ends after this many calls to the model. The last one is offered no tools.
model_calls_per_turn: 6

# Where a caller's tools take more tokens than this, the model is sent the likeliest, and can search
# for the others. It changes what is offered, never what is allowed.
tool_tokens: 2500

# How long a proposed write waits for its yes.
confirm_within_seconds: 600

# A client's system prompt reaches the model, masked, unless it is longer than this. The client is
# told when it is dropped.
client_prompt_characters: 0

agents:
  model_calls_per_turn: 8
  turns_per_step: 5 # a run that needs more fails, and says so in the inbox
  replies_per_contact_per_day: 30 # later messages are stored, and wake nobody
  wait_for_a_person_seconds: 604800

# What an organisation may use, and the tokens that all of its model calls may take in its day.
# Work that is under way when its feature is taken out ends as "drained".
tiers:
  full:
    features: [chat, replies, briefings, tasks, schedules, plans, pipelines, documents, voice]
    tokens_per_day: 20000000
  basic:
    features: [chat]
    tokens_per_day: 2000000
default_tier: full
organisations: {} # by id, for example `2: basic`

# Totals give rules a memory. Rules read this one as call.totals.change_costs.
totals:
  change_costs:
    tools: [submit_change_order]
    sum: cost_impact_cents
    by: [project_id]
    per: organisation
    within: 30d
