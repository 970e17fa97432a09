"""The tools that read a database: `query`, `describe_tables` and named queries."""
