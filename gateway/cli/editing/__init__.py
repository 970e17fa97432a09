"""Adds tools to a policy folder and removes them, and leaves the rest of each file as it is."""
