"""Reads a database's schema, and compares it with its pin."""
