"""Asks DuckDB for every answer that a query may rightly have.

The outermost ORDER BY, LIMIT and OFFSET fix the number of rows and the sort keys at each
position, but not which of several tied rows stands there. So a reference is those keys, and all
rows of the unlimited result that have one of them.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from sqlglot import exp

from bench.check.values import TOLERANCE
from bench.dialect import QueryFile, parse
from bench.errors import BenchError
from bench.files import atomic

# Ties can run to millions of rows, so they are kept compressed and read in batches of this size.
BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Reference:
    """Two Arrow files."""

    # The sort keys of the answer's rows, in order. One constant key if there is no ORDER BY.
    keys: Path
    # Distinct rows: the query's columns, then the sort keys, then how often the row occurs.
    candidates: Path


def reference_for(db: duckdb.DuckDBPyConnection, cache: Path, sql: str) -> Reference:
    """Return the reference for a query, which is computed once per `cache` directory."""
    name = hashlib.sha256(sql.encode()).hexdigest()[:32]
    reference = Reference(cache / f"{name}.keys.arrow", cache / f"{name}.candidates.arrow")
    if not reference.candidates.exists():
        try:
            _compute(db, sql, reference)
        except duckdb.Error as error:
            message = f"DuckDB gives no reference answer for {sql!r}: {error}"
            raise BenchError(message) from error
    return reference


def _compute(db: duckdb.DuckDBPyConnection, sql: str, reference: Reference) -> None:
    names = [name.lower() for name in db.sql(sql).columns]
    query = parse(sql)
    order, limit, offset = (query.args.pop(part, None) for part in ("order", "limit", "offset"))
    terms = order.expressions if order else []

    keys = [_key_column(query, term.this, names) for term in terms] or ["0"]
    key_names = [f"k{i}" for i in range(len(keys))]
    outputs = [f"c{i}" for i in range(len(names))]
    hidden = sorted({key for key in keys if key.startswith("h")}, key=keys.index)
    named_keys = [f"{key} AS {name}" for key, name in zip(keys, key_names, strict=True)]
    unlimited = (
        f"SELECT {', '.join(outputs + named_keys)}"
        f" FROM ({query.sql(QueryFile)}) AS result({', '.join(outputs + hidden)})"
    )

    for term, name in zip(terms, key_names, strict=False):
        term.set("this", exp.column(name))
    tail = " ".join(clause.sql(QueryFile) for clause in (order, limit, offset) if clause)
    expected = db.sql(f"SELECT {', '.join(key_names)} FROM ({unlimited}) {tail}").to_arrow_table()
    _write(reference.keys, expected.to_reader())

    db.register("expected_keys", expected)
    candidates = (
        f"SELECT *, count(*) AS copies FROM ({unlimited}) AS candidate"
        f" WHERE {_has_an_expected_key(expected.schema)} GROUP BY ALL"
    )
    _write(reference.candidates, db.sql(candidates).to_arrow_reader(BATCH_ROWS))


def _key_column(query: exp.Query, key: exp.Expr, names: list[str]) -> str:
    """Name the column that holds a sort key, adding a hidden one to the query if none does."""
    if key.is_int:
        return f"c{int(key.name) - 1}"
    if isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
        return f"c{names.index(key.name.lower())}"
    query.select(key.copy(), copy=False)
    return f"h{len(query.selects)}"


def _has_an_expected_key(keys: pa.Schema) -> str:
    """Spell a filter that keeps every tie. For float keys it keeps their whole range."""
    floats = [key.name for key in keys if pa.types.is_floating(key.type)]
    exact = [key.name for key in keys if key.name not in floats]
    same = [f"expected_keys.{key} IS NOT DISTINCT FROM candidate.{key}" for key in exact]
    tests = [f"EXISTS (FROM expected_keys WHERE {' AND '.join(same) or 'true'})"]
    for key in floats:
        slack = f"{2 * TOLERANCE} * (1 + abs({key}))"
        finite = f"FROM expected_keys WHERE isfinite({key})"
        tests.append(
            f"({key} IS NULL OR NOT isfinite({key}) OR {key} BETWEEN"
            f" (SELECT min({key} - {slack}) {finite}) AND (SELECT max({key} + {slack}) {finite}))"
        )
    return " AND ".join(tests)


def _write(path: Path, batches: pa.RecordBatchReader) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with (
        atomic(path) as scratch,
        pa.ipc.new_file(str(scratch), batches.schema, options=options) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
