"""Decides whether an answer is one that SQL allows, with DuckDB as the reference."""
