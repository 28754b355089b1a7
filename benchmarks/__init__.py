"""Benchmarks against other tools. docs/benchmarks.md has the commands and the results."""
