"""Decides a recorded call again under another revision, for replay and shadow mode."""
