"""Checks a model's SQL against a catalog, and writes it again. Nothing here does any I/O."""
