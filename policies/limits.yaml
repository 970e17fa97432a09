# Rates are per user. Someone with several roles gets the most generous of them.
default:
  messages_per_minute: 30
  messages_per_day: 500
  calls_per_minute: 300 # everything outside a chat message, such as direct tool calls

# Exceptions by assigned role, for example `ROLE: {messages_per_day: 2000}`.
roles: {}

# A turn ends after this many calls to the model. The last one is offered no tools.
model_calls_per_turn: 6

# How long a proposed write waits for its yes.
confirm_within_seconds: 600

# A system prompt that a client sends to the OpenAI routes is dropped if it is longer than this.
client_prompt_characters: 0
