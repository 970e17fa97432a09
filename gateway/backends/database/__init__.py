"""Runs queries and writes on a user's own database, under the row policy."""
