"""Benchmarks of many small appends."""
