"""Takes a run forward: the job that does it, an agent's turn, and a pipeline."""
