"""Free SQL under a row policy, beside PostgreSQL's own row-level security."""
