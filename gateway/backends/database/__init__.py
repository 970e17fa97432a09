"""Runs queries and writes on a user's own database, under the row policy.

A model's SQL never runs as written. It is parsed and checked against `sql/allowlist.py`, and each
table is replaced with a filtered and masked subquery.
"""
