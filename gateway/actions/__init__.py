"""Writes that wait for the user's yes."""
