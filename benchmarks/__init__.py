"""Doorward's benchmarks. docs/reference/performance.md gives the method."""
