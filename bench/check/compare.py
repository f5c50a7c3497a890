"""Compares an answer with its reference.

An answer is right if each of its rows is a row of the unlimited result, has the sort keys that
belong at its position, and occurs no more often than it does there.

Limits: only the outermost LIMIT may cut through ties; STRING_AGG needs its own ORDER BY; and a
sort key after a float one is held to DuckDB's order even where the floats nearly tie.
"""

from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.dataset as ds

from bench.check.reference import Reference
from bench.check.values import Row, canonical, close, rows_of


def fault(reference: Reference, answer: list[Row]) -> str | None:
    """Say what is wrong with an answer, or return None if it is right."""
    keys = rows_of(ds.dataset(reference.keys, format="arrow").to_table())
    if len(answer) != len(keys):
        return f"{len(answer)} rows instead of {len(keys)}"
    if not answer:
        return None
    candidates = ds.dataset(reference.candidates, format="arrow")
    width = len(candidates.schema) - len(keys[0]) - 1
    if len(answer[0]) != width:
        return f"{len(answer[0])} columns instead of {width}"
    try:
        likely = _shares_values_with(answer, candidates.schema)
    except (pa.ArrowException, OverflowError) as error:
        return f"a value of the wrong type: {error}"

    unclaimed = _Unclaimed(candidates.to_table(filter=likely))
    for position, (row, key) in enumerate(zip(answer, keys, strict=True)):
        if not unclaimed.claim((*row, *key)):
            return f"row {position}, {row}, is not a true row with sort key {key}, or is repeated"
    return None


def _shares_values_with(answer: list[Row], schema: pa.Schema) -> ds.Expression:
    """Narrow millions of tied rows to a few before they reach Python."""
    likely = ds.scalar(value=True)
    for field, values in zip(schema, zip(*answer, strict=True), strict=False):
        if pa.types.is_integer(field.type) or pa.types.is_string(field.type):
            likely &= ds.field(field.name).isin(pa.array(values, field.type))
    return likely


class _Unclaimed:
    """A multiset of candidates, found by their exact columns and then by their floats."""

    def __init__(self, candidates: pa.Table) -> None:
        self._is_float = [pa.types.is_floating(kind) for kind in candidates.schema.types[:-1]]
        self._copies: defaultdict[Row, Counter[Row]] = defaultdict(Counter)
        copies = candidates["copies"].to_pylist()
        for row, count in zip(rows_of(candidates.drop_columns("copies")), copies, strict=True):
            exact, floats = self._split(row)
            self._copies[exact][floats] += count

    def claim(self, row: Row) -> bool:
        """Use up one candidate that equals `row`, if any is left."""
        exact, floats = self._split(row)
        copies = self._copies[exact]
        near = (other for other in copies if all(map(close, floats, other)))
        found = floats if floats in copies else next(near, None)
        if found is None:
            return False
        copies[found] -= 1
        if not copies[found]:
            del copies[found]
        return True

    def _split(self, row: Row) -> tuple[Row, Row]:
        tagged = list(zip(map(canonical, row), self._is_float, strict=True))
        return (
            tuple(value for value, is_float in tagged if not is_float),
            tuple(value for value, is_float in tagged if is_float),
        )
