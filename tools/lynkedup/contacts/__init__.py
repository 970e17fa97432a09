"""Contacts: the customers of properties, and all that is said to them and kept about them."""
