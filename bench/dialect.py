"""The SQL that query files are written in: DuckDB's syntax, with Tamis's semantics."""

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError

from bench.errors import BenchError


class QueryFile(DuckDB):
    """NULL sorts as largest, as in PostgreSQL."""

    NULL_ORDERING = "nulls_are_large"


def parse(sql: str) -> exp.Query:
    """Parse one SELECT, or a set operation over several."""
    try:
        query = sqlglot.parse_one(sql, dialect=QueryFile)
    except SqlglotError as error:
        message = f"cannot parse {sql!r}: {error}"
        raise BenchError(message) from error
    if not isinstance(query, exp.Query):
        message = f"not a query: {sql!r}"
        raise BenchError(message)
    return query


def quote(name: str) -> str:
    """Spell a column's name as an identifier."""
    return '"' + name.replace('"', '""') + '"'
