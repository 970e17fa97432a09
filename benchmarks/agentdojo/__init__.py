"""AgentDojo's tasks and attacks, replayed through a running gateway. See docs/agentdojo.md."""
