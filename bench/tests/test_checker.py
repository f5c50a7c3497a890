import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from bench.check.judge import Judge
from bench.engines.duckdb import open_database
from bench.errors import BenchError

# By count: a 3; b, c and d 2 each; e and NULL 1 each.
TABLE = """
CREATE TABLE t AS FROM (VALUES
    ('a', 1, 0.1), ('a', 2, 0.2), ('a', 3, 0.0), ('b', 4, 0.3), ('b', 5, 0.0), ('c', 6, 1.0),
    ('c', 7, 1.0), ('d', 8, 5.0), ('d', 9, 5.0), ('e', 10, NULL), (NULL, 11, 0.25)
) v(k, n, x) SELECT k, n, x::DOUBLE AS x
"""
COUNTS = "SELECT k, count(*) AS c FROM t GROUP BY k"
TOP = f"{COUNTS} ORDER BY c DESC LIMIT 2"
HIDDEN = "SELECT k FROM t GROUP BY k ORDER BY count(*) DESC LIMIT 2"
PAGE = f"{COUNTS} ORDER BY 2 DESC LIMIT 2 OFFSET 3"
SUMS = "SELECT k, sum(x) AS s FROM t GROUP BY k ORDER BY s DESC NULLS LAST LIMIT 3"

RIGHT = {
    "one tie": (TOP, [("a", 3), ("b", 2)]),
    "another tie": (TOP, [("a", 3), ("d", 2)]),
    "hidden key": (HIDDEN, [("a",), ("c",)]),
    "ties at both ends": (PAGE, [("b", 2), (None, 1)]),
    "no order": (f"{COUNTS} LIMIT 2", [("e", 1), ("a", 3)]),
    "true duplicates": ("SELECT k FROM t LIMIT 3", [("a",), ("a",), ("a",)]),
    "near tie of floats": (SUMS, [("d", 10.0), ("c", 2.0), ("b", 0.3)]),
    "last digits": (SUMS, [("d", 10.0), ("c", 2.0000000000001), ("a", 0.3)]),
    "NULL is largest": ("SELECT n FROM t ORDER BY x DESC LIMIT 1", [(10,)]),
    "star": ("SELECT * FROM t ORDER BY -n LIMIT 1", [(None, 11, 0.25)]),
    "alias over column": ("SELECT -n AS n FROM t ORDER BY n LIMIT 1", [(-11,)]),
    "union": ("SELECT n FROM t UNION SELECT 0 ORDER BY n LIMIT 2", [(0,), (1,)]),
    "empty": (f"{TOP} OFFSET 99", []),
    "wider types": ("SELECT sum(n), max(n) FROM t", [(66, Decimal(11))]),
    "integer division": ("SELECT 7 / 2", [(3,)]),
    "NaN": ("SELECT 'nan'::DOUBLE AS x ORDER BY x", [(float("nan"),)]),
    "zone": ("SELECT TIMESTAMP '2020-01-02'", [(datetime(2020, 1, 2, tzinfo=UTC),)]),
}

WRONG = {
    "missed winner": (TOP, [("b", 2), ("c", 2)]),
    "loser": (TOP, [("a", 3), ("e", 1)]),
    "loser with the count of a tie": (TOP, [("a", 3), ("e", 2)]),
    "invented key": (TOP, [("a", 3), ("z", 2)]),
    "out of order": (TOP, [("b", 2), ("a", 3)]),
    "too few rows": (TOP, [("a", 3)]),
    "too many rows": (TOP, [("a", 3), ("b", 2), ("c", 2)]),
    "missing column": (TOP, [("a",), ("b",)]),
    "number as text": (TOP, [("a", "3"), ("b", "2")]),
    "fraction for a count": (TOP, [("a", 3.4), ("b", 2)]),
    "repeated group": (f"{COUNTS} ORDER BY c DESC LIMIT 3", [("a", 3), ("b", 2), ("b", 2)]),
    "second key ignored": (f"{COUNTS} ORDER BY c DESC, k LIMIT 2", [("a", 3), ("c", 2)]),
    "loser by a hidden key": (HIDDEN, [("a",), ("e",)]),
    "out of order by a hidden key": (HIDDEN, [("b",), ("a",)]),
    "offset ignored": (PAGE, [("a", 3), ("b", 2)]),
    "partial count": (f"{COUNTS} LIMIT 1", [("a", 2)]),
    "too many duplicates": ("SELECT k FROM t LIMIT 3", [("b",), ("b",), ("b",)]),
    "float off": (SUMS, [("d", 10.0), ("c", 2.000001), ("a", 0.3)]),
    "floats out of order": (SUMS, [("c", 2.0), ("d", 10.0), ("a", 0.3)]),
    "loser by a float": (SUMS, [("d", 10.0), ("c", 2.0), (None, 0.25)]),
    "zero for NULL": ("SELECT sum(x) FROM t WHERE k = 'e'", [(0.0,)]),
    "NaN for a number": ("SELECT sum(x) FROM t", [(math.nan,)]),
    "empty text for NULL": ("SELECT k FROM t WHERE n = 11", [("",)]),
    "large sum off by one": ("SELECT sum(n + (1::BIGINT << 62)) FROM t", [(11 * 2**62 + 65,)]),
    "time dropped": ("SELECT TIMESTAMP '2020-01-02 03:00:00'", [(date(2020, 1, 2),)]),
}


@pytest.fixture
def db():
    with open_database(":memory:", read_only=False) as db:
        yield db.execute(TABLE)


@pytest.mark.parametrize(("sql", "answer"), RIGHT.values(), ids=RIGHT)
def test_accepts(db, tmp_path, sql, answer):
    assert Judge(db, tmp_path).fault(sql, answer) is None


@pytest.mark.parametrize(("sql", "answer"), WRONG.values(), ids=WRONG)
def test_rejects(db, tmp_path, sql, answer):
    assert Judge(db, tmp_path).fault(sql, answer)


def test_a_cached_reference_needs_no_table(db, tmp_path):
    Judge(db, tmp_path).reference(TOP)
    db.execute("DROP TABLE t")
    judge = Judge(db, tmp_path)
    assert judge.fault(TOP, [("a", 3), ("c", 2)]) is None
    assert judge.fault(TOP, [("a", 3), ("e", 2)])


def test_a_query_without_a_reference_is_an_error(db, tmp_path):
    with pytest.raises(BenchError, match="nope"):
        Judge(db, tmp_path).fault("SELECT nope FROM t", [])
