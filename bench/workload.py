"""Reads a file of queries, and fills their :placeholders with values from the events table."""

import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path

import duckdb
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from bench.dialect import QueryFile
from bench.errors import BenchError

Value = int | str | datetime

# Placeholders that stand for a value that occurs, and the expression that they are drawn from.
DRAWN_FROM = {"trace": "trace_id", "user": "user_id", "minute": "date_trunc('minute', ts)"}
# How many trace ids each list stands for.
TRACE_LISTS = {"traces": 100, "many_traces": 1000}
PLACEHOLDERS = {*DRAWN_FROM, *TRACE_LISTS, "absent"}
# Rows fetched at a time to draw from: enough to make the scan that finds them worth while.
SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Template:
    """A query, numbered from 0 in its file."""

    number: int
    sql: str

    @cached_property
    def slots(self) -> list[tuple[int, int, str]]:
        """The start, end and name of each placeholder. Strings and comments have none."""
        return [
            (colon.start, name.end + 1, name.text)
            for colon, name in pairwise(QueryFile().tokenize(self.sql))
            if colon.token_type == TokenType.COLON and name.text in PLACEHOLDERS
        ]

    def fill(self, values: dict[str, list[Value]], spell: Callable[[Value], str]) -> str:
        """Replace each placeholder with its values, spelled in the order they appear."""
        sql, done = "", 0
        for start, end, name in self.slots:
            sql += self.sql[done:start] + ", ".join(map(spell, values[name]))
            done = end
        return sql + self.sql[done:]

    def inline(self, values: dict[str, list[Value]]) -> str:
        """Replace each placeholder with literals."""
        return self.fill(values, _literal)


def read(path: Path) -> list[Template]:
    """Split a file at its semicolons."""
    try:
        text = path.read_text(encoding="utf-8")
        tokens = QueryFile().tokenize(text)
    except (OSError, UnicodeError, TokenError) as error:
        message = f"cannot read queries from {path}: {error}"
        raise BenchError(message) from error
    runs = groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON)
    statements = [list(run) for is_semicolon, run in runs if not is_semicolon]
    if not statements:
        message = f"{path} holds no query"
        raise BenchError(message)
    return [Template(i, text[s[0].start : s[-1].end + 1]) for i, s in enumerate(statements)]


class Values:
    """Draws the values of placeholders. The same seed gives the same sequence."""

    def __init__(self, db: duckdb.DuckDBPyConnection, seed: int) -> None:
        """Draw from the events table of `db`."""
        self._db = db
        self._random = random.Random(seed)  # noqa: S311 - repeatable on purpose
        self._unused: list[dict[str, Value]] = []

    def draw(self, template: Template) -> dict[str, list[Value]]:
        """Pick fresh values for one run of a query."""
        names = sorted({name for _, _, name in template.slots})
        return {name: self._values(name) for name in names}

    def _values(self, name: str) -> list[Value]:
        if name == "absent":
            return [uuid.UUID(int=self._random.getrandbits(128)).hex]
        if name in TRACE_LISTS:
            return [self._row()["trace"] for _ in range(TRACE_LISTS[name])]
        return [self._row()[name]]

    def _row(self) -> dict[str, Value]:
        if not self._unused:
            self._unused = self._sample()
        return self._unused.pop()

    def _sample(self) -> list[dict[str, Value]]:
        try:
            [(rows,)] = self._db.sql("SELECT count(*) FROM events").fetchall()
            ids = self._random.sample(range(rows), min(rows, SAMPLE_ROWS))
            sample = self._db.execute(
                f"SELECT {', '.join(DRAWN_FROM.values())} FROM events"
                " WHERE rowid IN (SELECT unnest(?)) ORDER BY rowid",
                [ids],
            ).fetchall()
        except duckdb.Error as error:
            message = f"placeholders are drawn from the events table: {error}"
            raise BenchError(message) from error
        self._random.shuffle(sample)
        return [dict(zip(DRAWN_FROM, row, strict=True)) for row in sample]


def _literal(value: Value) -> str:
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return str(value)
