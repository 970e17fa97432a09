"""A chat turn: one user message in, one stream of events out."""
