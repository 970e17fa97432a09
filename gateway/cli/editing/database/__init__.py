"""Pins a database's schema in a policy folder, and suggests a policy for it."""
