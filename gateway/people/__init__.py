"""Organisations and users, as an operator keeps them. The pack says in which tables."""
