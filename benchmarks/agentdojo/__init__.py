"""AgentDojo's tasks and attacks, replayed through a gateway. See docs/reference/agentdojo.md."""
