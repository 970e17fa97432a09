"""Doorward: the model proposes a tool call, and policy files decide."""
