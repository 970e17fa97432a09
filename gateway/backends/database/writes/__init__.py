"""The tools that create, update or delete one row of a database."""
